//! Adapter for OpenAI's Responses API, as a ChatGPT plan offers it: builds its request JSON, and converts its events to
//! chat completion chunks.

use serde_json::{Value, json};

use super::chatgpt::USAGE_PAGE;
use super::request::History;
use super::signatures::Signatures;
use claw_chat::{Content, Message, Part, Request, ToolChoice, ToolSpec};

/// A plan takes functions only within a namespace.
const NAMESPACE: &str = "claw";
const USAGE_LIMIT: &str = "subscription_sharing_usage_limit_exceeded";

/// Builds the request body. A plan stores nothing, always streams, and refuses a token limit and sampling settings.
pub fn json(request: &Request, history: &History, model: &str) -> Value {
    let instructions: Vec<_> = history
        .messages
        .iter()
        .filter_map(|message| if let Message::System(text) = message { Some(text.as_str()) } else { None })
        .collect();
    // A call of one tool is forced by offering no other.
    let is_offered = |tool: &&ToolSpec| !matches!(&request.tool_choice, ToolChoice::Named(name) if *name != tool.name);
    let tools: Vec<_> = request.callable_tools().filter(is_offered).map(tool).collect();
    let has_tools = !tools.is_empty();
    let namespace =
        json!({"type": "namespace", "name": NAMESPACE, "description": "The agent's tools.", "tools": tools});
    let choice = match request.tool_choice {
        ToolChoice::Auto => "auto",
        ToolChoice::Required | ToolChoice::Named(_) => "required",
        ToolChoice::None => "none",
    };
    let format =
        |schema| json!({"format": {"type": "json_schema", "name": "answer", "schema": schema, "strict": false}});
    json!({
        "model": model,
        "instructions": (!instructions.is_empty()).then(|| instructions.join("\n\n")),
        "input": Value::from_iter(history.iter().flat_map(items)),
        "stream": true,
        "store": false,
        "include": ["reasoning.encrypted_content"],
        "tools": has_tools.then_some([namespace]),
        "tool_choice": has_tools.then_some(choice),
        "parallel_tool_calls": (has_tools && request.single_call).then_some(false),
        "text": request.schema.as_ref().map(format),
        "reasoning": request.think.then(|| json!({"effort": "high", "summary": "auto"})),
    })
}

fn tool(ToolSpec { name, description, parameters }: &ToolSpec) -> Value {
    json!({"type": "function", "name": name, "description": description, "parameters": parameters, "strict": false})
}

fn items((message, signatures): (&Message, &Signatures)) -> Vec<Value> {
    match message {
        Message::System(_) => Vec::new(),
        Message::User(content) => vec![json!({"role": "user", "content": parts(content)})],
        Message::Tool { call_id, content } => {
            let output = if content.has_images() { parts(content) } else { json!(content.text()) };
            vec![json!({"type": "function_call_output", "call_id": call_id, "output": output})]
        }
        Message::Assistant(reply) => {
            let blocks = signatures.reply.get("reasoning_details").and_then(Value::as_array).into_iter().flatten();
            let reasoning =
                blocks.map(|it| json!({"type": "reasoning", "summary": [], "encrypted_content": it["data"]}));
            let text = (!reply.text.is_empty()).then(|| json!({"role": "assistant", "content": reply.text}));
            let calls = reply.calls.iter().map(|call| {
                json!({
                    "type": "function_call",
                    "call_id": call.id,
                    "namespace": NAMESPACE,
                    "name": call.name,
                    "arguments": call.arguments,
                })
            });
            reasoning.chain(text).chain(calls).collect()
        }
    }
}

fn parts(content: &Content) -> Value {
    let part = |part: &Part| match part {
        Part::Text(text) => json!({"type": "input_text", "text": text}),
        Part::Image(image) => json!({"type": "input_image", "image_url": image.to_data_url(), "detail": "auto"}),
    };
    content.parts().iter().map(part).collect()
}

/// Converts one event to a chat completion chunk, or to an error in that API's shape.
pub fn chunk(event: Value) -> Value {
    let (item, response) = (&event["item"], &event["response"]);
    let delta = match event["type"].as_str().unwrap_or_default() {
        "response.output_text.delta" | "response.refusal.delta" => json!({"content": event["delta"]}),
        "response.reasoning_summary_text.delta" => json!({"reasoning": event["delta"]}),
        "response.output_item.done" if item["type"] == "function_call" => {
            let function = json!({"name": item["name"], "arguments": item["arguments"]});
            json!({"tool_calls": [{"index": event["output_index"], "id": item["call_id"], "function": function}]})
        }
        "response.output_item.done" if item["encrypted_content"].is_string() => {
            json!({"reasoning_details": [{"data": item["encrypted_content"]}]})
        }
        "response.completed" => return last_chunk("stop", &response["usage"]),
        "response.incomplete" => return last_chunk("length", &response["usage"]),
        "response.failed" => return failure(&response["error"]),
        "error" => return failure(&event),
        _ => json!({}),
    };
    json!({"choices": [{"delta": delta}]})
}

fn last_chunk(reason: &str, usage: &Value) -> Value {
    json!({
        "choices": [{"finish_reason": reason}],
        "usage": {
            "prompt_tokens": usage["input_tokens"],
            "prompt_tokens_details": usage["input_tokens_details"],
            "completion_tokens": usage["output_tokens"],
            "completion_tokens_details": usage["output_tokens_details"],
        },
    })
}

fn failure(error: &Value) -> Value {
    let advice = (error["code"] == USAGE_LIMIT).then(|| format!("see {USAGE_PAGE}"));
    json!({"error": {"code": error["code"], "message": error["message"], "detail": advice}})
}
