//! Runs a request through a model and writes the reply in the format of the client's API.

use std::convert::Infallible;
use std::time::Duration;

use axum::Json;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use futures_util::stream::{BoxStream, SelectAll};
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;

use super::ApiError;
use super::api::fit_images;
use super::pool::Lease;
use super::state::App;
use claw_chat::{Error, Event, Request, Transcript};

/// Longest silence before a keep-alive is sent. Proxies and clients give up on a silent stream, and prefill on a CPU
/// can take minutes.
const KEEP_ALIVE_TIME: Duration = Duration::from_secs(2);

/// Formats replies for one API. The methods that return a `String` return the next text of its stream.
pub trait Writer: Send + 'static {
    const MEDIA_TYPE: &str = "text/event-stream";
    /// The keep-alive text, which a client's parser must skip.
    const KEEP_ALIVE: &str = ": keep-alive\n\n";

    /// Starts the stream. At this point `replies` hold only the token counts of the prompts.
    fn begin(&mut self, replies: &[Transcript]) -> String;

    /// Returns the text that breaks a silence.
    fn keep_alive(&mut self) -> String {
        Self::KEEP_ALIVE.to_owned()
    }

    /// Formats one event. `reply` is the transcript of this `choice` so far, including `event`.
    fn event(&mut self, choice: usize, event: &Event, reply: &Transcript) -> String;

    fn end(&mut self, replies: &[Transcript]) -> String;

    fn fail(&mut self, failure: &ApiError) -> String;

    /// Returns the response body for a client that does not stream. It is called after `begin`, `event` and `end`.
    fn whole(&self, replies: &[Transcript]) -> Value;
}

/// The replies in progress for requests that a model has accepted. Dropping this stops their generation.
pub struct Exchange {
    events: SelectAll<BoxStream<'static, (usize, Result<Event, Error>)>>,
    replies: Vec<Transcript>,
    app: App,
    lease: Lease,
    _place: OwnedSemaphorePermit,
}

impl Exchange {
    /// Submits the requests and returns once the model has accepted each, so that a rejection can still be reported
    /// with its HTTP status.
    pub async fn start(
        app: App,
        lease: Lease,
        place: OwnedSemaphorePermit,
        requests: impl IntoIterator<Item = Request, IntoIter: Send>,
    ) -> Result<Self, ApiError> {
        let mut exchange = Self { events: SelectAll::new(), replies: Vec::new(), app, lease, _place: place };
        for (choice, request) in requests.into_iter().enumerate() {
            let model = exchange.lease.model()?;
            let mut events = model.chat(fit_images(request, model.sees_images())?);
            let mut reply = Transcript::default();
            let first = events.next().await.transpose()?;
            if let Some(accepted @ Event::Accepted { .. }) = &first {
                reply.add(accepted);
            }
            let events = futures_util::stream::iter(first.map(Ok)).chain(events);
            exchange.events.push(events.map(move |event| (choice, event)).boxed());
            exchange.replies.push(reply);
            exchange.app.metrics.open_reply();
        }
        Ok(exchange)
    }

    pub async fn respond<W: Writer>(mut self, mut writer: W, streams: bool) -> Result<Response, ApiError> {
        let beginning = writer.begin(&self.replies);
        if !streams {
            while self.step(&mut writer).await?.is_some() {}
            writer.end(&self.replies);
            return Ok(Json(writer.whole(&self.replies)).into_response());
        }
        let texts = async_stream::stream! {
            // Always yield something, because the headers are only sent with the first bytes of the body.
            yield if beginning.is_empty() { W::KEEP_ALIVE.to_owned() } else { beginning };
            let last = loop {
                match tokio::time::timeout(KEEP_ALIVE_TIME, self.next_text(&mut writer)).await {
                    Ok(Ok(Some(text))) => yield text,
                    Ok(Ok(None)) => break writer.end(&self.replies),
                    Ok(Err(failure)) => break writer.fail(&failure),
                    Err(_) => yield writer.keep_alive(),
                }
            };
            // Release the queue permit first, so that it is free for a client that sends its next request as soon as it
            // has the last bytes.
            drop(self);
            yield last;
        };
        let headers = [(CONTENT_TYPE, W::MEDIA_TYPE), (CACHE_CONTROL, "no-cache")];
        let body = axum::body::Body::from_stream(texts.map(Ok::<_, Infallible>));
        Ok((headers, [("x-accel-buffering", "no")], body).into_response())
    }

    async fn next_text(&mut self, writer: &mut impl Writer) -> Result<Option<String>, ApiError> {
        loop {
            match self.step(writer).await? {
                Some(text) if text.is_empty() => {}
                text => return Ok(text),
            }
        }
    }

    /// Passes one event to the writer and returns its text, or `None` if all replies have finished.
    async fn step(&mut self, writer: &mut impl Writer) -> Result<Option<String>, ApiError> {
        let Some((choice, event)) = self.events.next().await else { return Ok(None) };
        let event = event?;
        self.replies[choice].add(&event);
        Ok(Some(writer.event(choice, &event, &self.replies[choice])))
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.replies.iter().for_each(|reply| self.app.metrics.close_reply(reply.reason.map(|_| reply.usage)));
    }
}

/// Formats `json` as a server-sent event.
pub fn data(json: &Value) -> String {
    format!("data: {json}\n\n")
}

/// Formats `json` as a server-sent event whose name is the `type` field.
pub fn typed(json: &Value) -> String {
    format!("event: {}\n{}", json["type"].as_str().unwrap_or_default(), data(json))
}
