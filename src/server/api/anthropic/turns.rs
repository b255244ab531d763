//! Converts the turns of a Messages request, with all their kinds of content blocks, to claw's own messages.

use super::tools::Tools;
use crate::api::fields::content;
use claw_chat::{Content, Error, Field, Message, Part, Reply, ToolCall};

pub fn turn(turn: &Field, tools: &mut Tools) -> Result<Vec<Message>, Error> {
    let content = turn.get("content");
    match turn.get("role").required()? {
        "user" if content.value.is_array() => content.each(|block| from_user(&block, tools)).map(joined_at_images),
        "user" => Ok(vec![Message::user(content.required::<&str>()?)]),
        "assistant" => Ok(vec![Message::Assistant(from_assistant(&content, tools)?)]),
        "system" => Ok(Vec::from_iter(Some(text(&content, tools)?).filter(|it| !it.is_empty()).map(Message::System))),
        _ => Err(turn.get("role").fault("must be user, assistant or system")),
    }
}

fn from_user(block: &Field, tools: &mut Tools) -> Result<Message, Error> {
    if block.value["type"] != "tool_result" {
        return read_block(block, tools).map(Message::User);
    }
    let mut content = blocks(&block.get("content"), tools)?;
    if block.get("is_error").flag()? {
        let mut marked = Content::from("Error: ");
        for part in content {
            match part {
                Part::Text(text) => marked.push_str(&text),
                image => marked.push(image),
            }
        }
        content = marked;
    }
    Ok(Message::Tool { call_id: block.get("tool_use_id").required()?, content })
}

/// Makes one message of an image and the user's blocks after it, which ask about it.
fn joined_at_images(blocks: Vec<Message>) -> Vec<Message> {
    let mut messages = Vec::new();
    for block in blocks {
        match (messages.last_mut(), block) {
            (Some(Message::User(earlier)), Message::User(content)) if earlier.has_images() => {
                content.into_iter().for_each(|part| earlier.push(part));
            }
            (_, block) => messages.push(block),
        }
    }
    messages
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
            _ => reply.text += &content::as_text(read_block(&block, tools)?),
        }
        Ok(())
    })?;
    Ok(reply)
}

fn text(content: &Field, tools: &mut Tools) -> Result<String, Error> {
    blocks(content, tools).map(content::as_text)
}

/// Reads a string, or a list of blocks.
fn blocks(content: &Field, tools: &mut Tools) -> Result<Content, Error> {
    if !content.value.is_array() {
        return content.text().map(Content::from);
    }
    Ok(content.each(|block| read_block(&block, tools))?.into_iter().flatten().collect())
}

fn read_block(block: &Field, tools: &mut Tools) -> Result<Content, Error> {
    Ok(match block.get("type").required()? {
        "document" => {
            let source = block.object("source")?;
            let body = match source.get("type").optional()? {
                Some("text") => source.get("data").text()?.into(),
                Some("content") => content::parts(&source.get("content"))?,
                _ => content::left_out("A document").into(),
            };
            headed(block, ["title", "context"], body)?
        }
        "search_result" => headed(block, ["title", "source"], content::parts(&block.get("content"))?)?,
        "browser_state" => content::left_out("The state of a browser").into(),
        "tool_reference" => tools.refer(block.get("tool_name").required()?).into(),
        "tool_addition" => tools.add(&block.object("tool")?)?.into(),
        "tool_removal" => tools.remove(&block.object("tool")?)?.into(),
        _ => Content::from_iter([content::part(block)?]),
    })
}

/// Returns `body` after the block's texts under `keys`, each on a line.
fn headed(block: &Field, keys: [&str; 2], body: Content) -> Result<Content, Error> {
    let headings = keys.into_iter().map(|key| block.get(key).text().map(Part::Text));
    headings.chain(body.into_iter().map(Ok)).collect()
}
