//! A server with OpenAI's chat completions, as a [`Model`].

mod endpoint;
mod request;
mod stream;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_stream::try_stream;
use futures_util::StreamExt;
use serde_json::Value;

pub use endpoint::Endpoint;
use stream::Reading;

use crate::chat::{Error, Events, Model, Request};

/// For a server that does not say.
const USUAL_WINDOW: usize = 8192;

#[derive(Clone)]
pub struct Remote {
    endpoint: Arc<Endpoint>,
    model: String,
    window: usize,
    /// Its calls and answers have passed their schemas, and can be passed on as they come.
    is_claw: bool,
}

impl Remote {
    /// Without a `model`, it is the first that the server lists.
    pub async fn connect(endpoint: Endpoint, model: Option<String>, window: Option<usize>) -> Result<Self, Error> {
        let listing = endpoint.get("models").await;
        // Not every server has the list, and one that is really down fails again at the first request.
        let listing = if model.is_some() { listing.unwrap_or_default() } else { listing? };
        let listed = listing["data"].as_array().map_or(&[][..], Vec::as_slice);
        let chats = listed.iter().filter(|entry| entry["task"] != "embedding");
        let model = model.or_else(|| chats.filter_map(|entry| entry["id"].as_str()).next().map(String::from));
        let model = model.ok_or_else(|| Error::Failed(format!("{endpoint} lists no model; name one with --model")))?;

        let entry = listed.iter().find(|entry| entry["id"] == model).unwrap_or(&Value::Null);
        let stated = [&entry["context_length"], &entry["max_model_len"], &entry["meta"]["n_ctx"]];
        let stated = stated.into_iter().find_map(Value::as_u64).map(|tokens| tokens.min(u32::MAX.into()) as usize);
        let window = stated.into_iter().chain(window).min().unwrap_or(USUAL_WINDOW);
        Ok(Self { is_claw: entry["owned_by"] == "claw", endpoint: Arc::new(endpoint), model, window })
    }

    pub fn name(&self) -> &str {
        &self.model
    }
}

impl Model for Remote {
    fn chat(&self, mut request: Request) -> Events {
        let remote = self.clone();
        let events = try_stream! {
            for attempts in 1.. {
                let body = request::json(&request, &remote.model, remote.is_claw);
                let mut chunks = remote.endpoint.stream("chat/completions", &body).await?;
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
