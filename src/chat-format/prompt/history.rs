//! Normalises any message history into the order that the strictest templates require, without losing any text.
//!
//! The result has at most one system message, at its start. After it the user speaks first, no role speaks twice in a
//! row, and each tool call is followed by its result.

use serde_json::{Map, Value, json};

use super::images::Placeholders;
use super::python;
use crate::family::Quirk;
use claw_chat::{Message, Reply};

const NO_RESULT: &str = "(not run)";

pub struct History {
    pub system: String,
    pub turns: Vec<HistoryTurn>,
}

/// One turn of the normalised history. An assistant turn includes its tool calls and their results.
pub enum HistoryTurn {
    User(String),
    Assistant { reasoning: String, text: String, calls: Vec<Exchange> },
}

/// A tool call and its result.
pub struct Exchange {
    id: String,
    pub name: String,
    pub arguments: Map<String, Value>,
    pub result: Option<String>,
}

impl History {
    pub fn new(messages: &[Message], images: &mut Placeholders) -> Self {
        let mut history = Self { system: String::new(), turns: Vec::new() };
        for message in messages {
            match message {
                Message::System(text) if history.turns.is_empty() => append(&mut history.system, text),
                // A later system message stays in place as user text, so that the prefix before it stays cached.
                Message::System(text) => history.push_user(text),
                Message::User(content) => history.push_user(&images.text_of(content)),
                Message::Assistant(reply) => history.push_assistant(reply),
                Message::Tool { call_id, content } => history.push_result(call_id, &images.text_of(content)),
            }
        }
        if !matches!(history.turns.first(), Some(HistoryTurn::User(_))) {
            history.turns.insert(0, HistoryTurn::User(String::new()));
        }
        history
    }

    pub fn push_user(&mut self, text: &str) {
        match self.turns.last_mut() {
            Some(HistoryTurn::User(earlier)) => append(earlier, text),
            _ => self.turns.push(HistoryTurn::User(text.to_owned())),
        }
    }

    pub fn push_assistant(&mut self, reply: &Reply) {
        if !matches!(self.turns.last(), Some(HistoryTurn::Assistant { calls, .. }) if calls.is_empty()) {
            self.turns.push(HistoryTurn::Assistant {
                reasoning: String::new(),
                text: String::new(),
                calls: Vec::new(),
            });
        }
        if let Some(HistoryTurn::Assistant { reasoning, text, calls }) = self.turns.last_mut() {
            append(reasoning, &reply.reasoning);
            append(text, &reply.text);
            calls.extend(reply.calls.iter().map(|call| Exchange {
                id: call.id.clone(),
                name: call.name.clone(),
                // Templates need an object, so use an empty one for a truncated call, which never ran.
                arguments: serde_json::from_str(&call.arguments).unwrap_or_default(),
                result: None,
            }));
        }
    }

    fn push_result(&mut self, id: &str, content: &str) {
        // ollama's clients give the tool's name in place of an id, or nothing.
        let is_meant = |call: &Exchange| id.is_empty() || call.id == id || call.name == id;
        let waiting = self.turns.iter_mut().rev().find_map(|turn| match turn {
            HistoryTurn::Assistant { calls, .. } => {
                calls.iter_mut().find(|call| call.result.is_none() && is_meant(call))
            }
            HistoryTurn::User(_) => None,
        });
        match waiting {
            Some(call) => call.result = Some(content.to_owned()),
            None => self.push_user(&format!("Result of a tool:\n{content}")),
        }
    }

    /// Counts the assistant turns up to the last answer, which is a turn without calls. Later turns belong to the task
    /// in progress.
    pub fn finished_turns(&self) -> usize {
        let answers = self.turns.iter().filter_map(|turn| match turn {
            HistoryTurn::Assistant { calls, .. } => Some(calls.is_empty()),
            HistoryTurn::User(_) => None,
        });
        answers.zip(1..).filter_map(|(is_answer, count)| is_answer.then_some(count)).last().unwrap_or(0)
    }

