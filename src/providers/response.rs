//! Reads the body of a server's response: one JSON value, server-sent events, or lines of JSON.

use async_stream::try_stream;
use eventsource_stream::{EventStreamError, Eventsource};
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt};
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use serde_json::Value;

use super::refusal::{Failure, Refusal};
use claw_chat::Error;
use claw_home::network::cause;

const MAX_ANSWER_BYTES: usize = 64 << 20;
/// The most bytes of an error that is not JSON that are read as the server's words.
const MAX_TEXT_ERROR_BYTES: usize = 2000;

/// The chat completion chunks of one reply.
pub type Chunks = BoxStream<'static, Result<Value, Failure>>;

/// Returns the chunks that `convert` makes of server-sent events. A server that does not stream yields a single chunk.
pub fn from_events(response: Response, mut convert: impl FnMut(Value) -> Value + Send + 'static) -> Chunks {
    if !response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
        return futures_util::stream::once(async { checked(json(response).await?) }).boxed();
    }
    let mut events = bytes(response).eventsource().boxed();
    let chunks = try_stream! {
        let mut is_whole = false;
        while let Some(event) = events.next().await {
            let event = event.map_err(|error| match error {
                EventStreamError::Transport(error) => error,
                _ => not_understood(),
            })?;
            if event.data.trim() == "[DONE]" {
                return;
            }
            let chunk = checked(convert(parsed(event.data.as_bytes())?))?;
            is_whole |= is_last(&chunk);
            yield chunk;
        }
        is_whole.then_some(()).ok_or_else(broken_off)?;
    };
    chunks.boxed()
}

/// Returns the chunks that `convert` makes of lines of JSON.
pub fn from_lines(response: Response, mut convert: impl FnMut(Value) -> Value + Send + 'static) -> Chunks {
    // The last line may lack its line feed.
    let mut pieces = bytes(response).chain(futures_util::stream::iter([Ok(vec![b'\n'])])).boxed();
    let chunks = try_stream! {
        let mut line = Vec::new();
        while let Some(piece) = pieces.next().await {
            let piece = piece?;
            for part in piece.split_inclusive(|&byte| byte == b'\n') {
                line.extend_from_slice(part);
                if !line.ends_with(b"\n") || line.trim_ascii().is_empty() {
                    continue;
                }
                let chunk = convert(parsed(&std::mem::take(&mut line))?);
                let is_whole = is_last(&chunk);
                yield chunk;
                if is_whole {
                    return;
                }
            }
        }
        Err(broken_off())?;
    };
    chunks.boxed()
}

pub async fn json(response: Response) -> Result<Value, Error> {
    serde_json::from_slice(&bytes(response).try_concat().await?).map_err(|_| not_understood())
}

/// Returns the body of an error: its JSON, or else its text if that is short and not a web page.
pub async fn error_body(response: Response) -> Value {
    let body = bytes(response).try_concat().await.unwrap_or_default();
    let is_words = body.len() <= MAX_TEXT_ERROR_BYTES && !body.trim_ascii().starts_with(b"<");
    serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8(body).ok().filter(|_| is_words).into())
}

fn bytes(response: Response) -> impl Stream<Item = Result<Vec<u8>, Error>> {
    let mut total = 0;
    response.bytes_stream().map(move |chunk| {
        let chunk =
            chunk.map_err(|error| Error::Failed(format!("the server broke off: {}; try again", cause(&error))))?;
        total += chunk.len();
        let limit =
            || Error::Failed(format!("the server's answer is over the limit of {} MiB", MAX_ANSWER_BYTES >> 20));
        (total <= MAX_ANSWER_BYTES).then(|| chunk.into()).ok_or_else(limit)
    })
}

fn parsed(json: &[u8]) -> Result<Value, Failure> {
    checked(serde_json::from_slice(json).map_err(|_| not_understood())?)
}

fn checked(chunk: Value) -> Result<Value, Failure> {
    Refusal::within(&chunk).map_or(Ok(chunk), |refusal| Err(Failure::Refused(refusal)))
}

fn is_last(chunk: &Value) -> bool {
    chunk["choices"][0]["finish_reason"].is_string()
}

fn broken_off() -> Error {
    Error::Failed("the server broke off its reply; try again".into())
}

fn not_understood() -> Error {
    Error::Failed("the server does not answer as a model server does; check the URL, which usually ends in /v1".into())
}
