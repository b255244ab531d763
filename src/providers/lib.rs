//! Implements [`Model`] for servers that speak OpenAI's Chat Completions API, Anthropic's Messages API or ollama's API,
//! and for a ChatGPT plan.

#[macro_use]
extern crate claw_util;

mod anthropic;
pub mod chatgpt;
mod discovery;
mod endpoint;
mod images;
mod json_repair;
mod ollama;
mod providers;
mod quirk;
mod refusal;
mod request;
mod response;
mod responses;
mod signature_store;
mod signatures;
mod stream;
mod table;
#[cfg(test)]
mod tests;
mod think_tags;
mod window;

use std::path::Path;
use std::sync::{Arc, Mutex};

use async_stream::try_stream;
use futures_util::StreamExt;
use serde_json::Value;

use discovery::{Discovered, Protocol, discover};
pub use endpoint::Endpoint;
use images::Images;
pub use providers::Provider;
use quirk::Quirk;
use refusal::{Failure, Refusal};
use request::History;
use response::Chunks;
use signature_store::SignatureStore;
use stream::Reading;
use table::TABLE;
pub use window::ASSUMED_WINDOW;
use window::{Window, lower_max_tokens};

use claw_chat::{Error, Events, Model, Request};
use claw_util::locked;

/// The most times that one request is changed and sent again after a refusal.
const MAX_CHANGES: usize = 12;

#[derive(Clone)]
pub struct RemoteModel {
    endpoint: Arc<Endpoint>,
    model: String,
    protocol: Protocol,
    window: Arc<Window>,
    /// The quirks that the table lists for the server, and then those that its refusals have called for.
    quirks: Arc<Mutex<Vec<&'static Quirk>>>,
    signatures: Arc<SignatureStore>,
    images: Arc<Images>,
}

impl RemoteModel {
    /// Connects to `model`, or to the first chat model that the server lists if it is `None`.
    pub async fn connect(endpoint: Endpoint, model: Option<String>, window: Option<usize>) -> Result<Self, Error> {
        let Discovered { model, protocol, window, sees } = discover(&endpoint, model, window).await?;
        let quirks = match protocol {
            Protocol::Claw | Protocol::Responses => Vec::new(),
            _ => endpoint.quirks(&model),
        };
        Ok(Self {
            quirks: Arc::new(Mutex::new(quirks)),
            signatures: Arc::new(SignatureStore::new(format!("{endpoint} {model}"), None)),
            window: Arc::new(Window::new(window)),
            images: Arc::new(Images::new(sees)),
            endpoint: Arc::new(endpoint),
            model,
            protocol,
        })
    }

    /// Keeps the signatures of replies in the prompt cache's `folder`, so that a resumed conversation has them.
    #[must_use]
    pub fn caching_in(self, folder: &Path) -> Self {
        let store = SignatureStore::new(format!("{} {}", self.endpoint, self.model), Some(folder.join("signatures")));
        Self { signatures: Arc::new(store), ..self }
    }

    pub fn name(&self) -> &str {
        &self.model
    }

    pub fn address(&self) -> String {
        self.endpoint.to_string()
    }

    fn is_claw(&self) -> bool {
        matches!(self.protocol, Protocol::Claw)
    }

    /// Sends `request` and returns the reply's chunks. If a refusal shows what the server wants instead, the request is
    /// changed and sent again.
    async fn chunks(&self, request: &Request) -> Result<Chunks, Error> {
        request.check_images(self.sees_images())?;
        // A claw server counts the tokens itself, and its window may grow.
        if !self.is_claw() {
            self.window.check(request)?;
        }
        let messages = self.images.sendable(&request.messages).await?;
        let mut request = request.clone();
        let mut changes = 0;
        loop {
            let history = History::new(&messages, self.signatures.find(&request.messages));
            let quirks = locked(&self.quirks).clone();
            let body = self.body(&request, &history, &quirks);
            let refusal = match self.send(&request, &body).await {
                Ok(chunks) => {
                    self.window.record_accepted(&request);
                    return Ok(chunks);
                }
                Err(Failure::Refused(refusal)) if refusal.blames_request() && changes < MAX_CHANGES => refusal,
                Err(failure) => return Err(self.error(failure, &request)),
            };
            changes += 1;
            let is_changed = if let Some(overflow) = refusal.overflow() {
                let lower = request.max_tokens.and_then(|max_tokens| lower_max_tokens(&overflow, max_tokens));
                request.max_tokens = lower.or(request.max_tokens);
                lower.is_some()
            } else if history.is_signed() && TABLE.signatures.refusal.is_match(&refusal.words) {
                self.signatures.forget(&request.messages);
                true
            } else {
                self.learn(&refusal, &body, &quirks)
            };
            if !is_changed {
                return Err(self.error(Failure::Refused(refusal), &request));
            }
        }
    }

