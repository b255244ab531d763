//! Converts an OpenAI Responses request to claw's own request type.

use axum::http::StatusCode;

use crate::ApiError;
use crate::api::{ResponseStore, fields};
use claw_chat::{Error, Field, Message, Reply, Request, ToolCall};

/// Returns the conversation so far, and the approximate size in bytes of the part that comes from earlier responses.
pub fn history(body: &Field, store: &ResponseStore) -> Result<(Vec<Message>, usize), ApiError> {
    let (mut messages, bytes) = match body.get("previous_response_id").optional()? {
        Some(id) => store.response(id).map(|kept| (kept.history.clone(), kept.bytes)).map_err(|mut failure| {
            (failure.status, failure.code) = (StatusCode::BAD_REQUEST, "previous_response_not_found");
            failure.in_field("previous_response_id")
        })?,
        None => (Vec::new(), 0),
    };
    let input = body.get("input");
    match input.value.as_str() {
        Some(text) => messages.push(Message::User(text.to_owned())),
        None if input.value.as_array().is_some_and(|items| items.len() > claw_chat_format::MAX_MESSAGES) => {
            return Err(input.fault(format!("has over {} items; send fewer", claw_chat_format::MAX_MESSAGES)).into());
        }
        None => messages.extend(input.each(|field| item(&field, store))?),
    }
    if messages.is_empty() {
        return Err(input.fault("is missing").into());
    }
    Ok((messages, bytes))
}

/// Converts one input item to a message. Consecutive assistant messages need no merging here, because a chat template
/// receives them as one turn.
fn item(item: &Field, store: &ResponseStore) -> Result<Message, Error> {
    let said = |reply: Reply| Ok(Message::Assistant(reply));
    let is_message = item.get("role").is_given() || !item.get("id").is_given();
    match item.get("type").optional()?.unwrap_or(if is_message { "message" } else { "item_reference" }) {
        "message" => Message::from_json(item.clone()),
        "reasoning" => {
            said(Reply { reasoning: item.get("content").or(item.get("summary")).content()?, ..Reply::default() })
        }
        "function_call" => {
            let [id, name, arguments] = ["call_id", "name", "arguments"].map(|key| item.get(key).required());
            said(Reply { calls: vec![ToolCall { id: id?, name: name?, arguments: arguments? }], ..Reply::default() })
        }
        "function_call_output" => {
            Ok(Message::Tool { call_id: item.get("call_id").required()?, content: item.get("output").content()? })
        }
        "item_reference" => match store.item(item.get("id").required()?) {
            Some(kept) => self::item(&Field::root(&kept), store),
            None => Err(item.get("id").fault("names no item that is still kept; send the item itself")),
        },
        kind => Err(item.get("type").fault(format!("is {kind:?}, which claw does not have; leave this item out"))),
    }
}

pub fn request(body: &Field, history: &[Message]) -> Result<Request, Error> {
    body.without(&["background", "conversation", "prompt", "context_management", "moderation"])?;
    if body.get("truncation").optional()?.is_some_and(|mode: &str| mode != "disabled") {
        return Err(body.get("truncation").fault("can only be disabled, since claw never cuts a prompt"));
    }
    let instructions = body.get("instructions").optional()?.map(Message::System);
    let (think, reasoning_budget) = fields::effort(&body.object("reasoning")?.get("effort"))?;
    let wants_logprobs = body.get("include").texts()?.iter().any(|what| what == "message.output_text.logprobs");
    Ok(Request {
        messages: instructions.into_iter().chain(history.iter().cloned()).collect(),
        schema: fields::format(&body.object("text")?.object("format")?)?,
        think,
        reasoning_budget,
        max_tokens: fields::max_tokens(&body.get("max_output_tokens"))?,
        sampling: fields::sampling(body)?,
        logprobs: fields::top_logprobs(&body.get("top_logprobs"), wants_logprobs)?,
        ..Request::with_tools(body)?
    })
}
