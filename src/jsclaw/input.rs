//! Parses the input that the jsclaw host sends on stdin, and converts the transcript that the host keeps.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use claw_agent::{Conversation, Goal};
use claw_home::{Config, ProviderConfig, decode_text};
use claw_mcp::ServerEntry;
use claw_util::variable;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Input {
    pub(super) prompt: String,
    pub(super) session_id: Option<String>,
    pub(super) messages: Vec<Value>,
    model: Option<String>,
    pub(super) is_scheduled_task: bool,
    pub(super) skills_index: Option<String>,
    pub(super) mcp_servers: BTreeMap<String, ServerEntry>,
    provider_env: BTreeMap<String, Value>,
}

impl Input {
    pub fn read(source: impl std::io::Read) -> anyhow::Result<Self> {
        let mut fields: serde_json::Map<_, _> =
            serde_json::from_str(&decode_text(source)?).context("stdin must be one JSON object")?;
        fields.retain(|_, value| !value.is_null());
        let input = Self::deserialize(Value::Object(fields)).context("stdin is not what a jsclaw host sends")?;
        ensure!(!input.prompt.trim().is_empty(), "the input has no prompt");
        Ok(input)
    }

    pub fn model(&self) -> Option<String> {
        self.model.clone().filter(|name| !name.trim().is_empty()).or(variable("JSCLAW_MICRO_MODEL"))
    }

    /// Adds the providers for which the host gave a key or a URL, and returns the name of the first.
    pub fn add_providers(&self, config: &mut Config) -> Option<&'static str> {
        let given = |name: String| self.provider_env.get(&name)?.as_str().filter(|it| !it.is_empty()).map(String::from);
        let mut added = None;
        for name in ["anthropic", "openai"] {
            let [key, url] = ["API_KEY", "BASE_URL"].map(|part| given(format!("{}_{part}", name.to_uppercase())));
            // Anthropic's clients take a base URL without `/v1`, so it is added here.
            let url = url.map(|url| {
                if name == "anthropic" {
                    format!("{}/v1", url.trim_end_matches('/').trim_end_matches("/v1"))
                } else {
                    url
                }
            });
            if key.is_some() || url.is_some() {
                config.providers.insert(name.into(), ProviderConfig { key, url, ..ProviderConfig::default() });
                added.get_or_insert(name);
            }
        }
        added
    }

    /// Builds a conversation from the user and assistant text in the host's transcript. Tool calls and results from
    /// other runners are left out.
    pub(super) fn conversation(&self) -> Conversation {
        let mut goals: Vec<Goal> = Vec::new();
        for message in &self.messages {
            let blocks = message["content"].as_array().into_iter().flatten().map(|block| &block["text"]);
            let text = blocks.chain([&message["content"]]).filter_map(Value::as_str).collect::<Vec<_>>().join("\n");
            match (message["role"].as_str(), goals.last_mut()) {
                _ if text.trim().is_empty() => {}
                (Some("user"), Some(goal)) if goal.answer.is_none() => goal.words += &format!("\n\n{text}"),
                (Some("user"), _) => goals.push(Goal { words: text, ..Goal::default() }),
                (Some("assistant"), Some(goal)) => goal.answer = Some(text),
                _ => {}
            }
        }
        Conversation { goals, ..Conversation::default() }
    }
}

pub fn transcript(conversation: &Conversation) -> Vec<Value> {
    conversation.goals.iter().flat_map(exchange).collect()
}

/// Converts one turn to Anthropic's message format, so that other runners can continue the conversation.
pub fn exchange(goal: &Goal) -> Vec<Value> {
    let said = [("user", Some(&goal.words)), ("assistant", goal.answer.as_ref())];
    said.into_iter().filter_map(|(role, text)| Some(json!({"role": role, "content": text?}))).collect()
}
