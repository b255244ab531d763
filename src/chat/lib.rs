//! The types that make up a conversation, and the [`Model`] trait that replies to one.

mod content;
mod error;
mod event;
mod field;
mod image;
mod message;
mod request;
mod transcript;

use futures_util::stream::BoxStream;

pub use self::image::{Image, ImageError, MAX_IMAGES};
pub use content::{Content, Part};
pub use error::Error;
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

    /// True if the model takes the images in a request's messages. One that does not refuses them with [`Error::blind`].
    fn sees_images(&self) -> bool {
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
