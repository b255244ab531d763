//! Collects one reply of the model, and passes the answer on while it is written.

use futures_util::StreamExt;

use super::prompt::{CHAT, FINISH};
use super::record::Call;
use super::{Event, Frontend};
use crate::chat::{self, Error, Events, FinishReason, Usage};

/// An answer that is longer is no mere plan or claim, and worth watching.
const LONG_BYTES: usize = 400;

/// When an answer is shown. Once it is, no guard can set it aside.
#[derive(Clone, Copy)]
pub enum Showing {
    AtOnce,
    IfLong,
    Never,
}

/// A reply, as the agent cares about it.
#[derive(Default)]
pub struct Heard {
    pub reasoning: String,
    /// The reply's text, or the argument of `finish`.
    pub answer: String,
    /// A whole call of any other tool.
    pub call: Option<Call>,
    pub is_cut: bool,
    pub is_shown: bool,
    pub usage: Usage,
}

pub async fn listen(mut events: Events, showing: Showing, frontend: &mut impl Frontend) -> Result<Heard, Error> {
    let mut heard = Heard::default();
    let (mut name, mut arguments, mut first_string) = (String::new(), String::new(), FirstString::default());
    while let Some(event) = events.next().await {
        let mut answer = String::new();
        match event? {
            chat::Event::Accepted { .. } | chat::Event::Odds(_) | chat::Event::Stopped(_) => {}
            chat::Event::Reading { done, total } => frontend.show(Event::Reading { done, total }),
            chat::Event::Reasoning(text) => {
                heard.reasoning.push_str(&text);
                frontend.show(Event::Reasoning { text });
            }
            chat::Event::Text(text) => answer = text,
            chat::Event::CallStart { name: started, .. } => {
                (name, arguments) = (started, String::new());
                if name != FINISH && name != CHAT {
                    frontend.show(Event::Drafting { name: name.clone() });
                }
            }
            chat::Event::CallArguments(json) if name == FINISH => answer = first_string.push(&json),
            chat::Event::CallArguments(json) => arguments.push_str(&json),
            chat::Event::CallEnd if name == FINISH => {}
            chat::Event::CallEnd => {
                let arguments = serde_json::from_str(&arguments).unwrap_or_default();
                heard.call.get_or_insert(Call { name: name.clone(), arguments });
            }
            chat::Event::Finish { reason, usage } => {
                (heard.is_cut, heard.usage) = (reason == FinishReason::Length, usage);
                frontend.show(Event::Usage(usage));
            }
        }
        heard.answer.push_str(&answer);
        let is_due = match showing {
            Showing::AtOnce => true,
            Showing::IfLong => heard.answer.len() > LONG_BYTES,
            Showing::Never => false,
        };
        if is_due && !answer.is_empty() {
            let is_first = !std::mem::replace(&mut heard.is_shown, true);
            frontend.show(Event::Answer { text: if is_first { heard.answer.clone() } else { answer } });
        }
    }
    Ok(heard)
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