    fn body(&self, request: &Request, history: &History, quirks: &[&Quirk]) -> Value {
        let body = match self.protocol {
            Protocol::OpenAi | Protocol::Claw => request::json(request, history, &self.model, self.is_claw()),
            Protocol::Responses => responses::json(request, history, &self.model),
            Protocol::Anthropic => anthropic::json(request, history, &self.model),
            Protocol::Ollama(ollama) => ollama.json(request, &history.messages, &self.model),
        };
        quirks.iter().fold(request::without_nulls(body), |body, quirk| quirk.apply(self.protocol.api(), body))
    }

    /// Sends `body`, and waits for the first chunk, since some servers refuse a request only inside their stream.
    async fn send(&self, request: &Request, body: &Value) -> Result<Chunks, Failure> {
        let endpoint = &self.endpoint;
        let mut chunks = match self.protocol {
            Protocol::OpenAi | Protocol::Claw => {
                response::from_events(endpoint.post_for_response("chat/completions", body).await?, |chunk| chunk)
            }
            Protocol::Responses => {
                response::from_events(endpoint.post_for_response("responses", body).await?, responses::chunk)
            }
            Protocol::Anthropic => {
                let mut chunks = anthropic::Chunks::default();
                response::from_events(endpoint.post_for_response("messages", body).await?, move |it| chunks.of(&it))
            }
            Protocol::Ollama(ollama) => {
                let mut chunks = ollama.chunks(request);
                let response = endpoint.post_for_response(&endpoint.ollama_route("chat"), body).await?;
                response::from_lines(response, move |line| chunks.of(&line))
            }
        };
        let first = chunks.next().await.transpose()?;
        Ok(futures_util::stream::iter(first.map(Ok)).chain(chunks).boxed())
    }

    /// Adopts the quirk that a refusal of `body` calls for, beyond those `applied` to it. Returns false if there is
    /// none.
    fn learn(&self, refusal: &Refusal, body: &Value, applied: &[&Quirk]) -> bool {
        let lacks = |quirks: &[&Quirk], quirk: &Quirk| quirks.iter().all(|it| it.name != quirk.name);
        let mut candidates = TABLE.quirks.iter().filter(|quirk| lacks(applied, quirk));
        let Some(quirk) = candidates.find(|quirk| quirk.answers(&refusal.words, self.protocol.api(), body)) else {
            return false;
        };
        // Another request may have met the same refusal meanwhile.
        let mut quirks = locked(&self.quirks);
        if lacks(&quirks, quirk) {
            quirks.push(quirk);
        }
        true
    }

    fn error(&self, failure: Failure, request: &Request) -> Error {
        match &failure {
            Failure::Refused(refusal)
                if request.images().next().is_some() && self.images.learn_blindness(&refusal.words) =>
            {
                Some(Error::blind())
            }
            Failure::Refused(refusal) => refusal.overflow().map(|overflow| self.window.exceeded(&overflow, request)),
            Failure::Other(_) => None,
        }
        .unwrap_or_else(|| failure.into())
    }
}

impl Model for RemoteModel {
    fn is_steerable(&self) -> bool {
        self.is_claw()
    }

    fn sees_images(&self) -> bool {
        self.images.model_sees()
    }

    fn is_remote(&self) -> bool {
        !self.endpoint.is_here() || self.endpoint.is_providers() && !self.is_claw()
    }

    fn chat(&self, asked: Request) -> Events {
        let remote = self.clone();
        let events = try_stream! {
            let mut request = asked.clone();
            for attempts in 1.. {
                let mut chunks = remote.chunks(&request).await?;
                let mut reading = Reading::new(&request, remote.is_claw());
                while let Some(chunk) = chunks.next().await {
                    for event in reading.add(&chunk.map_err(|failure| remote.error(failure, &request))?) {
                        yield event;
                    }
                }
                let first_call = reading.first_call().to_owned();
                let signatures = reading.take_signatures();
                match reading.finish() {
                    Ok(events) => {
                        // The caller's history will have this reply, but none of the attempts before it.
                        remote.signatures.keep(&asked.messages, &first_call, &signatures);
                        for event in events {
                            yield event;
                        }
                        break;
                    }
                    Err(fault) => {
                        remote.signatures.keep(&request.messages, &first_call, &signatures);
                        request = fault.retry(&request, attempts)?;
                    }
                }
            }
        };
        events.boxed()
    }

    fn window(&self) -> usize {
        self.window.tokens()
    }
}
