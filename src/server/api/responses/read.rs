//! Converts an OpenAI Responses request to claw's own request type.

use axum::http::StatusCode;
use serde_json::json;

use super::tools::{INPUT, Origins, TOOL_SEARCH, Tools, flat_name};
use crate::ApiError;
use crate::api::ResponseStore;
use crate::api::fields::{self, content};
use claw_chat::{Content, Error, Field, Message, Part, Reply, Request, ToolCall};

/// A request's conversation, and the tools that it and the body declare.
pub struct Input {
    pub history: Vec<Message>,
    /// Approximate size in bytes of the part of `history` that comes from earlier responses.
    pub earlier_bytes: usize,
    tools: Tools,
}

impl Input {
    pub fn read(body: &Field, store: &ResponseStore) -> Result<Self, ApiError> {
        let (history, earlier_bytes) = match body.get("previous_response_id").optional()? {
            Some(id) => store.response(id).map(|kept| (kept.history.clone(), kept.bytes)).map_err(|mut failure| {
                (failure.status, failure.code) = (StatusCode::BAD_REQUEST, "previous_response_not_found");
                failure.in_field("previous_response_id")
            })?,
            None => (Vec::new(), 0),
        };
        let mut input = Self { history, earlier_bytes, tools: Tools::default() };
        input.tools.declare(&body.get("tools"))?;
        let items = body.get("input");
        match items.value.as_str() {
            Some(text) => input.history.push(Message::user(text)),
            None if items.value.as_array().is_some_and(|items| items.len() > claw_chat_format::MAX_MESSAGES) => {
                let reason = format!("has over {} items; send fewer", claw_chat_format::MAX_MESSAGES);
                return Err(items.fault(reason).into());
            }
            None => drop(items.each(|item| input.add(&item, store))?),
        }
        if input.history.is_empty() {
            return Err(items.fault("is missing").into());
        }
        Ok(input)
    }

    /// Returns the request for the model, and the origins of its tools. The tools move out of this value.
    pub fn request(&mut self, body: &Field) -> Result<(Request, Origins), Error> {
        body.without(&["background", "conversation", "prompt", "context_management", "moderation"])?;
        if body.get("truncation").optional()?.is_some_and(|mode: &str| mode != "disabled") {
            return Err(body.get("truncation").fault("can only be disabled, since claw never cuts a prompt"));
        }
        let instructions = body.get("instructions").optional()?.map(Message::System);
        let (think, reasoning_budget) = fields::effort(&effort(body)?)?;
        let wants_logprobs = body.get("include").texts()?.iter().any(|what| what == "message.output_text.logprobs");
        let (with_tools, origins) = std::mem::take(&mut self.tools).into_request(body)?;
        if with_tools.tools.is_empty() {
            content::refuse_unusable(&body.get("input"))?;
        }
        let request = Request {
            messages: instructions.into_iter().chain(self.history.iter().cloned()).collect(),
            schema: fields::format(&body.object("text")?.object("format")?)?,
            think,
            reasoning_budget,
            max_tokens: fields::max_tokens(&body.get("max_output_tokens"))?,
            sampling: fields::sampling(body)?,
            logprobs: fields::top_logprobs(&body.get("top_logprobs"), wants_logprobs)?,
            ..with_tools
        };
        Ok((fields::stable_first(request), origins))
    }

    /// Adds one input item. Consecutive assistant messages need no merging here, because a chat template receives them
    /// as one turn.
    fn add(&mut self, item: &Field, store: &ResponseStore) -> Result<(), Error> {
        let is_message = item.get("role").is_given() || !item.get("id").is_given();
        let kind = item.get("type").optional()?.unwrap_or(if is_message { "message" } else { "item_reference" });
        let message = match kind {
            "message" => content::message(item.clone())?,
            "agent_message" => {
                let text = content::text(&item.get("content"))?;
                Message::user(format!("Message from the agent {}:\n{text}", item.get("author").text()?))
            }
            "reasoning" => {
                let reasoning = item.get("content").or(item.get("summary")).content()?;
                Message::Assistant(Reply { reasoning, ..Reply::default() })
            }
            "function_call" => call(item, called_name(item)?, item.get("arguments").required()?)?,
            "custom_tool_call" => {
                let input: &str = item.get("input").required()?;
                call(item, called_name(item)?, json!({INPUT: input}).to_string())?
            }
            "tool_search_call" => call(item, TOOL_SEARCH.into(), item.get("arguments").value.to_string())?,
            "local_shell_call" => call(item, "local_shell".into(), item.get("action").value.to_string())?,
            "function_call_output" | "custom_tool_call_output" => result(item, content::parts(&item.get("output"))?)?,
            "local_shell_call_output" => Message::Tool {
                call_id: item.get("call_id").or(item.get("id")).required()?,
                content: content::parts(&item.get("output"))?,
            },
            "tool_search_output" => {
                let found = self.tools.load(&item.get("tools"))?;
                result(item, if found.is_empty() { "No tool was found.".into() } else { found.into() })?
            }
            "additional_tools" if self.history.is_empty() => return self.tools.redeclare(&item.get("tools")),
            "additional_tools" => Message::System(self.tools.load(&item.get("tools"))?),
            "compaction" | "compaction_summary" | "context_compaction" => {
                Message::user(content::left_out("An encrypted summary of the earlier conversation"))
            }
            "configuration_update" | "other" => return Ok(()),
            // A conversation that began on OpenAI's servers can have calls of hosted tools, which have no results here.
            "web_search_call"
            | "file_search_call"
            | "image_generation_call"
            | "code_interpreter_call"
            | "mcp_call"
            | "mcp_list_tools" => return Ok(()),
            "item_reference" => {
                let missing = || item.get("id").fault("names no item that is still kept; send the item itself");
                return self.add(&Field::root(&store.item(item.get("id").required()?).ok_or_else(missing)?), store);
            }
            _ => {
                let reason = format!("is {kind:?}, which claw does not have; leave this item out");
                return Err(item.get("type").fault(reason));
            }
        };
        self.history.push(message);
        Ok(())
    }
}

/// Returns the reasoning effort: that of the last configuration update that sets one, or else the body's.
fn effort<'a>(body: &Field<'a>) -> Result<Field<'a>, Error> {
    let mut effort = body.object("reasoning")?.get("effort");
    if body.value["input"].is_array() {
        let items = body.get("input").each(Ok)?;
        for update in items.iter().filter(|item| item.value["type"] == "configuration_update") {
            effort = update.object("reasoning")?.get("effort").or(effort);
        }
    }
    Ok(effort)
}

fn called_name(item: &Field) -> Result<String, Error> {
    Ok(flat_name(item.get("namespace").optional()?, item.get("name").required()?))
}

fn call(item: &Field, name: String, arguments: String) -> Result<Message, Error> {
    let id = item.get("call_id").or(item.get("id")).text()?;
    Ok(Message::Assistant(Reply { calls: vec![ToolCall { id, name, arguments }], ..Reply::default() }))
}

/// Converts a tool's output. Codex sends one without a call for an event that the model did not ask for.
fn result(item: &Field, content: Content) -> Result<Message, Error> {
    Ok(match item.get("call_id").optional()? {
        Some(call_id) => Message::Tool { call_id, content },
        None => Message::User([Part::Text("Result of a tool:".into())].into_iter().chain(content).collect()),
    })
}
