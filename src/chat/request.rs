//! A request to a model, with its tools and sampling settings.

use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Message;

/// A conversation, and the rules for its next turn.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub messages: Vec<Message>,
    /// Text that the reply starts with, and that the model continues.
    pub prefill: String,
    /// A prompt to use instead of `messages`, with no chat template applied.
    pub raw: Option<RawPrompt>,
    pub tools: Vec<ToolSpec>,
    /// Number of tools at the end of `tools` that are described in the messages, and left out of the template's list.
    pub late_tools: usize,
    /// Names of tools that may not be called in this reply. They stay in the prompt, so that it stays cached.
    pub barred_tools: Vec<String>,
    pub tool_choice: ToolChoice,
    /// Allows at most one call in the reply.
    pub single_call: bool,
    /// A JSON Schema that the reply's text must satisfy.
    pub schema: Option<Value>,
    /// A GBNF grammar that the reply's text must match.
    pub grammar: Option<String>,
    pub think: bool,
    /// Maximum number of reasoning tokens. The default is two thirds of the reply's token limit.
    pub reasoning_budget: Option<usize>,
    /// Maximum number of tokens in the whole reply. The default is the rest of the context window.
    pub max_tokens: Option<usize>,
    /// Stop sequences. The reply's text ends before the first one that occurs.
    pub stop: Vec<String>,
    pub sampling: Sampling,
    /// Token ids, each with a bias that is added to its logit. A token with a bias of -100 is never sampled.
    pub logit_bias: Vec<(u32, f32)>,
    /// Requests logprobs for each token of the text, with this many of the most likely alternatives.
    pub logprobs: Option<usize>,
    /// The time that chat templates print. Keeping it fixed for a conversation keeps the prompt's prefix cached.
    pub now: Option<DateTime>,
}

impl Request {
    pub fn listed_tools(&self) -> &[ToolSpec] {
        &self.tools[..self.tools.len().saturating_sub(self.late_tools)]
    }

    pub fn callable_tools(&self) -> impl Iterator<Item = &ToolSpec> {
        let barred: std::collections::HashSet<_> = self.barred_tools.iter().collect();
        self.tools.iter().filter(move |tool| !barred.contains(&tool.name))
    }
}

/// A prompt that the caller has formatted. Control tokens in it are parsed as control tokens.
#[derive(Debug, Clone, PartialEq)]
pub enum RawPrompt {
    Text(String),
    Tokens(Vec<u32>),
    /// A fill-in-the-middle prompt: the texts before and after the gap. Control tokens in them are treated as plain
    /// text.
    Gap {
        before: String,
        after: String,
    },
}

/// A tool, as a model sees it.
#[derive(Debug, Clone, PartialEq)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// The JSON Schema of the arguments; null for a tool that takes none.
    pub parameters: Value,
}

/// Whether the reply may, must or must not call a tool.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum ToolChoice {
    #[default]
    Auto,
    Required,
    Named(String),
    None,
}

/// Sampling settings. An unset value falls back to the next source of settings, and finally to the engine's default.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sampling {
    pub temperature: Option<f32>,
    pub top_k: Option<u32>,
    pub top_p: Option<f32>,
    pub min_p: Option<f32>,
    /// Subtracted once from the logit of each token that occurs in the reply so far.
    pub presence_penalty: Option<f32>,
    /// Subtracted from a token's logit once for each time that it occurs in the reply so far.
    pub frequency_penalty: Option<f32>,
    /// Penalises the last 64 tokens: a positive logit is divided by it, and a negative one multiplied.
    pub repeat_penalty: Option<f32>,
    pub seed: Option<u64>,
}

impl Sampling {
    /// Returns these settings with unset values filled from `defaults`.
    #[must_use]
    pub fn or(self, defaults: Self) -> Self {
        Self {
            temperature: self.temperature.or(defaults.temperature),
            top_k: self.top_k.or(defaults.top_k),
            top_p: self.top_p.or(defaults.top_p),
            min_p: self.min_p.or(defaults.min_p),
            presence_penalty: self.presence_penalty.or(defaults.presence_penalty),
            frequency_penalty: self.frequency_penalty.or(defaults.frequency_penalty),
            repeat_penalty: self.repeat_penalty.or(defaults.repeat_penalty),
            seed: self.seed.or(defaults.seed),
        }
    }
}
