//! Reads and writes fields that mean the same in several APIs.

pub mod content;
mod preamble;
mod tool_list;

use serde_json::{Value, json};

use claw_chat::{Candidate, Error, Field, Logprobs, Message, Request, Sampling};
pub use preamble::stable_first;
pub use tool_list::ToolList;

const MAX_STOPS: usize = 64;
const MAX_STOP_BYTES: usize = 1024;
/// OpenAI's limit.
const MAX_TOP_LOGPROBS: usize = 20;
/// Sampler settings that claw lacks or cannot adjust, each with the only accepted value, at which it makes no
/// difference.
const FIXED: [(&str, f64); 3] = [("mirostat", 0.0), ("typical_p", 1.0), ("repeat_last_n", 64.0)];

/// True if the tool type `kind` is one of `names`, with or without a date such as `_20250305` or `_2025_08_26`.
pub fn is_version_of(kind: &str, names: &[&str]) -> bool {
    names.contains(&kind.split_once("_20").map_or(kind, |(undated, _)| undated))
}

pub fn sampling(body: &Field) -> Result<Sampling, Error> {
    for (key, neutral) in FIXED {
        if body.get(key).optional::<f64>()?.is_some_and(|value| value != neutral) {
            return Err(body.get(key).fault(format!("can only be {neutral} in claw; leave it out")));
        }
    }
    Ok(Sampling {
        temperature: body.get("temperature").within(0.0..=2.0)?,
        // Clients disable top-k with either 0 or -1.
        top_k: body.get("top_k").within(-1..=i32::MAX)?.map(|count| count.max(0) as u32),
        top_p: body.get("top_p").within(0.0..=1.0)?,
        min_p: body.get("min_p").within(0.0..=1.0)?,
        presence_penalty: body.get("presence_penalty").within(-2.0..=2.0)?,
        frequency_penalty: body.get("frequency_penalty").within(-2.0..=2.0)?,
        repeat_penalty: body.get("repeat_penalty").or(body.get("repetition_penalty")).within(0.01..=10.0)?,
        seed: body.get("seed").optional::<i128>()?.filter(|&seed| seed != -1).map(|seed| seed as u64),
    })
}

/// Turns a final assistant message without tool calls into the start of the reply, which the model continues.
pub fn continued(mut request: Request) -> Request {
    let is_start = |last: &mut Message| matches!(last, Message::Assistant(reply) if reply.calls.is_empty());
    if let Some(Message::Assistant(start)) = request.messages.pop_if(is_start) {
        request.prefill = start.text;
    }
    request
}

/// Reads a token limit. Returns `None` if it is absent, or is -1 or -2, which clients of local servers send for "no
/// limit".
pub fn max_tokens(field: &Field) -> Result<Option<usize>, Error> {
    match field.optional::<i64>()? {
        None | Some(-1 | -2) => Ok(None),
        Some(count @ 1..) => Ok(Some(count as usize)),
        Some(_) => Err(field.fault("must be at least 1")),
    }
}

pub fn stop(field: &Field) -> Result<Vec<String>, Error> {
    let texts = field.texts()?;
    if texts.len() > MAX_STOPS || texts.iter().any(|text| text.len() > MAX_STOP_BYTES) {
        return Err(field.fault(format!("may have up to {MAX_STOPS} texts of up to {MAX_STOP_BYTES} bytes")));
    }
    Ok(texts)
}

/// Reads a reasoning effort. Returns whether the model should think, and its reasoning budget in tokens, if limited.
pub fn effort(field: &Field) -> Result<(bool, Option<usize>), Error> {
    Ok(match field.optional()? {
        None | Some("none") => (false, None),
        Some("minimal") => (true, Some(128)),
        Some("low") => (true, Some(512)),
        Some("medium") => (true, Some(2048)),
        Some("high" | "xhigh" | "max") => (true, None),
        Some(_) => return Err(field.fault("must be none, minimal, low, medium, high, xhigh or max")),
    })
}

/// Returns the JSON Schema that a response format requires, if any. Chat completions nest it under `json_schema`.
pub fn format(format: &Field) -> Result<Option<Value>, Error> {
    let schema = format.object("json_schema")?.or(format.clone()).get("schema");
    match format.get("type").optional()? {
        None if !format.is_given() => Ok(None),
        Some("text") => Ok(None),
        Some("json_object") if !schema.is_given() => Ok(Some(any_object())),
        Some("json_object" | "json_schema") => answer_schema(&schema).map(Some),
        _ => Err(format.get("type").fault("must be text, json_object or json_schema")),
    }
}

/// Reads a response schema and forbids additional keys where that is safe. Clients list the keys that they want but
/// seldom forbid others, which a small model would then invent without end.
pub fn answer_schema(field: &Field) -> Result<Value, Error> {
    field.required().map(claw_chat_format::close_if_safe)
}

pub fn any_object() -> Value {
    json!({"type": "object"})
}

/// Returns the number of most likely alternatives to report with each token. `None` means no logprobs, and is returned
/// if `wanted` is false and the field asks for no alternatives.
pub fn top_logprobs(field: &Field, wanted: bool) -> Result<Option<usize>, Error> {
    let count = field.within(0..=MAX_TOP_LOGPROBS)?.unwrap_or(0);
    Ok((wanted || count > 0).then_some(count))
}

pub fn logprobs(logprobs: &[Logprobs]) -> Value {
    let token = |Candidate { bytes, logprob }: &Candidate| {
        let text = String::from_utf8_lossy(bytes);
        json!({"token": text, "logprob": logprob, "bytes": bytes})
    };
    let entry = |logprobs: &Logprobs| {
        with(token(&logprobs.chosen), json!({"top_logprobs": Value::from_iter(logprobs.best.iter().map(token))}))
    };
    logprobs.iter().map(entry).collect()
}

/// Returns `object` with the keys of `more` merged into it.
pub fn with(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}

/// Parses the arguments of a complete tool call, which have already been validated against their schema.
pub fn arguments(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_else(|_| json!({}))
}
