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

/// Returns a chat completions body with notes in place of its media, or `None` if there are none to replace. Media in
/// the last message of a request without tools stay, to be refused: the question is about them.
pub fn with_notes(body: &Value) -> Option<Value> {
    let messages = body["messages"].as_array()?;
    let has_tools = body["tools"].as_array().is_some_and(|tools| !tools.is_empty());
    let count = messages.len().saturating_sub(usize::from(!has_tools));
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

fn media_note(part: &Value) -> Option<String> {
    Some(left_out(match part["type"].as_str()? {
        "image" | "image_url" | "input_image" => "An image",
        "input_audio" => "A recording",
        "file" | "input_file" | "container_upload" => "A file",
        "encrypted_content" => "An encrypted part",
        _ => return None,
    }))
}
