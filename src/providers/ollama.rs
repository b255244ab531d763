//! Adapter for ollama's own API: builds its request JSON, and converts its lines to chat completion chunks.
//!
//! ollama's OpenAI API cannot set the context window, cuts a long prompt silently, and ignores `tool_choice`.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::refusal::count;
use super::request::{self, instruct, without_nulls};
use super::window::ASSUMED_WINDOW;
use claw_chat::{Image, Message, Request, ToolCall, ToolChoice, ToolSpec};

/// What `/api/show` says about a model, and the context window that claw asks for.
#[derive(Clone, Copy)]
pub struct OllamaModel {
    pub window: usize,
    pub sees: bool,
    has_tools: bool,
    can_think: bool,
}

impl OllamaModel {
    /// Reads the answer of `/api/show`, or returns `None` if it is not ollama's. `asked` is the user's context window.
    pub fn read(shown: &Value, asked: Option<usize>) -> Option<Self> {
        ["model_info", "capabilities", "details"].into_iter().find_map(|field| shown.get(field))?;
        let facts = shown["model_info"].as_object().into_iter().flatten();
        let trained = facts.filter(|(key, _)| regex!(r"^[^.]+\.context_length$").is_match(key));
        let trained = trained.filter_map(|(_, tokens)| count(tokens)).find(|&tokens| tokens > 0);
        let own = regex!(r"(?m)^num_ctx\s+([1-9]\d*)").captures(shown["parameters"].as_str().unwrap_or_default());
        let own = own.and_then(|found| found[1].parse().ok());
        // A local model's whole window may not fit into memory. A cloud model takes none of this machine's.
        let whole = trained.filter(|_| shown["remote_host"].is_string());
        let window = asked.or(own).or(whole).unwrap_or(ASSUMED_WINDOW).min(trained.unwrap_or(usize::MAX));
        let can = |name: &str| shown["capabilities"].as_array().is_none_or(|all| all.iter().any(|it| it == name));
        // Older versions list no capabilities, and drop images silently.
        let sees = shown["capabilities"].is_array() && can("vision") || shown["projector_info"].is_object();
        Some(Self { window, sees, has_tools: can("tools"), can_think: can("thinking") })
    }

    /// Builds the request body. `messages` replaces those of `request`.
    pub fn json(&self, request: &Request, messages: &[Message], model: &str) -> Value {
        let tools: Vec<_> = offered_tools(request).into_iter().map(request::tool).collect();
        let mut messages = self.messages(messages);
        let mut format = request.schema.clone();
        if self.wants_json_calls(request) {
            instruct(&mut messages, &self.call_instruction(request));
            format = Some(call_schema(request));
        }
        let mut options = json!(request.sampling);
        options["num_ctx"] = self.window.into();
        options["num_predict"] = request.max_tokens.into();
        options["stop"] = json!((!request.stop.is_empty()).then_some(&request.stop));
        json!({
            "model": model,
            "messages": messages,
            "stream": true,
            "tools": (self.has_tools && !tools.is_empty()).then_some(tools),
            "format": format,
            "think": request.think && self.can_think,
            "truncate": false,
            "shift": false,
            "options": without_nulls(options),
        })
    }

    pub fn chunks(&self, request: &Request) -> Chunks {
        Chunks { json_call: self.wants_json_calls(request).then(String::new), calls: 0 }
    }

    /// True if a call has to come as JSON text that `format` constrains: a call is forced, which ollama cannot do
    /// otherwise, or the model's template has no tools.
    fn wants_json_calls(&self, request: &Request) -> bool {
        !offered_tools(request).is_empty() && (is_forced(request) || !self.has_tools)
    }

    fn call_instruction(&self, request: &Request) -> String {
        let mut text = String::new();
        if !self.has_tools {
            text += "Tools:\n";
            for ToolSpec { name, description, parameters } in offered_tools(request) {
                text += &format!("{}\n", json!({"name": name, "description": description, "parameters": parameters}));
            }
        }
        text += r#"To call a tool, reply with only {"name": TOOL, "arguments": {...}}."#;
        if !is_forced(request) {
            text += r#" To answer, reply with only {"answer": ANSWER}."#;
        }
        text
    }

    fn messages(&self, messages: &[Message]) -> Vec<Value> {
        let mut names = HashMap::new();
        let mut converted = Vec::new();
        for message in messages {
            let mut json = match message {
                Message::System(text) => json!({"role": "system", "content": text}),
                Message::User(text) => json!({"role": "user", "content": text.text()}),
                Message::Tool { call_id, content } if self.has_tools => {
                    let name = names.get(call_id);
                    json!({"role": "tool", "content": content.text(), "tool_call_id": call_id, "tool_name": name})
                }
                Message::Tool { content, .. } => json!({"role": "user", "content": format!("Result:\n{content}")}),
                Message::Assistant(reply) if self.has_tools => {
                    names.extend(reply.calls.iter().map(|call| (&call.id, &call.name)));
                    let calls = reply.calls.iter().map(|call| json!({"id": call.id, "function": function(call)}));
                    json!({
                        "role": "assistant",
                        "content": reply.text,
                        "thinking": (!reply.reasoning.is_empty()).then_some(&reply.reasoning),
                        "tool_calls": (!reply.calls.is_empty()).then(|| Value::from_iter(calls)),
                    })
                }
                Message::Assistant(reply) => {
                    let calls: String = reply.calls.iter().map(|call| format!("\n{}", function(call))).collect();
                    json!({"role": "assistant", "content": (reply.text.clone() + &calls).trim_start()})
                }
            };
            if let Some(content) = message.content().filter(|content| content.has_images()) {
                json["images"] = content.images().map(Image::to_base64).collect();
            }
            converted.push(without_nulls(json));
        }
        converted
    }
}

