//! The types that make up a conversation, and the [`Model`] trait that replies to one.

mod event;
mod field;
mod json;
mod message;
mod request;
mod transcript;

use futures_util::stream::BoxStream;

pub use event::{Candidate, Event, FinishReason, Logprobs, Usage};
pub use field::Field;
pub use message::{Message, Reply, ToolCall};
pub use request::{RawPrompt, Request, Sampling, ToolChoice, ToolSpec};
pub use transcript::Transcript;

/// Anything that continues a conversation.
pub trait Model: Send + Sync {
    /// Starts a reply. The stream ends with [`Event::Finish`] or an error; dropping it stops the work.
    fn chat(&self, request: Request) -> Events;

    /// Returns the context window: the number of tokens that a prompt and its reply may take together.
    fn window(&self) -> usize;

    /// True if the model honours a request's `grammar` and `prefill`. Neither is sent to other programs' servers.
    fn is_steerable(&self) -> bool {
        false
    }

    /// True if prompts to this model may leave this machine.
    fn is_remote(&self) -> bool {
        false
    }

    /// True if this is a wrapper that masks secrets in every request, so that its caller need not.
    fn masks_secrets(&self) -> bool {
        false
    }
}

/// The stream of events for one reply.
pub type Events = BoxStream<'static, Result<Event, Error>>;

/// Why a request failed.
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
