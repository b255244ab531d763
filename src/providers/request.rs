//! Converts claw's request to the JSON of OpenAI's Chat Completions API.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::signatures::Signatures;
use claw_chat::{Content, Message, Part, Request, ToolCall, ToolChoice, ToolSpec};

/// A request's messages as they are sent: with unique call ids, and with the signatures that each came with.
pub struct History {
    pub messages: Vec<Message>,
    /// One entry for each message.
    pub signatures: Vec<Signatures>,
}

impl History {
    /// Renumbers the tool calls, since servers require unique ids, and Mistral requires nine letters or digits. A call
    /// of a signed reply gets the server's own id back.
    pub fn new(messages: &[Message], signatures: Vec<Signatures>) -> Self {
        let mut messages = messages.to_vec();
        let mut renamed = HashMap::new();
        let mut used = HashSet::new();
        for (message, signatures) in messages.iter_mut().zip(&signatures) {
            match message {
                Message::Tool { call_id, .. } => *call_id = renamed.get(call_id).unwrap_or(call_id).clone(),
                Message::Assistant(reply) => {
                    for (index, call) in reply.calls.iter_mut().enumerate() {
                        let own = signatures.calls.get(index).map(|signed| signed.id.clone());
                        let numbered = (used.len()..).map(|number| format!("call{number:05}"));
                        let mut ids = own.into_iter().chain(numbered);
                        let id = ids.find(|id| !id.is_empty() && !used.contains(id)).unwrap_or_default();
                        used.insert(id.clone());
                        renamed.insert(std::mem::replace(&mut call.id, id.clone()), id);
                    }
                }
                _ => {}
            }
        }
        Self { messages, signatures }
    }

    pub fn is_signed(&self) -> bool {
        self.signatures.iter().any(|signatures| !signatures.is_empty())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Message, &Signatures)> {
        self.messages.iter().zip(&self.signatures)
    }
}

/// Builds the request body. Strict servers reject unknown fields, so only a claw server is sent claw's extensions.
pub fn json(request: &Request, history: &History, model: &str, is_claw: bool) -> Value {
    let tools: Vec<_> =
        if is_claw { request.tools.iter().map(tool).collect() } else { request.callable_tools().map(tool).collect() };
    let Request { late_tools, barred_tools, prefill, now, .. } = request;
    let now = now.map(|now| now.to_string());
    let extensions = json!({"late_tools": late_tools, "barred_tools": barred_tools, "prefill": prefill, "now": now});
    let has_tools = !tools.is_empty();
    let format = |schema| json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}});
    json!({
        "model": model,
        "messages": messages(history),
        "stream": true,
        "stream_options": {"include_usage": true},
        "tools": has_tools.then_some(tools),
        "tool_choice": has_tools.then(|| tool_choice(&request.tool_choice)),
        "parallel_tool_calls": (has_tools && request.single_call).then_some(false),
        "response_format": request.schema.as_ref().map(format),
        "reasoning_effort": request.think.then_some("high"),
        "max_tokens": request.max_tokens,
        "stop": (!request.stop.is_empty()).then_some(&request.stop),
        "temperature": request.sampling.temperature,
        "top_p": request.sampling.top_p,
        "seed": request.sampling.seed,
        "return_progress": is_claw.then_some(true),
        "grammar": request.grammar.as_ref().filter(|_| is_claw),
        "claw": is_claw.then_some(extensions),
    })
}

/// Removes the members of an object that are null.
pub fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

/// Adds `text` to the system message, or makes it the system message if there is none.
pub fn instruct(messages: &mut Vec<Value>, text: &str) {
    match messages.first_mut().filter(|first| first["role"] == "system") {
        Some(first) => first["content"] = format!("{}\n\n{text}", first["content"].as_str().unwrap_or_default()).into(),
        None => messages.insert(0, json!({"role": "system", "content": text})),
    }
}

/// Returns the instruction for a model whose server cannot constrain its answer to `schema`.
pub fn schema_instruction(schema: &Value) -> String {
    format!("Answer with only JSON that satisfies this schema: {schema}")
}

/// Returns a call's arguments for an API that takes only an object. Invalid arguments become an empty one.
pub fn arguments_object(call: &ToolCall) -> Value {
    serde_json::from_str(&call.arguments).ok().filter(Value::is_object).unwrap_or(json!({}))
}

/// Converts the history. The API takes no image in a tool's result, so those follow the results in a user message.
fn messages(history: &History) -> Vec<Value> {
    let mut messages = Vec::new();
    let mut images = Vec::new();
    let mut rest = history.iter().peekable();
    while let Some(next) = rest.next() {
        messages.push(message(next));
        if let Message::Tool { content, .. } = next.0 {
            images.extend(content.images().cloned().map(Part::Image));
        }
        if !images.is_empty() && !matches!(rest.peek(), Some((Message::Tool { .. }, _))) {
            let heading = Part::Text("The images from those results:".into());
            messages.push(user_message(&[heading].into_iter().chain(images.drain(..)).collect()));
        }
    }
    messages
}

fn user_message(content: &Content) -> Value {
    let part = |part: &Part| match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Image(image) => json!({"type": "image_url", "image_url": {"url": image.to_data_url()}}),
    };
    let content = if content.has_images() { content.parts().iter().map(part).collect() } else { json!(content.text()) };
    json!({"role": "user", "content": content})
}

fn message((message, signatures): (&Message, &Signatures)) -> Value {
    match message {
        Message::System(text) => json!({"role": "system", "content": text}),
        Message::User(content) => user_message(content),
        Message::Tool { call_id, content } => {
            json!({"role": "tool", "tool_call_id": call_id, "content": content.text()})
        }
        Message::Assistant(reply) => {
            let mut json = reply.to_json();
            for (field, value) in &signatures.reply {
                json[field] = value.clone();
            }
            for (index, signed) in signatures.calls.iter().take(reply.calls.len()).enumerate() {
                for (field, value) in &signed.fields {
                    json["tool_calls"][index][field] = value.clone();
                }
            }
            json
        }
    }
}

pub fn tool(ToolSpec { name, description, parameters }: &ToolSpec) -> Value {
    json!({"type": "function", "function": {"name": name, "description": description, "parameters": parameters}})
}

fn tool_choice(choice: &ToolChoice) -> Value {
    match choice {
        ToolChoice::Auto => json!("auto"),
        ToolChoice::Required => json!("required"),
        ToolChoice::None => json!("none"),
        ToolChoice::Named(name) => json!({"type": "function", "function": {"name": name}}),
    }
}
