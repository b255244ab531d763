//! A request on its way through a model, and back out in the words of its API.

use std::convert::Infallible;
use std::time::Duration;

use axum::Json;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use futures_util::stream::{BoxStream, SelectAll};
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;

use super::pool::{Lease, Purpose};
use super::{ApiError, App, Shared};
use claw_chat::{Error, Event, Field, Request, Transcript};

/// Proxies and clients give up on a silent stream, and a CPU may read a prompt for minutes.
const KEEP_ALIVE_TIME: Duration = Duration::from_secs(2);

/// How one API writes replies. The texts are those of its stream.
pub trait Writer: Send + 'static {
    const MEDIA_TYPE: &str = "text/event-stream";
    /// Something that a client's parser skips.
    const KEEP_ALIVE: &str = ": keep-alive\n\n";

    /// Of the replies, only the length of the prompts is known yet.
    fn begin(&mut self, replies: &[Transcript]) -> String;

    /// `reply` is that of this `choice` so far, with `event` in it.
    fn event(&mut self, choice: usize, event: &Event, reply: &Transcript) -> String;

    fn end(&mut self, replies: &[Transcript]) -> String;

    fn fail(&mut self, failure: &ApiError) -> String;

    /// The answer for a client that wants no stream. It is asked for after all the above.
    fn whole(&self, replies: &[Transcript]) -> Value;
}

/// Replies that a model has agreed to write. Dropping this stops them.
pub struct Exchange {
    events: SelectAll<BoxStream<'static, (usize, Result<Event, Error>)>>,
    replies: Vec<Transcript>,
    app: App,
    lease: Lease,
    _place: OwnedSemaphorePermit,
}

impl Shared {
    /// The model that a request's body names.
    pub async fn lease(&self, body: &Field<'_>, purpose: Purpose) -> Result<Lease, ApiError> {
        self.pool.lease(self.names.resolve(&body.get("model").text()?)?, Some(purpose)).await
    }
}

impl Exchange {
    /// Returns once each request has passed the model's checks, so that a refusal still has its status.
    pub async fn start(
        app: App,
        lease: Lease,
        place: OwnedSemaphorePermit,
        requests: impl IntoIterator<Item = Request, IntoIter: Send>,
    ) -> Result<Self, ApiError> {
        let mut exchange = Self { events: SelectAll::new(), replies: Vec::new(), app, lease, _place: place };
        for (choice, request) in requests.into_iter().enumerate() {
            let mut events = exchange.lease.model()?.chat(request);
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
            // The headers leave with the first bytes.
            yield if beginning.is_empty() { W::KEEP_ALIVE.to_owned() } else { beginning };
            let last = loop {
                match tokio::time::timeout(KEEP_ALIVE_TIME, self.next_text(&mut writer)).await {
                    Ok(Ok(Some(text))) => yield text,
                    Ok(Ok(None)) => break writer.end(&self.replies),
                    Ok(Err(failure)) => break writer.fail(&failure),
                    Err(_) => yield W::KEEP_ALIVE.to_owned(),
                }
            };
            // A client that sends its next request on the last bytes finds its place free.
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

    /// Passes on one event, unless all the replies are over.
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

/// One server-sent event.
pub fn data(json: &Value) -> String {
    format!("data: {json}\n\n")
}

/// One that is named after its `type`.
pub fn typed(json: &Value) -> String {
    format!("event: {}\n{}", json["type"].as_str().unwrap_or_default(), data(json))
}
