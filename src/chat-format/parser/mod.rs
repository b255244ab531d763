//! Parses a model's output into events, and emits only the tool calls and answers that satisfy their schemas.

mod fault;
mod loose;
mod sections;
mod stream;

use std::rc::Rc;
use std::sync::Arc;

pub use sections::calls_in;
use sections::{End, Signals};
use stream::Parser;
pub use stream::Stream;

use super::schema::trial;
use super::shape::{Checked, Shape};
pub use loose::without_fence;

use claw_chat::{Event, FinishReason, ToolCall};
pub use fault::Fault;

/// Streaming parser for one reply: its reasoning, text and tool calls.
pub struct ReplyParser {
    shape: Arc<Shape>,
    parser: Parser<End>,
    signals: Rc<Signals>,
    text: String,
    /// The tool call being parsed, and whether it is streamed as it arrives instead of buffered.
    call: Option<(ToolCall, bool)>,
    good_calls: usize,
    fault: Option<Fault>,
    has_reasoned: bool,
    is_abandoned: Box<dyn Fn() -> bool>,
}

impl ReplyParser {
    pub(super) fn new(shape: Arc<Shape>) -> Self {
        let signals = Rc::new(Signals::default());
        signals.reasoning.set(shape.reasoning.as_ref().is_some_and(|reasoning| reasoning.is_open));
        let shared = Rc::clone(&signals);
        let parser = Parser::new(Arc::clone(&shape), async move |stream| sections::read(stream, &shared).await);
        Self {
            shape,
            parser,
            signals,
            text: String::new(),
            call: None,
            good_calls: 0,
            fault: None,
            has_reasoned: false,
            is_abandoned: Box::new(|| false),
        }
    }

    pub(super) fn until(self, is_abandoned: impl Fn() -> bool + 'static) -> Self {
        Self { is_abandoned: Box::new(is_abandoned), ..self }
    }

    pub fn push(&mut self, text: &str) -> Vec<Event> {
        let events = self.parser.push(text);
        self.check(events)
    }

    pub fn is_reasoning(&self) -> bool {
        self.signals.reasoning.get()
    }

    /// Whether further text would be ignored, as it is after a stop string or the only call.
    pub fn is_done(&self) -> bool {
        self.parser.outcome().is_some() || self.has_its_one_call()
    }

    fn has_its_one_call(&self) -> bool {
        self.shape.single_call && self.good_calls > 0
    }

    /// Ends the reply, and returns the remaining events with the finish reason or the fault. `cut` is true if the token
    /// limit was reached before the model finished.
    pub fn finish(&mut self, cut: bool) -> (Vec<Event>, Result<FinishReason, Fault>) {
        self.signals.cut.set(cut);
        let events = self.parser.end();
        let mut events = self.check(events);
        let end = self.parser.outcome().copied();
        let cut = cut && end != Some(End::AtStop);
        let verdict = match self.fault.take() {
            Some(fault) => Err(fault),
            None if self.has_its_one_call() => Ok(FinishReason::ToolCalls),
            None if cut => Ok(FinishReason::Length),
            None => self.judge(end),
        };
        if verdict.is_ok() && self.holds_text() && !self.text.is_empty() {
            events.push(Event::Text(std::mem::take(&mut self.text)));
        }
        (events, verdict)
    }

    fn judge(&self, end: Option<End>) -> Result<FinishReason, Fault> {
        let is_silent = self.text.trim().is_empty() && end != Some(End::AtStop);
        match (end, &self.shape.answer) {
            (Some(End::Broken), _) if self.call.is_none() && is_silent && self.has_reasoned && self.good_calls == 0 => {
                Err(Fault::Silent)
            }
            (Some(End::Broken), _) => Err(Fault::Beyond("the model wrote a call that cannot be read".to_owned())),
            _ if self.good_calls > 0 => Ok(FinishReason::ToolCalls),
            (Some(End::Declined), _) if is_silent => Err(Fault::Declined),
            _ if is_silent && self.has_reasoned => Err(Fault::Silent),
            (Some(End::Whole), Some(answer)) => match self.validate(answer, &self.text)? {
                Ok(()) => Ok(FinishReason::Stop),
                Err(reason) if answer.exact => Err(Fault::Beyond(format!("the answer breaks its schema: {reason}"))),
                Err(reason) => Err(Fault::Answer { text: self.text.clone(), reason }),
            },
            _ => Ok(FinishReason::Stop),
        }
    }

    /// Checks `json` against its schema. The outer error says that this takes too long, so that no retry would help.
    fn validate(&self, checked: &Checked, json: &str) -> Result<Result<(), String>, Fault> {
        trial::check(&checked.schema, json, &self.is_abandoned).map_err(|error| Fault::Beyond(error.to_string()))
    }

    /// Passes on the events that the grammar guarantees to be valid, and buffers the rest until they are validated.
    fn check(&mut self, events: Vec<Event>) -> Vec<Event> {
        // A call that arrives in one piece may have bypassed the grammar, and buffering it adds no delay.
        let mut whole_calls = events.iter().filter(|event| **event == Event::CallEnd).count();
        let mut passed = Vec::new();
        for event in events {
            let pass = match &event {
                Event::Text(text) => {
                    self.text.push_str(text);
                    !self.holds_text()
                }
                Event::CallStart { id, name } => {
                    let streams = whole_calls == 0 && self.shape.tool(name).is_some_and(|tool| tool.exact);
                    self.call =
                        Some((ToolCall { id: id.clone(), name: name.clone(), arguments: String::new() }, streams));
                    streams
                }
                Event::CallArguments(json) => self.call.as_mut().is_some_and(|(call, streams)| {
                    call.arguments.push_str(json);
                    *streams
                }),
                Event::CallEnd => {
                    whole_calls -= 1;
                    passed.extend(self.close_call());
                    false
                }
                other => {
                    self.has_reasoned |= matches!(other, Event::Reasoning(_));
                    true
                }
            };
            passed.extend(pass.then_some(event));
        }
        passed
    }

    fn close_call(&mut self) -> Vec<Event> {
        let Some((call, streamed)) = self.call.take() else { return Vec::new() };
        if self.has_its_one_call() {
            return Vec::new();
        }
        let reason = match self.shape.tool(&call.name).map(|tool| self.validate(tool, &call.arguments)) {
            None | Some(Ok(Ok(()))) => {
                self.good_calls += 1;
                let held = [Event::CallStart { id: call.id, name: call.name }, Event::CallArguments(call.arguments)];
                return held.into_iter().filter(|_| !streamed).chain([Event::CallEnd]).collect();
            }
            Some(Ok(Err(reason))) => reason,
            Some(Err(fault)) => {
                self.fault = Some(fault);
                return Vec::new();
            }
        };
        match &mut self.fault {
            _ if streamed => {
                self.fault = Some(Fault::Beyond(format!("the call of {} is invalid: {reason}", call.name)))
            }
            Some(Fault::Calls(calls)) => calls.push((call, reason)),
            Some(_) => {}
            None => self.fault = Some(Fault::Calls(vec![(call, reason)])),
        }
        Vec::new()
    }

    fn holds_text(&self) -> bool {
        self.shape.answer.as_ref().is_some_and(|answer| !answer.exact)
    }
}
