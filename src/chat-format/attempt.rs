//! Describes one attempt at a reply, and builds the retry request when the reply turns out to be invalid.

use std::sync::Arc;

use super::parser::{Fault, ReplyParser};
use super::prompt::Prompt;
use super::shape::Shape;
use claw_chat::{Error, Message, Reply, Request, ToolChoice};

/// Maximum attempts per reply. A model that is told of its mistake and makes it twice more will not fix it.
const MAX_ATTEMPTS: usize = 3;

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

    /// Creates the streaming parser for this reply.
    pub fn reader(&self) -> ReplyParser {
        ReplyParser::new(Arc::clone(&self.shape))
    }

    /// Returns the reasoning budget for a reply of at most `tokens` tokens, and the text that closes the reasoning
    /// block. Returns `None` if the reply may not reason.
    pub fn reasoning_limit(&self, tokens: usize) -> Option<(usize, &str)> {
        let most = tokens * 2 / 3;
        let budget = if self.request.think { self.request.reasoning_budget.unwrap_or(most).min(most) } else { 0 };
        Some((budget, &self.shape.reasoning.as_ref()?.close))
    }
}

impl Fault {
    /// Builds a follow-up request that lets the model correct this fault, given the number of `attempts` made at
    /// `request`. Fails if the fault is unrecoverable or the attempts are used up.
    pub fn retry(self, request: &Request, attempts: usize) -> Result<Request, Error> {
        let mut request = Request { think: false, ..request.clone() };
        request.prefill.clear();
        let problem = match self {
            Fault::Beyond(reason) => return Err(Error::InvalidReply(reason)),
            Fault::Calls(calls) => {
                let problem = format!("the call of {} is invalid: {}", calls[0].0.name, calls[0].1);
                if let [(only, _)] = &calls[..]
                    && request.tools.iter().any(|tool| tool.name == only.name)
                {
                    (request.tool_choice, request.single_call) = (ToolChoice::Named(only.name.clone()), true);
                } else if request.tool_choice == ToolChoice::Auto {
                    request.tool_choice = ToolChoice::Required;
                }
                let reply = Reply { calls: calls.iter().map(|(call, _)| call.clone()).collect(), ..Reply::default() };
                request.messages.push(Message::Assistant(reply));
                request.messages.extend(calls.into_iter().map(|(call, reason)| Message::Tool {
                    call_id: call.id,
                    content: format!("Not run, because the arguments are invalid: {reason}"),
                }));
                problem
            }
            Fault::Answer { text, reason } => {
                request.messages.push(Message::Assistant(Reply { text, ..Reply::default() }));
                request.messages.push(Message::User(format!("That is invalid: {reason}")));
                format!("the answer breaks its schema: {reason}")
            }
            Fault::Declined => {
                request.tools.clear();
                "it declined every tool and gave no answer".to_owned()
            }
            Fault::Silent => "it gave no answer".to_owned(),
        };
        if attempts >= MAX_ATTEMPTS {
            let advice = "loosen the schema or use a larger model";
            return Err(Error::InvalidReply(format!("the model failed {attempts} times; last, {problem}; {advice}")));
        }
        Ok(request)
    }
}
