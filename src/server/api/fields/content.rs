//! Reads the content of messages and tool results as text. A part that a text model cannot read becomes a short note,
//! because a client sends its whole history each time, and a refusal would fail every later request too.

use serde_json::{Value, json};

use claw_chat::{Error, Field};

/// Reads a string, or a list of parts, which are joined with newlines.
pub fn text(content: &Field) -> Result<String, Error> {
    if content.value.is_array() { Ok(content.each(|it| part(&it))?.join("\n")) } else { content.text() }
}

pub fn part(part: &Field) -> Result<String, Error> {
    media_note(part.value).map_or_else(|| part.part(), Ok)
}

/// Returns the note that tells the model of something that it cannot read, such as "An image".
pub fn left_out(what: &str) -> String {
    format!("[{what} was left out, because this model reads only text.]")
}

/// Does for the `images` of ollama's messages what [`with_notes`] does for content parts.
pub fn with_image_notes(body: &Value) -> Option<Value> {
    let has_images = |message: &Value| message["images"].as_array().is_some_and(|images| !images.is_empty());
    let count = noted_count(body);
    let mut body = body["messages"].as_array()?[..count].iter().any(has_images).then(|| body.clone())?;
    for message in body["messages"].as_array_mut()?.iter_mut().take(count).filter(|message| has_images(message)) {
        // Content that cannot be read stays, to be refused.
        let Ok(words) = text(&Field::root(&message["content"])) else { continue };
        let notes = message["images"].as_array().into_iter().flatten().map(|_| left_out("An image"));
        let lines: Vec<_> = Some(words).filter(|words| !words.is_empty()).into_iter().chain(notes).collect();
        message["content"] = lines.join("\n").into();
        message["images"] = Value::Null;
    }
    Some(body)
}

/// Returns how many of a body's messages get notes: all, except for the last one of a request without tools.
fn noted_count(body: &Value) -> usize {
    let has_tools = body["tools"].as_array().is_some_and(|tools| !tools.is_empty());
    body["messages"].as_array().map_or(0, Vec::len).saturating_sub(usize::from(!has_tools))
}

/// Returns a chat completions body with notes in place of its media, or `None` if there are none to replace. Media in
/// the last message of a request without tools stay, to be refused: the question is about them.
pub fn with_notes(body: &Value) -> Option<Value> {
    let messages = body["messages"].as_array()?;
    let count = noted_count(body);
    let mut parts = messages[..count].iter().filter_map(|message| message["content"].as_array()).flatten();
    let mut body = parts.any(|part| media_note(part).is_some()).then(|| body.clone())?;
    let messages = body["messages"].as_array_mut()?.iter_mut().take(count);
    for part in messages.filter_map(|message| message.get_mut("content")?.as_array_mut()).flatten() {
        if let Some(note) = media_note(part) {
            *part = json!({"type": "text", "text": note});
        }
    }
    Some(body)
}

/// Refuses an image, a recording or a file in the last user message. It is for a request without tools, whose question
/// is about them.
pub fn refuse_media(messages: &Field) -> Result<(), Error> {
    if !messages.value.is_array() {
        return Ok(());
    }
    let last = messages.each(Ok)?.into_iter().rfind(|message| message.value["role"] == "user");
    last.map_or(Ok(()), |message| refuse_parts(&message.get("content")))
}

fn refuse_parts(content: &Field) -> Result<(), Error> {
    if !content.value.is_array() {
        return Ok(());
    }
    for part in content.each(Ok)? {
        let source = part.get("source");
        match (part.value["type"].as_str(), source.value["type"].as_str()) {
            (Some("document"), Some("content")) => refuse_parts(&source.get("content"))?,
            (Some("document"), Some("text")) | (Some("encrypted_content"), _) => {}
            (kind, _) if kind == Some("document") || media_note(part.value).is_some() => drop(part.part()?),
            _ => {}
        }
    }
    Ok(())
}

fn media_note(part: &Value) -> Option<String> {
    Some(left_out(match part["type"].as_str()? {
        "image" | "image_url" | "input_image" => "An image",
        "input_audio" => "A recording",
        "file" | "input_file" | "container_upload" => "A file",
        "encrypted_content" => "An encrypted part",
        _ => return None,
    }))
}
