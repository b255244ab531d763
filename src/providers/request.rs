//! Converts claw's request to the JSON of OpenAI's Chat Completions API.

use std::collections::HashMap;

use serde_json::{Value, json};

use claw_chat::{Message, Request, ToolChoice, ToolSpec};

/// Builds the request body. Strict servers reject unknown fields, so only a claw server is sent claw's extensions.
pub fn json(request: &Request, model: &str, is_claw: bool) -> Value {
    let tools: Vec<_> =
        if is_claw { request.tools.iter().map(tool).collect() } else { request.callable_tools().map(tool).collect() };
    let Request { late_tools, barred_tools, prefill, now, .. } = request;
    let now = now.map(|now| now.to_string());
    let has_tools = !tools.is_empty();
    let format = |schema| json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}});
    json!({
        "model": model,
        "messages": Value::from_iter(with_unique_ids(&request.messages).into_iter().map(message)),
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
        "claw": is_claw.then(|| json!({"late_tools": late_tools, "barred_tools": barred_tools, "prefill": prefill, "now": now})),
    })
}

/// Renumbers the tool call ids. Servers require them to be unique, and Mistral requires nine letters or digits.
pub fn with_unique_ids(messages: &[Message]) -> Vec<Message> {
    let (mut ids, mut numbers, mut messages) = (HashMap::new(), 0.., messages.to_vec());
    for message in &mut messages {
        match message {
            Message::Tool { call_id, .. } => *call_id = ids.get(call_id).unwrap_or(call_id).clone(),
            Message::Assistant(reply) => {
                for (call, number) in reply.calls.iter_mut().zip(&mut numbers) {
                    ids.insert(std::mem::replace(&mut call.id, format!("call{number:05}")), call.id.clone());
                }
            }
            _ => {}
        }
    }
    messages
}

fn message(message: Message) -> Value {
    match message {
        Message::System(text) => json!({"role": "system", "content": text}),
        Message::User(text) => json!({"role": "user", "content": text}),
        Message::Tool { call_id, content } => json!({"role": "tool", "tool_call_id": call_id, "content": content}),
        Message::Assistant(reply) => reply.to_json(),
    }
}

fn tool(ToolSpec { name, description, parameters }: &ToolSpec) -> Value {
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
