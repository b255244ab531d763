//! claw's request, in the JSON of chat completions.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::chat::{Message, Request, ToolCall, ToolChoice, ToolSpec};

/// Strict servers refuse a field that they do not know, so only claw is sent more than OpenAI's.
pub fn json(request: &Request, model: &str, is_claw: bool) -> Value {
    let tools: Vec<_> =
        if is_claw { request.tools.iter().map(tool).collect() } else { request.callable_tools().map(tool).collect() };
    let has_tools = !tools.is_empty();
    let format = |schema| json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}});
    let mut body = json!({
        "model": model,
        "messages": messages(&request.messages),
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
        "claw": is_claw.then(|| json!({"late_tools": request.late_tools, "barred_tools": request.barred_tools})),
    });
    body.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    body
}

/// Servers want each call's id to be its own, and Mistral's wants nine letters and digits.
fn messages(messages: &[Message]) -> Vec<Value> {
    let (mut ids, mut numbers) = (HashMap::new(), 0..);
    let mut written = Vec::new();
    for message in messages {
        written.push(match message {
            Message::System(text) => json!({"role": "system", "content": text}),
            Message::User(text) => json!({"role": "user", "content": text}),
            Message::Tool { call_id, content } => {
                json!({"role": "tool", "tool_call_id": ids.get(call_id).unwrap_or(call_id), "content": content})
            }
            Message::Assistant(reply) => {
                let mut message = json!({"role": "assistant", "content": reply.text});
                if !reply.reasoning.is_empty() {
                    message["reasoning_content"] = json!(reply.reasoning);
                }
                let renamed = reply.calls.iter().zip(&mut numbers).map(|(call, number)| {
                    let id = format!("call{number:05}");
                    ids.insert(&call.id, id.clone());
                    ToolCall { id, ..call.clone() }.to_json()
                });
                if !reply.calls.is_empty() {
                    message["tool_calls"] = renamed.collect();
                }
                message
            }
        });
    }
    written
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
