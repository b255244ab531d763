//! Converts a completion's chunks to claw's events. Output that claw's grammar did not constrain is buffered until it
//! has been validated.

use std::time::Instant;

use serde_json::Value;

use super::json_repair::mended;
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
    is_cut: bool,
    usage: Usage,
    started: Instant,
    first_token: Option<Instant>,
}

impl<'a> Reading<'a> {
    pub fn new(request: &'a Request, is_trusted: bool) -> Self {
        let (text, calls, usage) = Default::default();
        Self { request, is_trusted, text, calls, is_cut: false, usage, started: Instant::now(), first_token: None }
    }

    pub fn add(&mut self, chunk: &Value) -> Vec<Event> {
        let count = |pointer: &str| Some(chunk.pointer(pointer)?.as_u64()?.min(u32::MAX.into()) as usize);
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
        let text = |key: &str| delta[key].as_str().filter(|text| !text.is_empty()).map(String::from);
        self.is_cut |= choice["finish_reason"] == "length";

        let mut events = Vec::from_iter(text("reasoning_content").or(text("reasoning")).map(Event::Reasoning));
        match text("content") {
            Some(text) if self.holds_text() => self.text += &text,
            text => events.extend(text.map(Event::Text)),
        }
        events.extend(delta["tool_calls"].as_array().into_iter().flatten().flat_map(|piece| self.add_to_call(piece)));
        if !(events.is_empty() && self.text.is_empty() && self.calls.is_empty()) {
            self.first_token.get_or_insert_with(Instant::now);
        }
        let progress = count("/prompt_progress/processed").zip(count("/prompt_progress/total"));
        events.extend(progress.map(|(done, total)| Event::PrefillProgress { done, total }));
        events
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
        // Some servers send no index, or the same index for every call, so a new id and name also start a call.
        let goes_on = |(index, call): &(Value, ToolCall)| {
            (piece["index"].is_null() || *index == piece["index"])
                && (id.is_empty() || name.is_empty() || id == call.id)
        };
        let mut events = Vec::new();
        match self.calls.iter_mut().rfind(|call| goes_on(call)) {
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
        let mut events = match self.is_trusted {
            true => Vec::from_iter((reason == FinishReason::ToolCalls).then_some(Event::CallEnd)),
            false => self.release(reason)?,
        };
        let first_token = self.first_token.unwrap_or_else(Instant::now);
        self.usage.prompt_seconds = (first_token - self.started).as_secs_f64();
        self.usage.reply_seconds = first_token.elapsed().as_secs_f64();
        events.push(Event::Finish { reason, usage: self.usage });
        Ok(events)
    }

    fn release(&mut self, reason: FinishReason) -> Result<Vec<Event>, Fault> {
        let (mut text, mut calls) = (std::mem::take(&mut self.text), std::mem::take(&mut self.calls));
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
        let (mut events, mut faults) = (Vec::from_iter(text), Vec::new());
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
