//! A mock model that plays back scripted replies and records the requests that it gets.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use futures_util::StreamExt;
use serde_json::Value;

use claw_chat::{Error, Event, Events, FinishReason, Model, Request, Usage};

/// The events of one scripted reply.
pub type Script = Vec<Result<Event, Error>>;

/// A model that returns one scripted reply for each request. Questions from `choices.toml` use up no reply, and by
/// default get their first allowed answer.
pub struct Scripted {
    choices: HashMap<&'static str, &'static str>,
    replies: Mutex<VecDeque<Script>>,
    requests: Mutex<Vec<Request>>,
    sees: bool,
}

impl Scripted {
    pub fn new(replies: impl IntoIterator<Item = Script>) -> Self {
        let replies = Mutex::new(replies.into_iter().collect());
        Self { choices: HashMap::new(), replies, requests: Mutex::default(), sees: false }
    }

    /// Makes the model one that takes images.
    pub fn seeing(self) -> Self {
        Self { sees: true, ..self }
    }

    /// Makes the model answer this question of `choices.toml` with `word`.
    pub fn choosing(mut self, question: &'static str, word: &'static str) -> Self {
        self.choices.insert(question, word);
        self
    }

    fn choice(&self, schema: &Value) -> Option<Script> {
        let question = schema["title"].as_str()?;
        let mut chosen = self.choices.get(question).map(|&word| Value::from(word));
        let fields = schema["properties"].as_object()?.iter();
        let fields = fields.map(|(key, field)| (key.clone(), chosen.take().unwrap_or(field["enum"][0].clone())));
        Some(says(&Value::from_iter(fields).to_string()))
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

impl Model for Scripted {
    fn sees_images(&self) -> bool {
        self.sees
    }

    fn chat(&self, request: Request) -> Events {
        if let Some(choice) = request.schema.as_ref().and_then(|schema| self.choice(schema)) {
            return futures_util::stream::iter(choice).boxed();
        }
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

/// Returns a reply with one tool call, whose arguments are streamed one character at a time.
pub fn calls(name: &str, arguments: Value) -> Script {
    let mut script = vec![Ok(Event::CallStart { id: "1".into(), name: name.into() })];
    script.extend(arguments.to_string().chars().map(|character| Ok(Event::CallArguments(character.into()))));
    script.extend([Ok(Event::CallEnd), finish(FinishReason::ToolCalls)]);
    script
}
