//! Adapter for Anthropic's Messages API: builds its request JSON, and converts its events to chat completion chunks.

use serde_json::{Value, json};

use super::request::{History, arguments_object, schema_instruction};
use super::signatures::Signatures;
use claw_chat::{Content, Message, Part, Request, ToolCall, ToolChoice};

/// Default for `max_tokens`, which the API requires.
const MAX_TOKENS: usize = 4096;

/// Builds the request body. Prompt cache breakpoints go after the system prompt, which all conversations share, and
/// after the latest message.
pub fn json(request: &Request, history: &History, model: &str) -> Value {
    let schema = request.schema.iter().map(schema_instruction);
    let told =
        request.messages.iter().filter_map(|it| if let Message::System(text) = it { Some(text.clone()) } else { None });
    let (mut system, mut messages) =
        (told.chain(schema).filter_map(|it| text(&it)).collect::<Vec<_>>(), messages(history));
    let latest = messages.last_mut().and_then(|message| message["content"].as_array_mut()?.last_mut());
    system.last_mut().into_iter().chain(latest).for_each(|block| block["cache_control"] = json!({"type": "ephemeral"}));

    // Tools that this turn bars are sent too, because omitting them would invalidate the prompt cache.
    let tools = request
        .tools
        .iter()
        .map(|it| json!({"name": it.name, "description": it.description, "input_schema": it.parameters}));
    let mut choice = match (&request.tool_choice, &request.callable_tools().collect::<Vec<_>>()[..]) {
        (ToolChoice::Named(name), _) => json!({"type": "tool", "name": name}),
        (ToolChoice::Required, [only]) => json!({"type": "tool", "name": only.name}),
        (ToolChoice::Required, _) => json!({"type": "any"}),
        (ToolChoice::Auto, _) => json!({"type": "auto"}),
        (ToolChoice::None, _) => json!({"type": "none"}),
    };
    if request.single_call && request.tool_choice != ToolChoice::None {
        choice["disable_parallel_tool_use"] = true.into();
    }
    let has_tools = !request.tools.is_empty();
    // The API allows neither a forced call nor a temperature beside thinking.
    let thinks = request.think && !(has_tools && matches!(choice["type"].as_str(), Some("tool" | "any")));
    json!({
        "model": model,
        "system": (!system.is_empty()).then_some(system),
        "messages": messages,
        "stream": true,
        "tools": has_tools.then(|| Value::from_iter(tools)),
        "tool_choice": has_tools.then_some(choice),
        "max_tokens": request.max_tokens.unwrap_or(MAX_TOKENS),
        "stop_sequences": (!request.stop.is_empty()).then_some(&request.stop),
        "temperature": request.sampling.temperature.filter(|_| !thinks).map(|it| it.min(1.0)),
        "thinking": thinks.then(|| json!({"type": "adaptive", "display": "summarized"})),
    })
}

/// Converts the history to strictly alternating user and assistant messages. Tool results belong to the user role.
fn messages(history: &History) -> Vec<Value> {
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    for (message, signatures) in history.iter() {
        let (role, blocks) = match message {
            Message::System(_) => continue,
            Message::User(content) => ("user", content_blocks(content)),
            Message::Tool { call_id, content } => {
                let content = if content.has_images() { json!(content_blocks(content)) } else { json!(content.text()) };
                ("user", vec![json!({"type": "tool_result", "tool_use_id": call_id, "content": content})])
            }
            Message::Assistant(reply) => {
                let said: Vec<_> = text(&reply.text).into_iter().chain(reply.calls.iter().map(tool_use)).collect();
                // A message cannot consist of thinking alone.
                let thinking = if said.is_empty() { Vec::new() } else { thinking_blocks(signatures) };
                ("assistant", [thinking, said].concat())
            }
        };
        match turns.last_mut() {
            Some((last, earlier)) if *last == role => earlier.extend(blocks),
            _ if blocks.is_empty() => {}
            _ => turns.push((role, blocks)),
        }
    }
    turns.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect()
}

fn content_blocks(content: &Content) -> Vec<Value> {
    let block = |part: &Part| match part {
        Part::Text(words) => text(words),
        Part::Image(image) => {
            let source = json!({"type": "base64", "media_type": image.media_type(), "data": image.to_base64()});
            Some(json!({"type": "image", "source": source}))
        }
    };
    content.parts().iter().filter_map(block).collect()
}

fn tool_use(call: &ToolCall) -> Value {
    json!({"type": "tool_use", "id": call.id, "name": call.name, "input": arguments_object(call)})
}

/// Returns a reply's thinking blocks as they came. One that was cut off has no signature, and is left out.
fn thinking_blocks(signatures: &Signatures) -> Vec<Value> {
    let blocks = signatures.reply.get("thinking_blocks").and_then(Value::as_array).into_iter().flatten();
    let whole = |block: &Value| match (block["data"].as_str(), block["signature"].as_str()) {
        (Some(data), _) => Some(json!({"type": "redacted_thinking", "data": data})),
        (_, None | Some("")) => None,
        (_, Some(signature)) => {
            let text = block["thinking"].as_str().unwrap_or_default();
            Some(json!({"type": "thinking", "thinking": text, "signature": signature}))
        }
    };
    blocks.filter_map(whole).collect()
}

/// Builds a text block. Returns `None` for blank text, because the API rejects an empty block.
fn text(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
}

/// Converts the events of one Anthropic reply to OpenAI chat completion chunks.
#[derive(Default)]
pub struct Chunks {
    /// The latest token counts. Each is a running total that is sent only when it changes.
    usage: serde_json::Map<String, Value>,
}

impl Chunks {
    pub fn of(&mut self, event: &Value) -> Value {
        let (block, delta) = (&event["content_block"], &event["delta"]);
        let counts = [&event["message"]["usage"], &event["usage"]].into_iter().filter_map(Value::as_object).flatten();
        self.usage.extend(counts.filter(|(_, count)| count.is_u64()).map(|(key, count)| (key.clone(), count.clone())));
        let count = |key: &str| self.usage.get(key).and_then(Value::as_u64).unwrap_or(0).min(u32::MAX.into());
        let cached = count("cache_read_input_tokens");
        let function = json!({"name": block["name"], "arguments": delta["partial_json"]});
        let call = json!({"index": event["index"], "id": block["id"], "function": function});
        let is_call = block["type"] == "tool_use" || delta["type"] == "input_json_delta";
        let is_thinking = |part: &&Value| ["thinking", "signature", "data"].iter().any(|field| part[field].is_string());
        let thinking = [block, delta].into_iter().find(is_thinking).map(|part| {
            let (text, signature, data) = (&part["thinking"], &part["signature"], &part["data"]);
            json!([{"index": event["index"], "thinking": text, "signature": signature, "data": data}])
        });
        json!({
            "choices": [{
                "delta": {
                    "content": delta["text"],
                    "reasoning": delta["thinking"],
                    "thinking_blocks": thinking,
                    "tool_calls": is_call.then_some([call]),
                },
                "finish_reason": delta["stop_reason"],
            }],
            "usage": {
                "prompt_tokens": count("input_tokens") + count("cache_creation_input_tokens") + cached,
                "prompt_tokens_details": {"cached_tokens": cached},
                "completion_tokens": count("output_tokens"),
            },
        })
    }
}
