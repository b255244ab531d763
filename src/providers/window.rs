//! Keeps requests within a remote model's context window, without its tokenizer.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::refusal::Overflow;
use claw_chat::{Error, Image, Message, Request};

/// Context window, in tokens, that is assumed if the server does not report one.
pub const ASSUMED_WINDOW: usize = 8192;
/// The most tokens that a first request may have if the window is only assumed. The real one is likely to be larger.
const ASSUMED_LIMIT: usize = 4 * ASSUMED_WINDOW;
const BYTES_PER_TOKEN: usize = 4;
/// A reply's token limit is never lowered below this, or below an eighth of the window if that is less.
const MIN_REPLY_TOKENS: usize = 1024;

pub struct Window {
    /// The size that the server or the user gave.
    stated: Option<usize>,
    /// Estimated tokens of the largest prompt that the server has accepted.
    largest_prompt: AtomicUsize,
}

impl Window {
    pub fn new(stated: Option<usize>) -> Self {
        Self { stated: stated.filter(|&tokens| tokens > 0), largest_prompt: AtomicUsize::new(0) }
    }

    pub fn tokens(&self) -> usize {
        self.stated.unwrap_or(ASSUMED_WINDOW)
    }

    /// Fails if `request` is too large to send. In a window of unknown size, a conversation may grow for as long as the
    /// server accepts it, but may not leap.
    pub fn check(&self, request: &Request) -> Result<(), Error> {
        let grown = self.largest_prompt.load(Ordering::Relaxed).saturating_mul(2);
        let (prompt, window) = (estimated_tokens(request), self.stated.unwrap_or(grown.max(ASSUMED_LIMIT)));
        if prompt > window { Err(Error::WindowExceeded { prompt, window }) } else { Ok(()) }
    }

    pub fn record_accepted(&self, request: &Request) {
        self.largest_prompt.fetch_max(estimated_tokens(request), Ordering::Relaxed);
    }

    /// Returns the error for a request that the server found too large. Counts that it did not give are estimated.
    pub fn exceeded(&self, overflow: &Overflow, request: &Request) -> Error {
        let estimate = overflow.prompt.unwrap_or_else(|| estimated_tokens(request));
        let window = overflow.window.or(self.stated).unwrap_or(ASSUMED_WINDOW.min(estimate));
        Error::WindowExceeded { prompt: overflow.prompt.unwrap_or(estimate.max(window.saturating_add(1))), window }
    }
}

/// Returns a lower `max_tokens` with which the request may fit. Some servers refuse a prompt that fits, if the longest
/// reply that it asks for would not.
pub fn lower_max_tokens(overflow: &Overflow, max_tokens: usize) -> Option<usize> {
    let window = overflow.window?;
    let room = window.checked_sub(overflow.prompt?)?;
    let lower = if overflow.is_lower_bound { room.min(max_tokens / 2) } else { room };
    ((window / 8).clamp(1, MIN_REPLY_TOKENS)..max_tokens).contains(&lower).then_some(lower)
}

fn estimated_tokens(request: &Request) -> usize {
    let messages = request.messages.iter().map(|message| match message {
        Message::System(text) => text.len(),
        Message::User(content) | Message::Tool { content, .. } => content.texts().map(str::len).sum(),
        Message::Assistant(reply) => {
            let calls: usize = reply.calls.iter().map(|call| call.name.len() + call.arguments.len()).sum();
            reply.reasoning.len() + reply.text.len() + calls
        }
    });
    let tools =
        request.tools.iter().map(|tool| tool.name.len() + tool.description.len() + tool.parameters.to_string().len());
    messages.chain(tools).sum::<usize>() / BYTES_PER_TOKEN + request.images().count() * Image::ESTIMATED_TOKENS
}
