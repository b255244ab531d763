//! Why a request failed.

use serde::{Deserialize, Serialize};

/// A failed request, classified by who can fix it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    /// The request cannot be honoured as it stands.
    #[error("{0}")]
    InvalidRequest(String),
    /// One field of the request is at fault.
    #[error("{field} {reason}")]
    InvalidField { field: String, reason: String },
    /// The prompt leaves no room for a reply.
    #[error("the prompt takes {prompt} tokens, but the window holds {window}; shorten it or raise --ctx")]
    WindowExceeded { prompt: usize, window: usize },
    /// The model repeatedly produced output that violates its schema.
    #[error("{0}")]
    InvalidReply(String),
    /// The model or its engine failed.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// Returns the error for an image that is sent to a model that reads only text.
    pub fn blind() -> Self {
        let reason = "this model cannot see images; use one that can, such as the one that `claw pull qwen3.5:2b` gets";
        Self::InvalidRequest(reason.into())
    }

    pub fn field(field: &str, reason: impl Into<String>) -> Self {
        Self::InvalidField { field: field.to_owned(), reason: reason.into() }
    }
}
