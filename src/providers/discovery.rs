//! Asks a server which model it means, which API serves that model best, and how large its context window is.

use serde_json::{Value, json};

use super::Endpoint;
use super::images::stated_sight;
use super::ollama::OllamaModel;
use super::refusal::{Failure, count};
use super::table::TABLE;
use claw_chat::Error;
use claw_home::Api;

/// The API through which a model is used.
#[derive(Clone, Copy)]
pub enum Protocol {
    OpenAi,
    /// OpenAI's API on a claw server, whose tool calls and answers are already validated and can be streamed as they
    /// arrive.
    Claw,
    /// OpenAI's Responses API, which is the only one that a ChatGPT plan offers.
    Responses,
    Anthropic,
    Ollama(OllamaModel),
}

impl Protocol {
    pub fn api(self) -> Api {
        match self {
            Self::OpenAi | Self::Claw | Self::Responses => Api::OpenAi,
            Self::Anthropic => Api::Anthropic,
            Self::Ollama(_) => Api::Ollama,
        }
    }
}

pub struct Discovered {
    pub model: String,
    pub protocol: Protocol,
    pub window: Option<usize>,
    /// True if the model takes images. Most servers do not say, and are sent images until they refuse them.
    pub sees: bool,
}

/// Looks up `model`, or the first chat model that the server lists. `window` is the user's context window.
pub async fn discover(endpoint: &Endpoint, model: Option<String>, window: Option<usize>) -> Result<Discovered, Error> {
    let listing = endpoint.models().await;
    // A named model needs no list. Some servers have none, and one that is down fails again at the first request.
    let listed = if model.is_some() { listing.unwrap_or_default() } else { listing? };
    let chats = listed.iter().filter(|entry| entry["task"] != "embedding");
    let model = model.or_else(|| chats.filter_map(|entry| entry["id"].as_str()).next().map(String::from));
    let model = model.ok_or_else(|| Error::Failed(format!("{endpoint} lists no model; name one with --model")))?;

    // ollama gives every model a tag. So does claw, which also answers ollama's routes.
    let is_tagged = |entry: &Value| entry["id"].as_str().is_some_and(|id| id.contains(':'));
    let ollama = match endpoint.api {
        _ if listed.iter().any(|entry| entry["owned_by"] == "claw") => None,
        Some(Api::Ollama) => show(endpoint, &model, window).await?,
        None if !listed.is_empty() && listed.iter().all(is_tagged) => {
            show(endpoint, &model, window).await.unwrap_or_default()
        }
        _ => None,
    };
    if let Some(ollama) = ollama {
        return Ok(Discovered {
            model,
            protocol: Protocol::Ollama(ollama),
            window: Some(ollama.window),
            sees: ollama.sees,
        });
    }

    let entry = listed.iter().find(|entry| entry["id"] == model).unwrap_or(&Value::Null);
    let stated = TABLE.window_fields.iter().filter_map(|field| count(entry.pointer(field)?)).find(|&it| it > 0);
    let protocol = match endpoint.api {
        _ if endpoint.is_plan() => Protocol::Responses,
        Some(Api::Anthropic) => Protocol::Anthropic,
        _ if entry["owned_by"] == "claw" => Protocol::Claw,
        _ => Protocol::OpenAi,
    };
    let sees = stated_sight(entry).unwrap_or(!matches!(protocol, Protocol::Claw));
    Ok(Discovered { model, protocol, window: stated.into_iter().chain(window).min(), sees })
}

/// Asks ollama about a model. Returns `None` if the server lacks ollama's own API, as a proxy for only `/v1` does.
async fn show(endpoint: &Endpoint, model: &str, window: Option<usize>) -> Result<Option<OllamaModel>, Error> {
    match endpoint.post_for_json(&endpoint.ollama_route("show"), &json!({"model": model})).await {
        Ok(shown) => Ok(OllamaModel::read(&shown, window)),
        Err(Failure::Refused(refusal)) if regex!("^model .*not found").is_match(&refusal.words) => {
            Err(Error::Failed(format!("{endpoint} has no model {model}; `ollama pull` fetches one")))
        }
        Err(Failure::Refused(refusal)) if matches!(refusal.status, Some(400 | 403..=405 | 501)) => Ok(None),
        Err(failure) => Err(failure.into()),
    }
}
