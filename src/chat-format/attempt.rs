//! Describes one attempt at a reply, and builds the retry request when the reply turns out to be invalid.

use std::sync::Arc;

use super::parser::ReplyParser;
use super::prompt::Prompt;
use super::shape::Shape;
use claw_chat::Request;

/// Everything needed to generate one reply: the request, the rendered prompt, the grammar and the parser.
pub struct ReplyPlan {
    pub request: Request,
    pub prompt: Prompt,
    pub(super) shape: Arc<Shape>,
}

impl ReplyPlan {
    /// The GBNF that the reply must match, if any.
    pub fn grammar(&self) -> Option<&str> {
        self.shape.grammar.as_deref()
    }

    /// Creates the streaming parser for this reply. A costly check of a value ends once `is_abandoned` is true.
    pub fn reader(&self, is_abandoned: impl Fn() -> bool + 'static) -> ReplyParser {
        ReplyParser::new(Arc::clone(&self.shape)).until(is_abandoned)
    }

    /// Creates a parser that checks no schema, and so does little work for each token. It tells where the reasoning and
    /// the reply end.
    pub fn tracker(&self) -> ReplyParser {
        ReplyParser::new(Arc::new(self.shape.outline()))
    }

    /// Returns the reasoning budget for a reply of at most `tokens` tokens, and the text that closes the reasoning
    /// block. Returns `None` if the reply may not reason.
    pub fn reasoning_limit(&self, tokens: usize) -> Option<(usize, &str)> {
        let most = tokens * 2 / 3;
        let budget = if self.request.think { self.request.reasoning_budget.unwrap_or(most).min(most) } else { 0 };
        Some((budget, &self.shape.reasoning.as_ref()?.close))
    }
}
