//! Converts a completion's chunks to claw's events. Output that claw's grammar did not constrain is buffered until it
//! has been validated.

use std::time::Instant;

use serde_json::Value;

use super::json_repair::mended;
use super::refusal::count;
use super::signatures::Signatures;
use super::table::TABLE;
use super::think_tags::{ThinkTags, split_unopened};
use claw_chat::{Event, FinishReason, Request, ToolCall, Usage};
use claw_chat_format::{Fault, check_answer, check_call};

/// Assembles one reply from its chunks.
pub struct Reading<'a> {
    request: &'a Request,
    is_trusted: bool,
    /// Text that is buffered until the reply ends.
    text: String,
    /// The tool calls so far, each with the index that the server gave it.
    calls: Vec<(Value, ToolCall)>,
    think_tags: ThinkTags,
    signatures: Signatures,
    has_reasoned: bool,
    is_cut: bool,
    usage: Usage,
    started: Instant,
    first_token: Option<Instant>,
}

impl<'a> Reading<'a> {
    pub fn new(request: &'a Request, is_trusted: bool) -> Self {
        Self {
            request,
            is_trusted,
            text: String::new(),
            calls: Vec::new(),
            think_tags: ThinkTags::default(),
            signatures: Signatures::default(),
            has_reasoned: false,
            is_cut: false,
            usage: Usage::default(),
            started: Instant::now(),
            first_token: None,
        }
    }

    pub fn add(&mut self, chunk: &Value) -> Vec<Event> {
        let count = |pointer: &str| count(chunk.pointer(pointer)?);
        if let Some(prompt_tokens) = count("/usage/prompt_tokens") {
            self.usage = Usage {
                prompt_tokens,
                cached_tokens: count("/usage/prompt_tokens_details/cached_tokens").unwrap_or(0),
                reply_tokens: count("/usage/completion_tokens").unwrap_or(0),
                reasoning_tokens: count("/usage/completion_tokens_details/reasoning_tokens").unwrap_or(0),
                ..Usage::default()
            };
        }
        let choice = &chunk["choices"][0];
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        self.is_cut |= TABLE.cut_reasons.iter().any(|reason| choice["finish_reason"] == *reason);
        self.signatures.add_to_reply(delta);

        let mut events = Vec::new();
        for event in texts(delta) {
            match event {
                Event::Text(text) if !self.is_trusted => {
                    let parts = self.think_tags.add(&text);
                    events.extend(parts.into_iter().filter_map(|part| self.pass_or_hold(part)));
                }
                event => events.extend(self.pass_or_hold(event)),
            }
        }
        events.extend(delta["tool_calls"].as_array().into_iter().flatten().flat_map(|piece| self.add_to_call(piece)));
        if !(events.is_empty() && self.text.is_empty() && self.calls.is_empty()) {
            self.first_token.get_or_insert_with(Instant::now);
        }
        let progress = count("/prompt_progress/processed").zip(count("/prompt_progress/total"));
        events.extend(progress.map(|(done, total)| Event::PrefillProgress { done, total }));
        events
    }

    /// Returns the name of the first tool call, which is empty if there is none.
    pub fn first_call(&self) -> &str {
        self.calls.first().map_or("", |(_, call)| &call.name)
    }

    pub fn take_signatures(&mut self) -> Signatures {
        std::mem::take(&mut self.signatures)
    }

    /// Returns a text or reasoning event, unless it has to be buffered.
    fn pass_or_hold(&mut self, event: Event) -> Option<Event> {
        self.has_reasoned |= matches!(event, Event::Reasoning(_));
        match event {
            Event::Text(text) if self.holds_text() => {
                self.text += &text;
                None
            }
            event => Some(event),
        }
    }

    /// True if text must be buffered: it has a schema to satisfy, or it may be only a preamble to tool calls.
    fn holds_text(&self) -> bool {
        !self.is_trusted && (self.request.schema.is_some() || !self.request.tools.is_empty())
    }

