//! Server metrics for Prometheus, and the request log. Neither contains any text that a client wrote.

use std::collections::BTreeMap;
use std::sync::Mutex;

use axum::extract::{MatchedPath, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::{App, locked};
use claw_chat::Usage;

#[derive(Default)]
pub struct Metrics {
    /// Number of requests, by route and status.
    requests: Mutex<BTreeMap<(String, u16), u64>>,
    replies: Mutex<Replies>,
}

#[derive(Default, Clone, Copy)]
struct Replies {
    open: usize,
    abandoned: usize,
    usage: Usage,
}

impl Metrics {
    pub fn open_reply(&self) {
        locked(&self.replies).open += 1;
    }

    /// Records the end of a reply. `usage` is `None` if the reply did not finish.
    pub fn close_reply(&self, usage: Option<Usage>) {
        let mut replies = locked(&self.replies);
        replies.open -= 1;
        match usage {
            Some(usage) => replies.usage = replies.usage + usage,
            None => replies.abandoned += 1,
        }
    }
}

pub async fn count(State(app): State<App>, request: Request, next: Next) -> Response {
    let route = request.extensions().get().map_or("unknown", MatchedPath::as_str).to_owned();
    let response = next.run(request).await;
    tracing::info!("{route}: {}", response.status());
    *locked(&app.metrics.requests).entry((route, response.status().as_u16())).or_default() += 1;
    response
}

pub async fn report(State(app): State<App>) -> impl IntoResponse {
    let head = |name: &str, help: &str| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        format!("# HELP claw_{name} {help}\n# TYPE claw_{name} {kind}\n")
    };
    let mut text = head("requests_total", "Requests that were answered or refused.");
    for ((route, status), count) in locked(&app.metrics.requests).iter() {
        text += &format!("claw_requests_total{{route=\"{route}\",status=\"{status}\"}} {count}\n");
    }
    let Replies { open, abandoned, usage } = *locked(&app.metrics.replies);
    for (name, value, help) in [
        ("replies_open", open as f64, "Replies that are being written or wait for a slot."),
        ("replies_unfinished_total", abandoned as f64, "Replies that failed, or whose client hung up."),
        ("prompt_tokens_total", usage.prompt_tokens as f64, "Tokens in the prompts of finished replies."),
        ("cached_tokens_total", usage.cached_tokens as f64, "Those of them that were not read again."),
        ("reply_tokens_total", usage.reply_tokens as f64, "Tokens in finished replies."),
        ("prompt_seconds_total", usage.prompt_seconds, "Time that finished replies took to read their prompts."),
        ("reply_seconds_total", usage.reply_seconds, "Time that they took to be written."),
        ("queue_places_free", app.places.available_permits() as f64, "Further requests that would be taken now."),
        ("models_loaded", app.pool.loaded().len() as f64, "Models in memory."),
    ] {
        text += &format!("{}claw_{name} {value}\n", head(name, help));
    }
    ([(CONTENT_TYPE, "text/plain; version=0.0.4")], text)
}
