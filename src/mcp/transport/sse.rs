//! The transport of MCP 2024-11-05, which rmcp does not have. The server's messages come over one stream of server-sent
//! events, whose first event names the URL that takes the client's messages.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use eventsource_stream::{Event, Eventsource};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, future};
use reqwest::Url;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;

use super::Remote;
use crate::Fault;

const EVENT_STREAM: &str = "text/event-stream";
/// The stream is closed if an event grows beyond this.
const MAX_EVENT_BYTES: usize = 16 << 20;

pub(crate) struct SseTransport {
    remote: Remote,
    endpoint: Url,
    events: BoxStream<'static, Event>,
}

impl SseTransport {
    pub async fn open(remote: &Remote) -> Result<Self, Fault> {
        let response = remote.send(|client| client.get(remote.url.clone()).header(ACCEPT, EVENT_STREAM)).await?;
        if !response.headers().get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(EVENT_STREAM.as_bytes())) {
            return Err(Fault::Rejected("it sent no event stream; check its `url`".to_owned()));
        }
        let base = response.url().clone();
        let mut events = events(response);
        while let Some(event) = events.next().await {
            if event.event == "endpoint" {
                // Another origin would get the headers and the token.
                let endpoint = base.join(event.data.trim()).ok().filter(|it| it.origin() == remote.url.origin());
                let elsewhere = "it wants its messages sent to another host or port; use that address as its `url`";
                let endpoint = endpoint.ok_or_else(|| Fault::Unusable(elsewhere.to_owned()))?;
                return Ok(Self { remote: remote.clone(), endpoint, events });
            }
        }
        Err(Fault::closed())
    }
}

/// Returns the response's events, up to the first error.
fn events(response: reqwest::Response) -> BoxStream<'static, Event> {
    let unfinished = Arc::new(AtomicUsize::new(0));
    let counted = unfinished.clone();
    let chunks = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(io::Error::other)?;
        let is_too_long = counted.fetch_add(chunk.len(), Ordering::Relaxed) > MAX_EVENT_BYTES;
        if is_too_long { Err(io::Error::from(io::ErrorKind::FileTooLarge)) } else { Ok(chunk) }
    });
    let events = chunks.eventsource().scan(unfinished, |unfinished, event| {
        unfinished.store(0, Ordering::Relaxed);
        future::ready(event.ok())
    });
    events.boxed()
}

impl Transport<RoleClient> for SseTransport {
    type Error = Fault;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), Fault>> + Send + 'static {
        let (remote, endpoint) = (self.remote.clone(), self.endpoint.clone());
        async move { remote.send(|client| client.post(endpoint.clone()).json(&message)).await.map(drop) }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let event = self.events.next().await?;
            if let ("message", Ok(message)) = (event.event.as_str(), serde_json::from_str(&event.data)) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), Fault> {
        Ok(())
    }
}
