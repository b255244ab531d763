//! Converts an Anthropic Messages request to claw's own request type.

use serde_json::Value;

use super::tools::Tools;
use super::turns::turn;
use crate::api::fields;
use claw_chat::{Error, Field, Message, Request, ToolChoice};

const ATTRIBUTION: &str = "x-anthropic-billing-header:";

pub fn request(body: &Field) -> Result<Request, Error> {
    body.without(&["mcp_servers", "container"])?;
    let mut tools = Tools::read(&body.get("tools"))?;
    let mut messages = body.get("messages").each(|it| turn(&it, &mut tools))?.concat();
    if messages.is_empty() {
        return Err(body.get("messages").fault("must list at least one message"));
    }
    let with_tools = tools.into_request();
    if with_tools.tools.is_empty() {
        fields::content::refuse_unusable(&body.get("messages"))?;
    }
    let system = system(&body.get("system"))?;
    messages.splice(..0, (!system.is_empty()).then_some(Message::System(system)));

    let (choice, thinking, output) =
        (body.object("tool_choice")?, body.object("thinking")?, body.object("output_config")?);
    let think = match thinking.get("type").optional()? {
        None | Some("disabled") => false,
        Some("enabled" | "adaptive" | "between_tools") => true,
        Some(_) => return Err(thinking.get("type").fault("must be enabled, adaptive, between_tools or disabled")),
    };
    Ok(fields::stable_first(fields::continued(Request {
        messages,
        tool_choice: tool_choice(&choice)?,
        single_call: choice.get("disable_parallel_tool_use").flag()?,
        schema: fields::format(&output.object("format")?.or(body.object("output_format")?))?,
        think,
        reasoning_budget: thinking.get("budget_tokens").optional()?.or(fields::effort(&output.get("effort"))?.1),
        max_tokens: fields::max_tokens(&body.get("max_tokens"))?,
        stop: fields::stop(&body.get("stop_sequences"))?,
        sampling: fields::sampling(body)?,
        ..with_tools
    })))
}

pub fn asks_for_caching(json: &Value) -> bool {
    match json {
        Value::Object(keys) => json["cache_control"].is_object() || keys.values().any(asks_for_caching),
        Value::Array(items) => items.iter().any(asks_for_caching),
        _ => false,
    }
}

/// Reads the system prompt, without the attribution line that Claude Code puts first. That line changes with each
/// session, and would leave nothing of the prompt for the KV cache to reuse.
fn system(field: &Field) -> Result<String, Error> {
    let text = field.content()?;
    let rest = text.strip_prefix(ATTRIBUTION).map(|line| line.split_once('\n').map_or("", |(_, rest)| rest).to_owned());
    Ok(rest.unwrap_or(text))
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