    fn add_to_call(&mut self, piece: &Value) -> Vec<Event> {
        let function = &piece["function"];
        let [id, name] = [&piece["id"], &function["name"]].map(|text| text.as_str().unwrap_or_default().to_owned());
        let arguments = match &function["arguments"] {
            Value::Null => String::new(),
            arguments => arguments.as_str().map_or_else(|| arguments.to_string(), String::from),
        };
        // Some servers send no index, or the same index for every call, so a new id and name also start a call. So does
        // a new name with new arguments after a complete call, since some send no id either.
        let is_complete = |call: &ToolCall| serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments).is_ok();
        let goes_on = |(index, call): &(Value, ToolCall)| {
            let is_new = !name.is_empty()
                && if id.is_empty() { arguments.starts_with('{') && is_complete(call) } else { id != call.id };
            (piece["index"].is_null() || *index == piece["index"]) && !is_new
        };
        let number = self.calls.iter().rposition(goes_on).unwrap_or(self.calls.len());
        self.signatures.add_to_call(number, piece);
        let mut events = Vec::new();
        match self.calls.get_mut(number) {
            Some((_, call)) => {
                call.arguments += &arguments;
                if call.name.is_empty() {
                    call.name = name;
                }
            }
            None => {
                events.extend((!self.calls.is_empty()).then_some(Event::CallEnd));
                events.push(Event::CallStart { id: id.clone(), name: name.clone() });
                self.calls.push((piece["index"].clone(), ToolCall { id, name, arguments: arguments.clone() }));
            }
        }
        events.push(Event::CallArguments(arguments));
        if self.is_trusted { events } else { Vec::new() }
    }

    /// Returns the final events. A reply that has tool calls and was not truncated finishes with `ToolCalls`, whatever
    /// finish reason the server gave.
    pub fn finish(mut self) -> Result<Vec<Event>, Fault> {
        let reason = match self.calls.is_empty() {
            _ if self.is_cut => FinishReason::Length,
            true => FinishReason::Stop,
            false => FinishReason::ToolCalls,
        };
        let mut events = Vec::from_iter(self.think_tags.finish().and_then(|rest| self.pass_or_hold(rest)));
        match self.is_trusted {
            true => events.extend((reason == FinishReason::ToolCalls).then_some(Event::CallEnd)),
            false => events.extend(self.release(reason)?),
        }
        let first_token = self.first_token.unwrap_or_else(Instant::now);
        self.usage.prompt_seconds = (first_token - self.started).as_secs_f64();
        self.usage.reply_seconds = first_token.elapsed().as_secs_f64();
        events.push(Event::Finish { reason, usage: self.usage });
        Ok(events)
    }

    fn release(&mut self, reason: FinishReason) -> Result<Vec<Event>, Fault> {
        let (mut text, mut calls) = (std::mem::take(&mut self.text), std::mem::take(&mut self.calls));
        let mut events = Vec::new();
        if let Some((reasoning, answer)) = split_unopened(&text).filter(|_| !self.has_reasoned) {
            events.push(Event::Reasoning(reasoning.to_owned()));
            text = answer.to_owned();
        }
        if let (FinishReason::Stop, Some(schema)) = (reason, &self.request.schema)
            && let Err(reason) = check_answer(&text, schema)
        {
            let better = mended(&text, schema).filter(|text| check_answer(text, schema).is_ok());
            text = better.ok_or(Fault::Answer { text, reason })?;
        }
        let text =
            (!text.is_empty()).then_some(if calls.is_empty() { Event::Text(text) } else { Event::Reasoning(text) });
        calls.truncate(match reason {
            FinishReason::ToolCalls if self.request.single_call => 1,
            FinishReason::ToolCalls => usize::MAX,
            _ => 0,
        });
        events.extend(text);
        let mut faults = Vec::new();
        for (_, mut call) in calls {
            if call.arguments.trim().is_empty() {
                call.arguments = "{}".into();
            }
            match check_call(&call, &self.request.tools).or_else(|reason| self.mend(&mut call).ok_or(reason)) {
                Ok(()) => {
                    let ToolCall { id, name, arguments } = call;
                    events.extend([Event::CallStart { id, name }, Event::CallArguments(arguments), Event::CallEnd]);
                }
                Err(reason) => faults.push((call, reason)),
            }
        }
        if faults.is_empty() { Ok(events) } else { Err(Fault::Calls(faults)) }
    }

    /// Repairs the call's arguments, but only if that makes the call valid. Returns `None` otherwise.
    fn mend(&self, call: &mut ToolCall) -> Option<()> {
        let tool = self.request.tools.iter().find(|tool| tool.name == call.name)?;
        let better = ToolCall { arguments: mended(&call.arguments, &tool.parameters)?, ..call.clone() };
        check_call(&better, &self.request.tools).ok().map(|()| *call = better)
    }
}

/// Returns the reasoning and the text of a delta. Mistral sends both as a list of parts in `content`.
fn texts(delta: &Value) -> Vec<Event> {
    let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(String::from);
    let mut events =
        Vec::from_iter(text(&delta["reasoning_content"]).or(text(&delta["reasoning"])).map(Event::Reasoning));
    events.extend(text(&delta["content"]).map(Event::Text));
    for part in delta["content"].as_array().into_iter().flatten() {
        let thoughts = part["thinking"].as_array().into_iter().flatten();
        events.extend(thoughts.filter_map(|thought| text(&thought["text"])).map(Event::Reasoning));
        events.extend(text(&part["text"]).map(Event::Text));
    }
    events
}
