//! A model that says what it is told to, and remembers what it was asked.

use std::collections::VecDeque;
use std::sync::Mutex;

use futures_util::StreamExt;
use serde_json::Value;

use crate::chat::{Error, Event, Events, FinishReason, Model, Request, Usage};

pub type Script = Vec<Result<Event, Error>>;

pub struct Scripted {
    replies: Mutex<VecDeque<Script>>,
    requests: Mutex<Vec<Request>>,
}

impl Scripted {
    pub fn new(replies: impl IntoIterator<Item = Script>) -> Self {
        Self { replies: Mutex::new(replies.into_iter().collect()), requests: Mutex::default() }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

impl Model for Scripted {
    fn chat(&self, request: Request) -> Events {
        self.requests.lock().unwrap().push(request);
        futures_util::stream::iter(self.replies.lock().unwrap().pop_front().expect("the script has ended")).boxed()
    }

    fn window(&self) -> usize {
        8192
    }
}

pub fn finish(reason: FinishReason) -> Result<Event, Error> {
    Ok(Event::Finish { reason, usage: Usage::default() })
}

pub fn says(text: &str) -> Script {
    vec![Ok(Event::Text(text.into())), finish(FinishReason::Stop)]
}

/// A call, with its arguments a character at a time.
pub fn calls(name: &str, arguments: Value) -> Script {
    let mut script = vec![Ok(Event::CallStart { id: "1".into(), name: name.into() })];
    script.extend(arguments.to_string().chars().map(|character| Ok(Event::CallArguments(character.into()))));
    script.extend([Ok(Event::CallEnd), finish(FinishReason::ToolCalls)]);
    script
}
