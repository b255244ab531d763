//! What can be wrong with a reply, and the request that has the model try again.

use claw_chat::{Error, Message, Reply, Request, ToolCall, ToolChoice};

/// Maximum attempts per reply. A model that is told of its mistake and makes it twice more will not fix it.
const MAX_ATTEMPTS: usize = 3;

/// Why a reply cannot be returned as it is.
#[derive(Debug, Clone, PartialEq)]
pub enum Fault {
    /// These tool calls were invalid and were not emitted. Each is paired with the reason.
    Calls(Vec<(ToolCall, String)>),
    /// The text was not emitted, because it does not satisfy the request's schema.
    Answer { text: String, reason: String },
    /// The model said that no tool fits, and nothing else.
    Declined,
    /// The model produced reasoning but no answer.
    Silent,
    /// The reply cannot be retried, because output that was already emitted turned out to be invalid.
    Beyond(String),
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
                    content: format!("Not run, because the arguments are invalid: {reason}").into(),
                }));
                problem
            }
            Fault::Answer { text, reason } => {
                request.messages.push(Message::Assistant(Reply { text, ..Reply::default() }));
                request.messages.push(Message::user(format!("That is invalid: {reason}")));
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
