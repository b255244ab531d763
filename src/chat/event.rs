//! The events that a model streams while it generates a reply.

use serde::{Deserialize, Serialize};

/// One step of a reply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// The request has passed validation and is queued. Remote models do not send this event.
    Accepted {
        prompt_tokens: usize,
    },
    /// Progress through the tokens of the prompt that were not cached.
    PrefillProgress {
        done: usize,
        total: usize,
    },
    Reasoning(String),
    /// Logprobs for one token of the next text event, sent if the request asks for `logprobs`.
    Logprobs(Logprobs),
    Text(String),
    CallStart {
        id: String,
        name: String,
    },
    /// A further piece of the JSON arguments of the current tool call.
    CallArguments(String),
    /// The current tool call is complete and satisfies its schema. A call without this event was cut off and must not
    /// run.
    CallEnd,
    /// The text ended at this one of the request's `stop` sequences, which is not part of the text.
    Stopped(String),
    Finish {
        reason: FinishReason,
        usage: Usage,
    },
}

/// The log probabilities at one position of the reply, before any penalty, grammar or temperature.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Logprobs {
    pub chosen: Candidate,
    /// The most likely tokens at this position, best first.
    pub best: Vec<Candidate>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    /// The token's bytes, which may start or end inside a UTF-8 character.
    pub bytes: Vec<u8>,
    pub logprob: f32,
}

/// Why a reply ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FinishReason {
    Stop,
    ToolCalls,
    /// The reply reached `max_tokens` or the end of the context window.
    Length,
}

/// Token counts and timings for a reply.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// Number of tokens in the prompt, including cached ones.
    pub prompt_tokens: usize,
    pub cached_tokens: usize,
    /// Number of tokens in the reply, including reasoning.
    pub reply_tokens: usize,
    pub reasoning_tokens: usize,
    /// Number of reply tokens that were accepted from speculative drafts, and so needed no forward pass of their own.
    pub drafted_tokens: usize,
    pub prompt_seconds: f64,
    pub reply_seconds: f64,
}

impl std::ops::Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            prompt_tokens: self.prompt_tokens + other.prompt_tokens,
            cached_tokens: self.cached_tokens + other.cached_tokens,
            reply_tokens: self.reply_tokens + other.reply_tokens,
            reasoning_tokens: self.reasoning_tokens + other.reasoning_tokens,
            drafted_tokens: self.drafted_tokens + other.drafted_tokens,
            prompt_seconds: self.prompt_seconds + other.prompt_seconds,
            reply_seconds: self.reply_seconds + other.reply_seconds,
        }
    }
}
