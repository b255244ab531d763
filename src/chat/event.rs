//! What comes back while a model writes.

use serde::Serialize;

/// One step of a reply.
#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    /// The request has passed its checks, and waits for its turn. A remote model does not say so.
    Accepted {
        prompt_tokens: usize,
    },
    /// Progress through the tokens of the prompt that were not cached.
    PrefillProgress {
        done: usize,
        total: usize,
    },
    Reasoning(String),
    /// A token of the text that comes next, if the request asks for `logprobs`.
    Logprobs(Logprobs),
    Text(String),
    CallStart {
        id: String,
        name: String,
    },
    /// More JSON text of the open call's arguments.
    CallArguments(String),
    /// The open call is whole and satisfies its schema. A call without this was cut off and must not run.
    CallEnd,
    /// The text ends here, before this one of the request's `stop` texts.
    Stopped(String),
    Finish {
        reason: FinishReason,
        usage: Usage,
    },
}

/// How likely the model found a token, before any penalty, grammar or temperature.
#[derive(Debug, Clone, PartialEq)]
pub struct Logprobs {
    pub chosen: Candidate,
    /// The likeliest tokens in its place, best first.
    pub best: Vec<Candidate>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Candidate {
    /// They may start or end inside a character.
    pub bytes: Vec<u8>,
    pub logprob: f32,
}

/// Why a reply ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FinishReason {
    Stop,
    ToolCalls,
    /// It ran into `max_tokens` or the end of the window.
    Length,
}

/// What a reply cost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Usage {
    /// The whole prompt, cached tokens included.
    pub prompt_tokens: usize,
    pub cached_tokens: usize,
    /// The whole reply, reasoning included.
    pub reply_tokens: usize,
    pub reasoning_tokens: usize,
    /// Those of the reply that were guessed right, and so took no pass of their own.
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
