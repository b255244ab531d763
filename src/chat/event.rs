//! What comes back while a model writes.

use serde::Serialize;

/// One step of a reply.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// Progress through the tokens of the prompt that were not cached.
    Reading {
        done: usize,
        total: usize,
    },
    Reasoning(String),
    Text(String),
    CallStart {
        id: String,
        name: String,
    },
    /// More JSON text of the open call's arguments.
    CallArguments(String),
    /// The open call is whole and satisfies its schema. A call without this was cut off and must not run.
    CallEnd,
    Finish {
        reason: FinishReason,
        usage: Usage,
    },
}

/// Why a reply ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FinishReason {
    Stop,
    ToolCalls,
    /// It ran into `max_tokens` or the end of the window.
    Length,
}

/// What a reply cost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// The whole prompt, cached tokens included.
    pub prompt_tokens: usize,
    pub cached_tokens: usize,
    pub reply_tokens: usize,
    pub prompt_seconds: f64,
    pub reply_seconds: f64,
}
