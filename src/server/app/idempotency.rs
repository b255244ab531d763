//! Makes a change only once, however often its request is repeated under one `Idempotency-Key`.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::Method;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::sync::OnceCell;

use crate::ApiError;
use crate::state::App;
use claw_util::locked;

/// Number of recent replies that are kept.
const KEPT: usize = 256;

/// The JSON replies to the latest changes that succeeded, each by the hash of its route and key.
#[derive(Default)]
pub struct Replies(Mutex<VecDeque<(blake3::Hash, Arc<OnceCell<Bytes>>)>>);

impl Replies {
    fn slot(&self, key: blake3::Hash) -> Arc<OnceCell<Bytes>> {
        let mut slots = locked(&self.0);
        if let Some((_, slot)) = slots.iter().find(|(its_key, _)| *its_key == key) {
            return Arc::clone(slot);
        }
        let slot = Arc::default();
        slots.push_front((key, Arc::clone(&slot)));
        slots.truncate(KEPT);
        slot
    }
}

/// Middleware that answers a repeated change with the first one's reply, and tells the open pages of each change. A
/// change that was refused can be tried again under the same key.
pub async fn once(State(app): State<App>, request: Request, next: Next) -> Response {
    if request.method() == Method::GET {
        return next.run(request).await;
    }
    let key = request.headers().get("idempotency-key").map(|key| format!("{} {key:?}", request.uri()));
    let response = match key {
        None => next.run(request).await,
        Some(key) => {
            let slot = app.state.replies.slot(blake3::hash(key.as_bytes()));
            match slot.get_or_try_init(|| successful_body(request, next)).await {
                Ok(body) => ([(CONTENT_TYPE, "application/json")], body.clone()).into_response(),
                Err(refusal) => *refusal,
            }
        }
    };
    app.state.changes.announce();
    response
}

async fn successful_body(request: Request, next: Next) -> Result<Bytes, Box<Response>> {
    let response = next.run(request).await;
    if !response.status().is_success() {
        return Err(Box::new(response));
    }
    let body = axum::body::to_bytes(response.into_body(), usize::MAX).await;
    body.map_err(|error| Box::new(ApiError::internal(error).into_response()))
}
