//! Why a request failed.

/// A failed request, classified by who can fix it.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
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
    pub fn field(field: &str, reason: impl Into<String>) -> Self {
        Self::InvalidField { field: field.to_owned(), reason: reason.into() }
    }
}