fn function(call: &ToolCall) -> Value {
    json!({"name": call.name, "arguments": request::arguments_object(call)})
}

fn offered_tools(request: &Request) -> Vec<&ToolSpec> {
    request.callable_tools().filter(|_| request.tool_choice != ToolChoice::None).collect()
}

fn is_forced(request: &Request) -> bool {
    matches!(request.tool_choice, ToolChoice::Required | ToolChoice::Named(_))
}

/// Returns the JSON Schema of the replies that `request` allows: one call, or an answer unless a call is forced.
fn call_schema(request: &Request) -> Value {
    let mut definitions = Map::new();
    // A schema's references start at its own root, so one that has any is moved to a known place and they follow it.
    let mut nested = |schema: &Value| {
        let place = format!("#/$defs/schema{}", definitions.len());
        let mut schema = if schema.is_null() { json!({"type": "object"}) } else { schema.clone() };
        if !move_references(&mut schema, &place) {
            return schema;
        }
        definitions.insert(format!("schema{}", definitions.len()), schema);
        json!({"$ref": place})
    };
    let mut replies = Vec::new();
    for tool in offered_tools(request) {
        if !matches!(&request.tool_choice, ToolChoice::Named(name) if *name != tool.name) {
            let properties = json!({"name": {"enum": [tool.name]}, "arguments": nested(&tool.parameters)});
            replies.push(object_schema(properties, &["name", "arguments"]));
        }
    }
    if !is_forced(request) {
        let answer = request.schema.as_ref().map_or_else(|| json!({"type": "string"}), &mut nested);
        replies.push(object_schema(json!({"answer": answer}), &["answer"]));
    }
    without_nulls(json!({"anyOf": replies, "$defs": (!definitions.is_empty()).then_some(definitions)}))
}

fn object_schema(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// Makes the local references in `schema` start at `place`. Returns true if there are any.
fn move_references(schema: &mut Value, place: &str) -> bool {
    let mut is_moved = false;
    if let Some(rest) = schema["$ref"].as_str().and_then(|target| target.strip_prefix('#')) {
        schema["$ref"] = format!("{place}{rest}").into();
        is_moved = true;
    }
    match schema {
        Value::Object(members) => members.values_mut().for_each(|part| is_moved |= move_references(part, place)),
        Value::Array(items) => items.iter_mut().for_each(|part| is_moved |= move_references(part, place)),
        _ => {}
    }
    is_moved
}

/// Returns what was written of the answer in `{"answer": ...` before it was cut off, without a last, partial escape.
fn partial_answer(text: &str) -> Option<String> {
    if let Some(answer) = serde_json::from_str::<Value>(text).unwrap_or_default().get("answer") {
        return Some(answer.as_str().map_or_else(|| answer.to_string(), str::to_owned));
    }
    let value = &text[regex!(r#"^\s*\{\s*"answer"\s*:\s*"#).find(text)?.end()..];
    let string = regex!(r#"^"(?:[^"\\]|\\[^u]|\\u[[:xdigit:]]{4})*"#).find(value);
    let Some(string) = string.map(|it| it.as_str()) else { return Some(value.to_owned()) };
    let parse = |open: &str| serde_json::from_str::<String>(&format!("{open}\"")).ok();
    // The last escape may be the first half of a surrogate pair.
    parse(string).or_else(|| parse(string.rsplit_once("\\u")?.0))
}

/// Converts the lines of one ollama reply to OpenAI chat completion chunks.
pub struct Chunks {
    /// The text so far, if it is to be read as a call when the reply ends.
    json_call: Option<String>,
    /// Number of calls so far.
    calls: usize,
}

impl Chunks {
    pub fn of(&mut self, line: &Value) -> Value {
        let message = &line["message"];
        let mut content = message["content"].as_str().unwrap_or_default().to_owned();
        let mut functions: Vec<_> =
            message["tool_calls"].as_array().into_iter().flatten().map(|call| call["function"].clone()).collect();
        let reason = (line["done"] == true).then(|| line["done_reason"].as_str().unwrap_or("stop"));
        if let Some(text) = &mut self.json_call {
            *text += &std::mem::take(&mut content);
            // ollama parses the JSON as a call itself if that is the model's own form of a call.
            let is_unread = reason.is_some() && self.calls + functions.len() == 0;
            if is_unread && reason == Some("length") {
                content = partial_answer(text).unwrap_or_default();
            } else if is_unread {
                match serde_json::from_str::<Value>(text).unwrap_or_default() {
                    call if call["name"].is_string() => functions.push(call),
                    reply => match reply.get("answer") {
                        Some(Value::String(answer)) => content = answer.clone(),
                        Some(answer) => content = answer.to_string(),
                        None => content = std::mem::take(text),
                    },
                }
            }
        }
        let call = |(function, index)| json!({"index": index, "id": format!("call{index}"), "function": function});
        let calls: Vec<_> = functions.into_iter().zip(self.calls..).map(call).collect();
        self.calls += calls.len();
        json!({
            "choices": [{
                "delta": {"content": content, "reasoning": message["thinking"], "tool_calls": calls},
                "finish_reason": reason,
            }],
            "usage": {"prompt_tokens": line["prompt_eval_count"], "completion_tokens": line["eval_count"]},
        })
    }
}
