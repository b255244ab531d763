//! Parses the sections of a reply in order: reasoning, prose, tool calls.

use std::cell::Cell;
use std::sync::Arc;

use super::loose;
use super::stream::{Parser, Stream};
use crate::shape::{Reasoning, Shape};
use claw_chat::Event;

/// How the text of a reply ended.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum End {
    Whole,
    AtStop,
    /// The text ended in the middle of a tool call, or had something else where a call was expected.
    Broken,
    /// The model wrote an empty list of tool calls.
    Declined,
}

/// Flags shared between the parser and its owner while a reply is parsed.
#[derive(Default)]
pub struct Signals {
    pub reasoning: Cell<bool>,
    /// True if the token limit ended the text, so that what looks complete may not be.
    pub cut: Cell<bool>,
}

/// Parses a whole reply from `stream`, emits its events, and returns how it ended.
pub async fn read(stream: &Stream, signals: &Signals) -> End {
    let shape = &stream.shape;
    if shape.verbatim {
        return read_prose(stream, String::new(), &shape.openings, signals).await;
    }
    let mut space = stream.space().await;
    if let Some(reasoning) = &shape.reasoning
        && (reasoning.is_open || stream.eat(&reasoning.open).await)
    {
        signals.reasoning.set(true);
        read_reasoning(stream, reasoning, signals).await;
        signals.reasoning.set(false);
        space = stream.space().await;
    }
    if stream.sees_any(&shape.openings).await {
        return read_calls(stream).await;
    }
    if let Some(header) = shape.wire.answer_header() {
        // The header can be missing only if the reply was cut off partway through it.
        return if stream.eat(header).await {
            read_prose(stream, String::new(), &[], signals).await
        } else {
            End::Broken
        };
    }
    // Drop leading line breaks, which only set the answer off, and a single space, which comes from the tokenizer. Keep
    // other indentation, which the model intended.
    let indent = space.rsplit('\n').next().filter(|indent| *indent != " ").unwrap_or_default();
    let (indent, openings) = if shape.answer.is_some() { ("", &[][..]) } else { (indent, &shape.openings[..]) };
    read_prose(stream, indent.to_owned(), openings, signals).await
}

async fn read_reasoning(stream: &Stream, reasoning: &Reasoning, signals: &Signals) {
    let mut thought = Trimmed::new(stream, Event::Reasoning, String::new());
    let ends = [std::slice::from_ref(&reasoning.close), &stream.shape.openings].concat();
    stream.space().await;
    stream.until(&ends, |text| thought.write(text)).await;

    // A tool call inside reasoning is only a draft if the block closes later. It is real if the turn ends with it.
    let mut rest = String::new();
    if stream.until(&[&reasoning.close], |text| rest.push_str(text)).await.is_some() {
        stream.skip(&reasoning.close);
    } else if !signals.cut.get()
        && let Some((start, calls)) = calls_at_end(&stream.shape, &rest)
    {
        thought.write(&rest[..start]);
        return calls.into_iter().for_each(|event| stream.emit(event));
    }
    thought.write(&rest);
}

async fn read_prose(stream: &Stream, indent: String, openings: &[String], signals: &Signals) -> End {
    let mut prose = Trimmed::new(stream, Event::Text, indent);
    let ends = [openings, &stream.shape.stop].concat();
    let mut held = String::new();
    let hold = !openings.is_empty() && loose::may_start(stream).await;
    let end = stream.until(&ends, |text| if hold { held.push_str(text) } else { prose.write(text) }).await;

    if end.is_none()
        && !signals.cut.get()
        && let Some(calls) = loose::parse(&stream.shape, &held)
    {
        for (name, arguments) in calls {
            stream.open_call(&name);
            stream.write_arguments(&arguments.to_string());
            stream.close_call();
        }
        return End::Whole;
    }
    if end.is_some_and(|index| index < openings.len()) {
        if !loose::without_fence(&held).is_empty() {
            prose.write(&held);
        }
        return read_calls(stream).await;
    }
    prose.write(&held);
    prose.keep_trailing_space();
    let Some(stop) = end else { return End::Whole };
    stream.emit(Event::Stopped(ends[stop].clone()));
    End::AtStop
}

async fn read_calls(stream: &Stream) -> End {
    while stream.sees_any(&stream.shape.openings).await {
        if stream.shape.wire.read(stream).await.is_none() {
            return End::Broken;
        }
        stream.space().await;
    }
    match stream.peek(1).await.is_empty() {
        true if stream.calls_opened() == 0 => End::Declined,
        true => End::Whole,
        false => End::Broken,
    }
}

/// Parses tool calls from every position in `text` where one opens. Yields the byte offset, the events, and whether the
/// calls run to the end of `text`.
pub fn calls_in<'a>(shape: &'a Arc<Shape>, text: &'a str) -> impl Iterator<Item = (usize, Vec<Event>, bool)> + 'a {
    let mut starts: Vec<_> = shape.openings.iter().flat_map(|opening| text.match_indices(opening)).collect();
    starts.sort_unstable();
    starts.into_iter().map(move |(start, _)| {
        let mut parser = Parser::new(Arc::clone(shape), read_calls);
        let events = [parser.push(&text[start..]), parser.end()].concat();
        (start, events, parser.outcome() == Some(&End::Whole))
    })
}

fn calls_at_end(shape: &Arc<Shape>, text: &str) -> Option<(usize, Vec<Event>)> {
    calls_in(shape, text).find_map(|(start, events, whole)| whole.then_some((start, events)))
}

/// Emits text, but buffers trailing white space until more text follows it.
struct Trimmed<'a> {
    stream: &'a Stream,
    event: fn(String) -> Event,
    space: String,
}

impl<'a> Trimmed<'a> {
    fn new(stream: &'a Stream, event: fn(String) -> Event, space: String) -> Self {
        Self { stream, event, space }
    }

    fn write(&mut self, text: &str) {
        let (visible, space) = text.split_at(text.trim_ascii_end().len());
        if !visible.is_empty() {
            self.stream.emit((self.event)(std::mem::take(&mut self.space) + visible));
        }
        self.space.push_str(space);
    }

    fn keep_trailing_space(self) {
        if !self.space.is_empty() {
            self.stream.emit((self.event)(self.space));
        }
    }
}
