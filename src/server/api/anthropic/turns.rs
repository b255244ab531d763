//! Converts the turns of a Messages request, with all their kinds of content blocks, to claw's own messages.

use super::tools::Tools;
use crate::api::fields::content;
use claw_chat::{Error, Field, Message, Reply, ToolCall};

pub fn turn(turn: &Field, tools: &mut Tools) -> Result<Vec<Message>, Error> {
    let content = turn.get("content");
    match turn.get("role").required()? {
        "user" if content.value.is_array() => content.each(|block| from_user(&block, tools)),
        "user" => Ok(vec![Message::User(content.required()?)]),
        "assistant" => Ok(vec![Message::Assistant(from_assistant(&content, tools)?)]),
        "system" => Ok(Vec::from_iter(Some(text(&content, tools)?).filter(|it| !it.is_empty()).map(Message::System))),
        _ => Err(turn.get("role").fault("must be user, assistant or system")),
    }
}

fn from_user(block: &Field, tools: &mut Tools) -> Result<Message, Error> {
    if block.value["type"] != "tool_result" {
        return block_text(block, tools).map(Message::User);
    }
    let lead = if block.get("is_error").flag()? { "Error: " } else { "" };
    let content = lead.to_owned() + &text(&block.get("content"), tools)?;
    Ok(Message::Tool { call_id: block.get("tool_use_id").required()?, content })
}

fn from_assistant(content: &Field, tools: &mut Tools) -> Result<Reply, Error> {
    let mut reply = Reply::default();
    if !content.value.is_array() {
        return Ok(Reply { text: content.required()?, ..reply });
    }
    content.each(|block| {
        match block.get("type").required()? {
            "thinking" => reply.reasoning += &block.get("thinking").text()?,
            "tool_use" => reply.calls.push(ToolCall {
                id: block.get("id").required()?,
                name: block.get("name").required()?,
                arguments: block.get("input").value.to_string(),
            }),
            "compaction" => reply.text += &block.get("content").text()?,
            // Of a server's search for tools, only the tools that it found still matter.
            "tool_search_tool_result" => reply.text += &text(&block.get("content").get("tool_references"), tools)?,
            // A conversation that began on Anthropic's servers can have their tools' calls and results. The text that
            // follows says what came of them.
            "redacted_thinking" | "fallback" | "server_tool_use" | "mcp_tool_use" | "mcp_tool_listing" => {}
            kind if str::ends_with(kind, "_tool_result") => {}
            _ => reply.text += &block_text(&block, tools)?,
        }
        Ok(())
    })?;
    Ok(reply)
}

/// Reads a string, or a list of blocks, which are joined with newlines.
fn text(content: &Field, tools: &mut Tools) -> Result<String, Error> {
    if content.value.is_array() { Ok(content.each(|it| block_text(&it, tools))?.join("\n")) } else { content.text() }
}

fn block_text(block: &Field, tools: &mut Tools) -> Result<String, Error> {
    match block.get("type").required()? {
        "document" => {
            let source = block.object("source")?;
            let body = match source.get("type").optional()? {
                Some("text") => source.get("data").text()?,
                Some("content") => content::text(&source.get("content"))?,
                _ => content::left_out("A document"),
            };
            Ok(lines([block.get("title").text()?, block.get("context").text()?, body]))
        }
        "search_result" => {
            Ok(lines([block.get("title").text()?, block.get("source").text()?, content::text(&block.get("content"))?]))
        }
        "browser_state" => Ok(content::left_out("The state of a browser")),
        "tool_reference" => Ok(tools.refer(block.get("tool_name").required()?)),
        "tool_addition" => tools.add(&block.object("tool")?),
        "tool_removal" => tools.remove(&block.object("tool")?),
        _ => content::part(block),
    }
}

fn lines(texts: [String; 3]) -> String {
    Vec::from_iter(texts.into_iter().filter(|text| !text.is_empty())).join("\n")
}
