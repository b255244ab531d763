//! Converts an Anthropic Messages request to claw's own request type.

use serde_json::Value;

use crate::api::fields;
use claw_chat::{Error, Field, Message, Reply, Request, ToolCall, ToolChoice, ToolSpec};

pub fn request(body: &Field) -> Result<Request, Error> {
    body.without(&["mcp_servers", "container"])?;
    let mut messages = body.get("messages").each(turn)?.concat();
    if messages.is_empty() {
        return Err(body.get("messages").fault("must list at least one message"));
    }
    let system = body.get("system").content()?;
    messages.splice(..0, (!system.is_empty()).then_some(Message::System(system)));

    let (choice, thinking, output) =
        (body.object("tool_choice")?, body.object("thinking")?, body.object("output_config")?);
    let think = match thinking.get("type").optional()? {
        None | Some("disabled") => false,
        Some("enabled" | "adaptive") => true,
        Some(_) => return Err(thinking.get("type").fault("must be enabled, adaptive or disabled")),
    };
    Ok(fields::continued(Request {
        messages,
        tools: body.get("tools").each(tool)?,
        tool_choice: tool_choice(&choice)?,
        single_call: choice.get("disable_parallel_tool_use").flag()?,
        schema: fields::format(&output.object("format")?.or(body.object("output_format")?))?,
        think,
        reasoning_budget: thinking.get("budget_tokens").optional()?.or(fields::effort(&output.get("effort"))?.1),
        max_tokens: fields::max_tokens(&body.get("max_tokens"))?,
        stop: fields::stop(&body.get("stop_sequences"))?,
        sampling: fields::sampling(body)?,
        ..Request::default()
    }))
}

pub fn asks_for_caching(json: &Value) -> bool {
    match json {
        Value::Object(keys) => json["cache_control"].is_object() || keys.values().any(asks_for_caching),
        Value::Array(items) => items.iter().any(asks_for_caching),
        _ => false,
    }
}

fn turn(turn: Field) -> Result<Vec<Message>, Error> {
    let content = turn.get("content");
    match turn.get("role").required()? {
        "user" if content.value.is_array() => content.each(from_user),
        "user" => Ok(vec![Message::User(content.required()?)]),
        "assistant" => Ok(vec![Message::Assistant(from_assistant(&content)?)]),
        "system" => Ok(vec![Message::System(content.content()?)]),
        _ => Err(turn.get("role").fault("must be user or assistant")),
    }
}

fn from_user(block: Field) -> Result<Message, Error> {
    if block.value["type"] != "tool_result" {
        return block.part().map(Message::User);
    }
    let lead = if block.get("is_error").flag()? { "Error: " } else { "" };
    let content = lead.to_owned() + &block.get("content").content()?;
    Ok(Message::Tool { call_id: block.get("tool_use_id").required()?, content })
}

fn from_assistant(content: &Field) -> Result<Reply, Error> {
    let mut reply = Reply::default();
    if !content.value.is_array() {
        return Ok(Reply { text: content.required()?, ..reply });
    }
    content.each(|block| {
        match block.get("type").required()? {
            "thinking" => reply.reasoning += &block.get("thinking").text()?,
            "redacted_thinking" => {}
            "tool_use" => reply.calls.push(ToolCall {
                id: block.get("id").required()?,
                name: block.get("name").required()?,
                arguments: block.get("input").value.to_string(),
            }),
            _ => reply.text += &block.part()?,
        }
        Ok(())
    })?;
    Ok(reply)
}

fn tool(tool: Field) -> Result<ToolSpec, Error> {
    if let Some(kind) = tool.get("type").optional::<&str>()?.filter(|&kind| kind != "custom") {
        return Err(tool.get("type").fault(format!("is {kind:?}, but claw has only custom tools; leave this one out")));
    }
    let (name, description) = (tool.get("name").required()?, tool.get("description").text()?);
    Ok(ToolSpec { name, description, parameters: tool.get("input_schema").required()? })
}

fn tool_choice(choice: &Field) -> Result<ToolChoice, Error> {
    match choice.get("type").optional()? {
        None | Some("auto") => Ok(ToolChoice::Auto),
        Some("any") => Ok(ToolChoice::Required),
        Some("tool") => choice.get("name").required().map(ToolChoice::Named),
        Some("none") => Ok(ToolChoice::None),
        Some(_) => Err(choice.get("type").fault("must be auto, any, tool or none")),
    }
}