    /// Replaces each argument that is an object or an array with its JSON text.
    pub fn write_nested_values_as_json(&mut self) {
        for turn in &mut self.turns {
            let HistoryTurn::Assistant { calls, .. } = turn else { continue };
            for value in calls.iter_mut().flat_map(|call| call.arguments.values_mut()) {
                if value.is_object() || value.is_array() {
                    *value = python::dumps(value).into();
                }
            }
        }
    }

    /// Prepends the system message to the first user turn, for a template that has no system role.
    pub fn move_system_into_first_turn(&mut self) {
        if let Some(HistoryTurn::User(first)) = self.turns.first_mut() {
            append(&mut self.system, first);
            *first = std::mem::take(&mut self.system);
        }
    }

    /// Builds the template's `messages` variable, with the workarounds in `quirks` applied.
    pub fn messages(&self, quirks: &[Quirk]) -> Vec<Value> {
        let mut messages = Vec::new();
        let blank = if quirks.contains(&Quirk::NoEmptyAnswers) { " " } else { "" };
        if !self.system.is_empty() {
            messages.push(json!({"role": "system", "content": self.system}));
        }
        for turn in &self.turns {
            match turn {
                HistoryTurn::User(text) => {
                    let follows_result = messages.last().is_some_and(|last| last["role"] == "tool");
                    if follows_result && quirks.contains(&Quirk::AnswerAfterResults) {
                        messages.push(assistant("", blank));
                    }
                    messages.push(json!({"role": "user", "content": text}));
                }
                HistoryTurn::Assistant { reasoning, text, calls } if calls.is_empty() => {
                    messages.push(assistant(reasoning, if text.is_empty() { blank } else { text }))
                }
                HistoryTurn::Assistant { reasoning, text, calls } => {
                    let (mut reasoning, mut text) = (reasoning.clone(), text.clone());
                    if quirks.contains(&Quirk::TextAsReasoning) {
                        append(&mut reasoning, &std::mem::take(&mut text));
                    } else if quirks.contains(&Quirk::TextBeforeCalls) && !text.is_empty() {
                        messages.push(assistant("", &std::mem::take(&mut text)));
                        if quirks.contains(&Quirk::AnswerAfterResults) {
                            messages.push(json!({"role": "user", "content": ""}));
                        }
                    }
                    let mut opening = Some(assistant(&reasoning, &text));
                    for group in calls.chunks(if quirks.contains(&Quirk::OneCallATurn) { 1 } else { calls.len() }) {
                        push_calls(&mut messages, opening.take().unwrap_or_else(|| assistant("", "")), group);
                    }
                }
            }
        }
        messages
    }
}

impl Exchange {
    pub fn call(&self, id: &str) -> Value {
        json!({"id": id, "type": "function", "function": {"name": self.name, "arguments": self.arguments}})
    }

    pub fn result(&self, id: &str) -> Value {
        let content = self.result.as_deref().unwrap_or(NO_RESULT);
        json!({"role": "tool", "tool_call_id": id, "name": self.name, "content": content})
    }
}

fn assistant(reasoning: &str, text: &str) -> Value {
    let mut message = json!({"role": "assistant", "content": text});
    if !reasoning.is_empty() {
        // Templates disagree on the key.
        message["reasoning_content"] = reasoning.into();
        message["thinking"] = reasoning.into();
    }
    message
}

fn push_calls(messages: &mut Vec<Value>, mut assistant: Value, calls: &[Exchange]) {
    // Mistral requires ids of nine letters or digits. They derive from the position, so they stay the same as the
    // history grows.
    let ids: Vec<_> = (0..calls.len()).map(|index| format!("c{:08}", messages.len() + index)).collect();
    assistant["tool_calls"] = calls.iter().zip(&ids).map(|(call, id)| call.call(id)).collect();
    messages.push(assistant);
    messages.extend(calls.iter().zip(&ids).map(|(call, id)| call.result(id)));
}

/// Appends `more` to `text` as a new paragraph.
pub fn append(text: &mut String, more: &str) {
    if !text.is_empty() && !more.is_empty() {
        text.push_str("\n\n");
    }
    text.push_str(more);
}
