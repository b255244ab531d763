//! Extracts a request's JSON body within size and time limits, and reserves the request's place in the queue.

pub mod surrogates;

use std::sync::Arc;
use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use futures_util::StreamExt;
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use super::ApiError;
use super::state::App;
use claw_chat::Field;
use claw_engine::lanes;
use claw_home::decode_text;

const MAX_BYTES: usize = 16 << 20;
/// The limit on the routes that take images, which has room for the largest image in base64.
const MAX_BYTES_WITH_IMAGES: usize = 64 << 20;
const IMAGE_ROUTES: [&str; 6] = [
    "/v1/chat/completions",
    "/v1/responses",
    "/v1/messages",
    "/v1/messages/count_tokens",
    "/api/chat",
    "/api/generate",
];
/// Permits for the bodies above `MAX_BYTES`. A queue full of them would take gigabytes.
static LARGE_BODIES: Semaphore = Semaphore::const_new(4);
/// Maximum number of JSON values in a body, since a two-byte value takes about 80 bytes once parsed. Commas and opening
/// brackets are counted instead, because every value but the last has one of its own.
const MAX_VALUES: usize = 500_000;
/// Time allowed for receiving the headers, and the same again for the body.
pub const READ_TIME: Duration = Duration::from_secs(30);

pub struct Body {
    json: Value,
    pub bytes: usize,
    /// The request's queue permit. It is acquired before the body is read, so the queue's length also bounds the memory
    /// used for bodies.
    pub place: OwnedSemaphorePermit,
    _large: Option<SemaphorePermit<'static>>,
}

impl Body {
    pub fn root(&self) -> Field<'_> {
        Field::root(&self.json)
    }
}

impl FromRequest<App> for Body {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &App) -> Result<Self, ApiError> {
        let place = take_place(app)?;
        let max_bytes = if IMAGE_ROUTES.contains(&request.uri().path()) { MAX_BYTES_WITH_IMAGES } else { MAX_BYTES };
        let (bytes, _large) = in_time(read(request.into_body(), max_bytes)).await?;
        let size = bytes.len();
        // The permit goes with the work, so that a client that hangs up cannot leave bodies queued without a place.
        lanes::spawn(size, move || Ok(parse(&bytes).map(|json| Self { json, bytes: size, place, _large }))).await?
    }
}

/// Takes a place in the queue, or fails if it is full.
pub fn take_place(app: &App) -> Result<OwnedSemaphorePermit, ApiError> {
    Arc::clone(&app.request_permits).try_acquire_owned().map_err(|_| {
        let message = "the queue is full; try again shortly, or raise `queue` under [serve] in config.toml";
        ApiError::new(StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded", message)
    })
}

/// Gives up on reading a body after [`READ_TIME`].
pub async fn in_time<T>(reading: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    tokio::time::timeout(READ_TIME, reading).await.map_err(|_| {
        let message = format!("the body did not arrive within {} seconds; send it again", READ_TIME.as_secs());
        ApiError::new(StatusCode::REQUEST_TIMEOUT, "request_timeout", message)
    })?
}

fn parse(bytes: &[u8]) -> Result<Value, ApiError> {
    if bytes.iter().filter(|byte| b",[{".contains(byte)).count() > MAX_VALUES {
        return Err(too_large(&format!("{MAX_VALUES} commas and opening brackets")));
    }
    let text = decode_text(&surrogates::replace_encoded(bytes)[..])
        .map_err(|error| ApiError::invalid(format!("cannot read the body: {error}")))?;
    // serde_json stops at 128 levels of nesting.
    match surrogates::parse(&text) {
        Ok(json @ Value::Object(_)) => Ok(json),
        Ok(_) => Err(ApiError::invalid("the body must be a JSON object")),
        Err(error) => {
            Err(ApiError::invalid(format!("the body is not JSON ({error}); it may be up to 127 levels deep")))
        }
    }
}

/// Returns the body's bytes, with a permit if it is large.
async fn read(
    body: axum::body::Body,
    max_bytes: usize,
) -> Result<(Vec<u8>, Option<SemaphorePermit<'static>>), ApiError> {
    let announced = body.size_hint().lower();
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    let mut permit = None;
    while announced.max(bytes.len() as u64) <= max_bytes as u64 {
        if bytes.len() > MAX_BYTES && permit.is_none() {
            permit = Some(LARGE_BODIES.try_acquire().map_err(|_| {
                let message = "too many large requests are in progress; try again shortly, or send smaller images";
                ApiError::new(StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded", message)
            })?);
        }
        match chunks.next().await {
            Some(chunk) => bytes.extend(chunk.map_err(|_| ApiError::invalid("the body was cut short; send it again"))?),
            None => return Ok((bytes, permit)),
        }
    }
    Err(too_large(&format!("{} MiB", max_bytes >> 20)))
}

fn too_large(limit: &str) -> ApiError {
    let message = format!("the body is over the limit of {limit}; send less");
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message)
}
