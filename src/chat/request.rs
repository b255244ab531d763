//! What a model is asked.

use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Message;

/// A conversation, and the rules for its next turn.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub messages: Vec<Message>,
    /// The start of the reply's text, which the model goes on from.
    pub prefill: String,
    /// What the model reads in place of the messages, with no template around it.
    pub raw: Option<RawPrompt>,
    pub tools: Vec<ToolSpec>,
    /// So many of the last `tools` are described in the messages, and left out of the template's list.
    pub late_tools: usize,
    /// These of the `tools` stay in the prompt, so that it stays cached, but may not be called in this reply.
    pub barred_tools: Vec<String>,
    pub tool_choice: ToolChoice,
    /// Allows at most one call in the reply.
    pub single_call: bool,
    /// A JSON Schema that the reply's text must satisfy.
    pub schema: Option<Value>,
    /// GBNF that the reply's text must match.
    pub grammar: Option<String>,
    pub think: bool,
    /// Tokens that reasoning may take. By default, two thirds of those that the reply has.
    pub reasoning_budget: Option<usize>,
    /// Tokens that the whole reply may take. By default, the rest of the window.
    pub max_tokens: Option<usize>,
    /// The reply's text ends before the first of these.
    pub stop: Vec<String>,
    pub sampling: Sampling,
    /// Tokens, each with what is added to its score. At -100 it is never drawn.
    pub logit_bias: Vec<(u32, f32)>,
    /// Reports the odds of each token of the text, and of this many of the likeliest in its place.
    pub logprobs: Option<usize>,
    /// The time that templates print. Held still for a conversation, it keeps the prompt's start cached.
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

/// A prompt that its sender has laid out. Control tokens in it count as such.
#[derive(Debug, Clone, PartialEq)]
pub enum RawPrompt {
    Text(String),
    Tokens(Vec<u32>),
    /// The texts around a gap that is to be filled. These stay text.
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

/// Whether the reply calls a tool.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum ToolChoice {
    #[default]
    Auto,
    Required,
    Named(String),
    None,
}

/// How tokens are drawn. What is unset falls to the next source of settings, and at last to the engine.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sampling {
    pub temperature: Option<f32>,
    pub top_k: Option<u32>,
    pub top_p: Option<f32>,
    pub min_p: Option<f32>,
    /// Taken off the score of each token that the reply has used.
    pub presence_penalty: Option<f32>,
    /// Taken off once for each use.
    pub frequency_penalty: Option<f32>,
    /// Divides the scores of the last 64 tokens.
    pub repeat_penalty: Option<f32>,
    pub seed: Option<u64>,
}

impl Sampling {
    /// These settings, with the gaps filled from `defaults`.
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
