//! Implements [`Model`] for servers that speak OpenAI's Chat Completions API or Anthropic's Messages API.

#[macro_use]
extern crate claw_util;

mod anthropic;
mod endpoint;
mod json_repair;
mod providers;
mod request;
mod stream;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex};

use async_stream::try_stream;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use serde_json::Value;

pub use endpoint::Endpoint;
pub use providers::Provider;
use stream::Reading;

use claw_chat::{Error, Events, Model, Request};
use claw_home::Api;
use claw_util::locked;

/// Context window, in tokens, that is assumed if the server does not report one.
pub const ASSUMED_WINDOW: usize = 8192;
/// Optional request fields that some models reject by name, and that are then dropped.
const DISPENSABLE: [&str; 7] =
    ["max_tokens", "temperature", "top_p", "seed", "parallel_tool_calls", "tool_choice", "reasoning_effort"];

#[derive(Clone)]
pub struct RemoteModel {
    endpoint: Arc<Endpoint>,
    model: String,
    window: usize,
    /// True if the server is claw, whose tool calls and answers are already validated and can be streamed as they
    /// arrive.
    is_claw: bool,
    /// The request fields that the server has rejected, which later requests omit.
    refused: Arc<Mutex<Vec<&'static str>>>,
}

impl RemoteModel {
    /// Connects to `model`, or to the first chat model that the server lists if it is `None`.
    pub async fn connect(endpoint: Endpoint, model: Option<String>, window: Option<usize>) -> Result<Self, Error> {
        let listing = endpoint.models().await;
        // A named model needs no list. Some servers have none, and one that is down fails again at the first request.
        let listed = if model.is_some() { listing.unwrap_or_default() } else { listing? };
        let chats = listed.iter().filter(|entry| entry["task"] != "embedding");
        let model = model.or_else(|| chats.filter_map(|entry| entry["id"].as_str()).next().map(String::from));
        let model = model.ok_or_else(|| Error::Failed(format!("{endpoint} lists no model; name one with --model")))?;

        let entry = listed.iter().find(|entry| entry["id"] == model).unwrap_or(&Value::Null);
        let stated =
            [&entry["context_length"], &entry["max_model_len"], &entry["meta"]["n_ctx"], &entry["max_input_tokens"]];
        let stated = stated.into_iter().find_map(Value::as_u64).map(|tokens| tokens.min(u32::MAX.into()) as usize);
        let window = stated.into_iter().chain(window).min().unwrap_or(ASSUMED_WINDOW);
        let (is_claw, refused) = (entry["owned_by"] == "claw", Arc::default());
        Ok(Self { is_claw, endpoint: Arc::new(endpoint), model, window, refused })
    }

    pub fn name(&self) -> &str {
        &self.model
    }

    pub fn address(&self) -> String {
        self.endpoint.to_string()
    }

    /// Sends `request` and returns the reply's chunks. If the server rejects an optional field by name, it retries
    /// without that field.
    async fn chunks(&self, request: &Request) -> Result<BoxStream<'static, Result<Value, Error>>, Error> {
        let refused = || locked(&self.refused);
        loop {
            let (route, mut body) = match self.endpoint.api {
                Api::OpenAi => ("chat/completions", request::json(request, &self.model, self.is_claw)),
                Api::Anthropic => ("messages", anthropic::json(request, &self.model)),
            };
            for &field in refused().iter() {
                let value = body[field].take();
                if field == "max_tokens" {
                    body["max_completion_tokens"] = value;
                }
            }
            body.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
            let outcome = self.endpoint.stream(route, &body).await;
            let Err(Error::Failed(reason)) = &outcome else { return outcome };
            let is_unwanted =
                reason.contains("400 Bad Request") && regex!("(?i)not support|unsupported|deprecated").is_match(reason);
            let is_named = |field: &&str| is_unwanted && body.get(field).is_some() && reason.contains(field);
            match DISPENSABLE.into_iter().find(is_named) {
                Some(field) => refused().push(field),
                None => return outcome,
            }
        }
    }
}

impl Model for RemoteModel {
    fn is_steerable(&self) -> bool {
        self.is_claw
    }

    fn is_remote(&self) -> bool {
        !self.endpoint.is_here() || self.endpoint.is_providers() && !self.is_claw
    }

    fn chat(&self, mut request: Request) -> Events {
        let remote = self.clone();
        let events = try_stream! {
            for attempts in 1.. {
                let mut chunks = remote.chunks(&request).await?;
                let mut reading = Reading::new(&request, remote.is_claw);
                while let Some(chunk) = chunks.next().await {
                    for event in reading.add(&chunk?) {
                        yield event;
                    }
                }
                match reading.finish() {
                    Ok(events) => {
                        for event in events {
                            yield event;
                        }
                        break;
                    }
                    Err(fault) => request = fault.retry(&request, attempts)?,
                }
            }
        };
        events.boxed()
    }

    fn window(&self) -> usize {
        self.window
    }
}
