//! Shared helpers for the tests of prompts, grammars and reply parsing. Many tests cover faults that users of local
//! models report.

mod formats;
mod fuzz;
mod history;
mod prompts;
mod replies;

use std::sync::Arc;

use serde_json::{Value, json};

use super::parser::{Fault, ReplyParser};
use super::schema::tests::texts;
use super::shape::{Reasoning, Shape, ShapeBuilder};
use super::wire::Format;
use crate::matcher::Matcher;
use claw_chat::{Event, FinishReason, Message, Request, ToolSpec};

const FORMATS: [Format; 11] = {
    use Format::*;
    [Hermes, Array, Xml, Llama, Gemma4, Mistral, Harmony, Glm, MiniCpm, Lfm, Generic]
};

fn tool(name: &str, properties: Value, required: &[&str]) -> ToolSpec {
    let parameters = json!({"type": "object", "properties": properties, "required": required});
    ToolSpec { name: name.into(), description: format!("Does {name}."), parameters }
}

fn request() -> Request {
    let tools = vec![
        tool("read", json!({"path": {"type": "string"}, "limit": {"type": "integer"}}), &["path"]),
        tool("multiply", json!({"a": {"type": "integer"}, "b": {"type": "integer"}}), &["a", "b"]),
    ];
    Request { messages: vec![Message::User("hi".into())], tools, ..Request::default() }
}

fn shape(format: Format, request: &Request) -> Arc<Shape> {
    let reasoning =
        request.think.then(|| Reasoning { open: "<think>".into(), close: "</think>".into(), is_open: false });
    Arc::new(ShapeBuilder::new(format.wire(), request).unwrap().finish(reasoning))
}

fn matcher(shape: &Shape) -> Matcher {
    Matcher::new(shape.grammar.as_deref().unwrap())
}

/// Writes `calls` as a model of this format would.
fn written(format: Format, calls: &[(&str, Value)]) -> String {
    let call = |(name, arguments): &(&str, Value)| {
        let arguments = texts::write(arguments, format.wire().notation());
        let json = format!(r#"{{"name": "{name}", "arguments": {arguments}}}"#);
        match format {
            Format::Hermes => format!("<tool_call>\n{json}\n</tool_call>"),
            Format::Array => json,
            Format::Xml => format!("<tool_call>\n<function={name}>\n{arguments}</function>\n</tool_call>"),
            Format::Llama => format!(r#"{{"name": "{name}", "parameters": {arguments}}}"#),
            Format::Gemma4 => format!("<|tool_call>call:{name}{arguments}<tool_call|>"),
            Format::Mistral => format!("[TOOL_CALLS]{name}[CALL_ID]a1b2c3d4e[ARGS]{arguments}"),
            Format::Harmony => {
                format!("<|channel|>commentary to=functions.{name} <|constrain|>json<|message|>{arguments}")
            }
            Format::Glm => format!("<tool_call>{name}{arguments}</tool_call>"),
            Format::MiniCpm => format!(r#"<function name="{name}">{arguments}</function>"#),
            Format::Lfm => format!("{name}{arguments}"),
            Format::Generic => format!(r#"{{"tool_call": {json}}}"#),
        }
    };
    let calls: Vec<_> = calls.iter().map(call).collect();
    match format {
        Format::Array => format!("<tool_call>[{}]</tool_call>", calls.join(", ")),
        Format::Lfm => format!("<|tool_call_start|>[{}]<|tool_call_end|>", calls.join(", ")),
        Format::Gemma4 | Format::Mistral => calls.concat(),
        _ => calls.join("\n"),
    }
}

/// A reply as a caller would assemble it from the events.
#[derive(Debug, PartialEq)]
struct Outcome {
    reasoning: String,
    text: String,
    calls: Vec<(String, Value)>,
    /// The finish reason, or the kind of fault. Faults cannot be compared whole, since their calls have random ids.
    verdict: Result<FinishReason, &'static str>,
}

fn read_chunks<'a>(shape: &Arc<Shape>, chunks: impl IntoIterator<Item = &'a str>, cut: bool) -> Outcome {
    let mut reader = ReplyParser::new(Arc::clone(shape));
    let events: Vec<_> = chunks.into_iter().flat_map(|chunk| reader.push(chunk)).collect();
    let (last_events, verdict) = reader.finish(cut);
    let verdict = verdict.map_err(|fault| match fault {
        Fault::Calls(_) | Fault::Answer { .. } => "held back",
        Fault::Declined | Fault::Silent => "no answer",
        Fault::Beyond(_) => "unreadable",
    });
    let mut outcome = Outcome { reasoning: String::new(), text: String::new(), calls: Vec::new(), verdict };
    let mut open = (String::new(), String::new());
    for event in events.into_iter().chain(last_events) {
        match event {
            Event::Reasoning(text) => outcome.reasoning += &text,
            Event::Text(text) => outcome.text += &text,
            Event::CallStart { name, .. } => open = (name, String::new()),
            Event::CallArguments(json) => open.1 += &json,
            Event::CallEnd => outcome.calls.push((open.0.clone(), serde_json::from_str(&open.1).unwrap())),
            Event::Stopped(_) => {}
            other => panic!("a reader does not report {other:?}"),
        }
    }
    outcome
}

fn characters(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(|_| true)
}

/// Parses `script` whole, one character at a time, and split in two at every position. Asserts that the outcome is
/// always the same, and returns it.
#[track_caller]
fn read(shape: &Arc<Shape>, script: &str) -> Outcome {
    let outcome = read_chunks(shape, characters(script), false);
    for (split, _) in script.char_indices() {
        assert_eq!(read_chunks(shape, [&script[..split], &script[split..]], false), outcome, "{script:?} at {split}");
    }
    outcome
}

impl Outcome {
    #[track_caller]
    fn is(&self, text: &str, calls: &[(&str, Value)]) {
        let verdict = Ok(if calls.is_empty() { FinishReason::Stop } else { FinishReason::ToolCalls });
        let got: Vec<_> = self.calls.iter().map(|(name, arguments)| (name.as_str(), arguments.clone())).collect();
        assert_eq!((self.text.as_str(), &got[..], self.verdict), (text, calls, verdict));
    }
}
