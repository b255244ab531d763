//! Collects one reply from the model, and streams the answer to the frontend as it is generated.

use futures_util::StreamExt;

use super::event::progress;
use super::prompt::{CHAT, FINISH};
use super::record::Call;
use super::request::RequestBuilder;
use super::run::Run;
use super::{Event, Frontend};
use claw_chat::{Error, Events, FinishReason, Request, Usage};

/// Text above this length is unlikely to be a bare claim of success or a preamble to a tool call, so it is streamed.
const LONG_BYTES: usize = 400;

/// When to stream an answer to the frontend.
#[derive(Clone, Copy)]
pub enum Streaming {
    AtOnce,
    IfLong,
    Never,
}

/// The parts of a model's reply that the agent uses.
#[derive(Default)]
pub struct ModelReply {
    pub reasoning: String,
    /// The reply's text, or the argument of `finish`.
    pub answer: String,
    /// The complete tool calls, other than `finish` and `chat`.
    pub calls: Vec<Call>,
    /// True if the model called `chat`, to answer without tools.
    pub wants_chat: bool,
    /// True if the request constrained the reply to the answer's JSON Schema.
    pub fits_schema: bool,
    pub is_cut: bool,
    pub is_shown: bool,
    pub usage: Usage,
}

/// Requests one reply. If the context window is too full for it, compacts the conversation and asks again.
pub async fn request_reply(
    run: &mut Run<'_>,
    streaming: Streaming,
    frontend: &mut impl Frontend,
    request: impl Fn(RequestBuilder) -> Request,
) -> Result<ModelReply, Error> {
    let uncut = run.session.conversation.cuts;
    // A streamed answer that hits the end of the context window cannot be taken back, so compaction comes first.
    let reserve = run.setup.options.max_tokens.min(run.setup.window / 6);
    if run.session.used_tokens > run.setup.window - reserve && run.session.conversation.has_earlier_goals() {
        run.session.compact(frontend);
    }
    loop {
        let request = request(run.requests());
        let fits_schema = request.schema.is_some();
        let fragments = &mut run.session.goal_mut().fragments;
        let reply = listen(run.model.chat(request), streaming, fragments.push_mut(String::new()), frontend).await;
        fragments.pop_if(|fragment| reply.is_ok() || fragment.is_empty());
        let reply = reply.map(|reply| ModelReply { fits_schema, ..reply });
        let is_full = match &reply {
            Ok(ModelReply { is_cut, is_shown, usage, .. }) => {
                run.session.used_tokens = usage.prompt_tokens + usage.reply_tokens;
                *is_cut && !is_shown && run.session.used_tokens >= run.setup.window
            }
            Err(error) => matches!(error, Error::WindowExceeded { .. }),
        };
        if !is_full {
            return reply;
        }
        if !run.session.compact(frontend) {
            // The latest message alone is too large. Compaction is undone, since the next goal may need what it
            // removed.
            run.session.conversation.cuts = uncut;
            run.session.goal_mut().is_left_out = reply.is_err() && run.session.goal_mut().steps.is_empty();
            return reply;
        }
    }
}

/// Collects a stream of events into a reply. The answer so far is also appended to `fragment`, which survives an error
/// or a cancellation.
pub async fn listen(
    mut events: Events,
    streaming: Streaming,
    fragment: &mut String,
    frontend: &mut impl Frontend,
) -> Result<ModelReply, Error> {
    let mut reply = ModelReply::default();
    let mut name = String::new();
    let mut arguments = String::new();
    let mut first_string = FirstString::default();
    while let Some(event) = events.next().await.transpose()? {
        progress(frontend)(&event);
        let mut answer = String::new();
        match event {
            claw_chat::Event::Reasoning(text) => {
                reply.reasoning.push_str(&text);
                frontend.show(Event::Reasoning { text });
            }
            claw_chat::Event::Text(text) => answer = text,
            claw_chat::Event::CallStart { name: started, .. } => {
                name = started;
                arguments.clear();
                if name != FINISH && name != CHAT {
                    frontend.show(Event::Drafting { name: name.clone() });
                }
            }
            claw_chat::Event::CallArguments(json) if name == FINISH => answer = first_string.push(&json),
            claw_chat::Event::CallArguments(json) => arguments.push_str(&json),
            claw_chat::Event::CallEnd if name == FINISH || name == CHAT => reply.wants_chat = name == CHAT,
            claw_chat::Event::CallEnd => {
                reply
                    .calls
                    .push(Call { name: name.clone(), arguments: serde_json::from_str(&arguments).unwrap_or_default() });
            }
            claw_chat::Event::Finish { reason, usage } => {
                reply.is_cut = reason == FinishReason::Length;
                reply.usage = usage;
            }
            _ => {}
        }
        reply.answer.push_str(&answer);
        fragment.push_str(&answer);
        let is_due = match streaming {
            Streaming::AtOnce => true,
            Streaming::IfLong => reply.answer.len() > LONG_BYTES,
            Streaming::Never => false,
        };
        if is_due && !answer.is_empty() {
            let is_first = !std::mem::replace(&mut reply.is_shown, true);
            frontend.show(Event::Answer { text: if is_first { reply.answer.clone() } else { answer } });
        }
    }
    // Text that comes with a tool call is not an answer, so it is shown as reasoning.
    if !reply.calls.is_empty() && !reply.is_shown && !reply.answer.trim().is_empty() {
        frontend.show(Event::Reasoning { text: std::mem::take(&mut reply.answer) });
    }
    Ok(reply)
}

/// An incremental decoder for the first value of a streamed JSON object. The value has to be a string.
#[derive(Default)]
enum FirstString {
    #[default]
    InKey,
    BeforeValue,
    /// Inside the value. Holds the start of an escape sequence that is not complete yet.
    InValue(String),
    Over,
}

impl FirstString {
    fn push(&mut self, json: &str) -> String {
        let mut text = String::new();
        for character in json.chars() {
            match (&mut *self, character) {
                (Self::InKey, ':') => *self = Self::BeforeValue,
                (Self::BeforeValue, '"') => *self = Self::InValue(String::new()),
                (Self::InValue(escape), '"') if escape.is_empty() => *self = Self::Over,
                (Self::InValue(escape), _) => {
                    escape.push(character);
                    if let Ok(decoded) = serde_json::from_str::<String>(&format!("\"{escape}\"")) {
                        text.push_str(&decoded);
                        escape.clear();
                    }
                }
                _ => {}
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_decoded_wherever_its_json_is_split() {
        let json = r#"{ "answer" : "a: \"b\"\\\n\u00e9\ud83d\ude42 ж" }"#;
        for (split, _) in json.char_indices() {
            let mut string = FirstString::default();
            assert_eq!(string.push(&json[..split]) + &string.push(&json[split..]), "a: \"b\"\\\né🙂 ж");
        }
    }
}
