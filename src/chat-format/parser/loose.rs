//! Fallback parser for tool calls that a model wrote outside its format: bare or fenced JSON, or `read(path="a.txt")`.
//!
//! No tag marks these as calls, so they count only if they make up the whole reply and name declared tools.

use serde_json::{Map, Value};

use super::stream::Stream;
use crate::shape::Shape;

/// Number of bytes to look ahead: enough to see past a code fence, a bracket and some indentation to the first key.
const HEAD_BYTES: usize = 40;
const FIRST_KEYS: [&str; 6] = ["name", "arguments", "parameters", "type", "function", "tool_call"];

/// True if the reply starts like an untagged tool call, in which case it must be buffered until it is complete.
pub async fn may_start(stream: &Stream) -> bool {
    let functions: Vec<_> = stream.shape.tools.iter().map(|tool| format!("{}(", tool.name)).collect();
    if !stream.sees_any(&["{", "[", "```"]).await {
        return stream.sees_any(&functions).await;
    }
    let head = stream.peek(HEAD_BYTES).await;
    let head = without_fence(&head).trim_start_matches('[').trim_start();
    match head.strip_prefix('{') {
        Some(object) => object.split('"').nth(1).is_some_and(|key| FIRST_KEYS.contains(&key)),
        None => functions.iter().any(|function| function.starts_with(head) || head.starts_with(function)),
    }
}

/// Returns the name and arguments of each call, or `None` unless `text` consists only of calls to declared tools.
pub fn parse(shape: &Shape, text: &str) -> Option<Vec<(String, Value)>> {
    let text = without_fence(text);
    let calls = json_calls(text).or_else(|| python_calls(text))?;
    (!calls.is_empty() && calls.iter().all(|(name, _)| shape.tool(name).is_some())).then_some(calls)
}

/// Strips a surrounding Markdown code fence, if there is one, and trims white space.
pub fn without_fence(text: &str) -> &str {
    let inside = text.strip_prefix("```").map(|rest| rest.trim_start_matches(char::is_alphabetic).trim_end());
    inside.map_or(text, |inside| inside.strip_suffix("```").unwrap_or(inside)).trim()
}

fn json_calls(text: &str) -> Option<Vec<(String, Value)>> {
    let mut calls = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter::<Value>() {
        match value.ok()? {
            Value::Array(items) => calls.extend(items.iter().map(json_call)),
            value => calls.push(json_call(&value)),
        }
    }
    calls.into_iter().collect()
}

fn json_call(value: &Value) -> Option<(String, Value)> {
    let call = ["function", "tool_call"].iter().find_map(|key| value.get(key)).unwrap_or(value).as_object()?;
    // Extra keys rule out a call: a tool definition also has a name and parameters, but adds a description.
    if !call.keys().all(|key| key == "id" || FIRST_KEYS.contains(&key.as_str())) {
        return None;
    }
    let arguments = match call.get("arguments").or_else(|| call.get("parameters"))? {
        Value::String(json) => serde_json::from_str(json).ok()?,
        arguments => arguments.clone(),
    };
    Some((call.get("name")?.as_str()?.to_owned(), arguments))
}

fn python_calls(text: &str) -> Option<Vec<(String, Value)>> {
    let is_separator = |character: char| character == ',' || character.is_whitespace();
    let mut rest = text.strip_prefix('[').and_then(|list| list.strip_suffix(']')).unwrap_or(text).trim();
    let mut calls = Vec::new();
    while !rest.is_empty() {
        let (name, inside) = rest.split_once('(')?;
        let mut arguments = Map::new();
        rest = inside.trim_start();
        while !rest.starts_with(')') {
            let (key, after_key) = rest.split_once('=')?;
            let (value, after_value) = python_value(after_key.trim_start())?;
            if arguments.insert(key.trim().to_owned(), value).is_some() {
                return None;
            }
            rest = after_value.trim_start_matches(is_separator);
        }
        calls.push((name.to_owned(), arguments.into()));
        rest = rest[1..].trim_start_matches(is_separator);
    }
    Some(calls)
}

/// Parses the Python literal at the start of `text`, and returns it with the remaining text.
fn python_value(text: &str) -> Option<(Value, &str)> {
    if let Some((inside, rest)) = text.strip_prefix('\'').and_then(|quoted| quoted.split_once('\'')) {
        return Some((serde_json::from_str(&format!("\"{}\"", inside.replace('"', "\\\""))).ok()?, rest));
    }
    if text.starts_with(['"', '[', '{']) {
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
        return Some((values.next()?.ok()?, &text[values.byte_offset()..]));
    }
    let (word, rest) = text.split_at(text.find([',', ')'])?);
    Some((serde_json::from_str(&word.to_lowercase().replace("none", "null")).ok()?, rest))
}
