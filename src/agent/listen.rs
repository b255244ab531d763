//! Collects one reply of the model, and passes the answer on while it is written.

use futures_util::StreamExt;

use super::prompt::{CHAT, FINISH};
use super::record::Call;
use super::{Agent, Event, Frontend};
use claw_chat::{Error, Events, FinishReason, Model, Request, Usage};

/// A text that is longer is no mere claim or word before a call, and is worth watching as it is written.
const LONG_BYTES: usize = 400;

/// When an answer is shown.
#[derive(Clone, Copy)]
pub enum Showing {
    AtOnce,
    IfLong,
    Never,
}

/// A reply, as the agent cares about it.
#[derive(Default)]
pub struct ModelReply {
    pub reasoning: String,
    /// The reply's text, or the argument of `finish`.
    pub answer: String,
    /// Its whole calls of the registry's tools.
    pub calls: Vec<Call>,
    /// It called `chat`.
    pub wants_talk: bool,
    /// The request held it to the schema of the answer.
    pub fits_schema: bool,
    pub is_cut: bool,
    pub is_shown: bool,
    pub usage: Usage,
}

impl Agent {
    /// One reply. Where the window is too full for it, the conversation is compacted and the model asked again.
    pub(super) async fn request_reply(
        &mut self,
        model: &dyn Model,
        showing: Showing,
        frontend: &mut impl Frontend,
        request: impl Fn(&Self) -> Request,
    ) -> Result<ModelReply, Error> {
        let uncut = self.conversation.cuts;
        // An answer that runs into the window's end cannot be taken back, so room is made ahead of it.
        let reserve = self.options.max_tokens.min(self.window / 6);
        if self.used > self.window - reserve && self.conversation.has_earlier_goals() {
            self.compact(frontend);
        }
        loop {
            let request = request(self);
            let fits_schema = request.schema.is_some();
            let fragments = &mut self.goal().fragments;
            let reply = listen(model.chat(request), showing, fragments.push_mut(String::new()), frontend).await;
            fragments.pop_if(|fragment| reply.is_ok() || fragment.is_empty());
            let reply = reply.map(|reply| ModelReply { fits_schema, ..reply });
            let is_full = match &reply {
                Ok(ModelReply { is_cut, is_shown, usage, .. }) => {
                    self.used = usage.prompt_tokens + usage.reply_tokens;
                    *is_cut && !is_shown && self.used >= self.window
                }
                Err(error) => matches!(error, Error::WindowExceeded { .. }),
            };
            if !is_full {
                return reply;
            }
            if !self.compact(frontend) {
                // The fault is the latest message's alone, and the next goal may need what was left out.
                self.conversation.cuts = uncut;
                self.goal().is_left_out = reply.is_err() && self.goal().steps.is_empty();
                return reply;
            }
        }
    }

    fn compact(&mut self, frontend: &mut impl Frontend) -> bool {
        let Some(cut) = self.conversation.compact() else { return false };
        self.known_files = Default::default();
        frontend.show(Event::Note { text: format!("The window is full, so {cut}.") });
        true
    }
}

/// Shows how far a prompt is read and what its reply cost, and nothing of the reply.
pub fn progress(frontend: &mut impl Frontend) -> impl FnMut(&claw_chat::Event) {
    |event| match *event {
        claw_chat::Event::PrefillProgress { done, total } => frontend.show(Event::PrefillProgress { done, total }),
        claw_chat::Event::Finish { usage, .. } => frontend.show(Event::Usage(usage)),
        _ => {}
    }
}

/// The answer so far is also in `fragment`, which outlasts an error or a stop.
pub async fn listen(
    mut events: Events,
    showing: Showing,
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
            claw_chat::Event::CallEnd if name == FINISH || name == CHAT => reply.wants_talk = name == CHAT,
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
        let is_due = match showing {
            Showing::AtOnce => true,
            Showing::IfLong => reply.answer.len() > LONG_BYTES,
            Showing::Never => false,
        };
        if is_due && !answer.is_empty() {
            let is_first = !std::mem::replace(&mut reply.is_shown, true);
            frontend.show(Event::Answer { text: if is_first { reply.answer.clone() } else { answer } });
        }
    }
    // Words on the way to a call are no answer.
    if !reply.calls.is_empty() && !reply.is_shown && !reply.answer.trim().is_empty() {
        frontend.show(Event::Reasoning { text: std::mem::take(&mut reply.answer) });
    }
    Ok(reply)
}

/// Decodes the first value of a JSON object, a string, as it arrives.
#[derive(Default)]
enum FirstString {
    #[default]
    InKey,
    BeforeValue,
    /// With the start of an escape.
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
