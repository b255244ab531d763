//! Reads the content of messages and tool results. A part that the model cannot take becomes a short note, because a
//! client sends its whole history each time, and a refusal would fail every later request too. Only the last user
//! message of a request without tools is refused for such a part, since the question is about it.

use serde_json::Value;

use claw_chat::{Content, Error, Field, MAX_IMAGES, Message, Part, Request};

/// The oldest images are left out this many at a time, so that the start of a long history seldom changes.
const IMAGES_DROPPED_TOGETHER: usize = 8;

/// Reads a string, or a list of parts.
pub fn parts(content: &Field) -> Result<Content, Error> {
    Content::from_json(content, part)
}

pub fn part(part: &Field) -> Result<Part, Error> {
    match other_media(part.value) {
        Some(what) => Ok(Part::Text(left_out(what))),
        None if is_image(part.value) => Ok(Part::from_json(part).unwrap_or_else(unusable)),
        None => part.part().map(Part::Text),
    }
}

/// Reads the content of a message that can have no images.
pub fn text(content: &Field) -> Result<String, Error> {
    parts(content).map(as_text)
}

pub fn as_text(mut content: Content) -> String {
    content.replace_images(|_| Part::Text(image_note("only a user's message or a tool's result can have one")));
    content.to_string()
}

/// Reads a message of Chat Completions or of ollama, whose images are in a list of their own.
pub fn message(message: Field) -> Result<Message, Error> {
    let images = message.get("images").each(|image| Ok(image.image().map_or_else(unusable, Part::Image)))?;
    let content = images.into_iter().chain(parts(&message.get("content"))?).collect();
    let takes_images = matches!(message.value["role"].as_str(), Some("user" | "tool" | "function"));
    Message::with_content(&message, if takes_images { content } else { as_text(content).into() })
}

/// Reads the `messages` and the tools of such a request, each message with `read`.
pub fn conversation(body: &Field, read: fn(Field) -> Result<Message, Error>) -> Result<Request, Error> {
    let request = Request { messages: body.get("messages").each(read)?, ..Request::with_tools(body)? };
    if request.messages.is_empty() {
        return Err(body.get("messages").fault("must list at least one message"));
    } else if request.tools.is_empty() {
        refuse_unusable(&body.get("messages"))?;
    }
    Ok(request)
}

/// Returns the note that tells the model of something that it cannot read, such as "A recording".
pub fn left_out(what: &str) -> String {
    format!("[{what} was left out, because this model cannot read it.]")
}

fn image_note(reason: &str) -> String {
    format!("[An image was left out, because {reason}.]")
}

fn unusable(error: Error) -> Part {
    Part::Text(match error {
        Error::InvalidField { reason, .. } => image_note(&format!("it {reason}")),
        _ => left_out("An image"),
    })
}

/// Replaces the images that the model cannot take with notes: all of them if it is blind, and otherwise the oldest
/// ones beyond the limit.
pub fn fit_images(mut request: Request, model_sees: bool) -> Result<Request, Error> {
    let question = request.messages.iter().rfind(|message| matches!(message, Message::User(_)));
    let question = question.and_then(Message::content).filter(|_| request.tools.is_empty());
    let count = request.images().count();
    let spare = count - question.map_or(0, |content| content.images().count());
    let (excess, note) = match model_sees {
        true => {
            let excess = count.saturating_sub(MAX_IMAGES).next_multiple_of(IMAGES_DROPPED_TOGETHER);
            (excess, image_note("there are too many"))
        }
        false => (count, left_out("An image")),
    };
    let mut to_drop = 0..excess.min(spare);
    for content in request.messages.iter_mut().filter_map(Message::content_mut).filter(|it| it.has_images()) {
        content.replace_images(|image| to_drop.next().map_or(Part::Image(image), |_| Part::Text(note.clone())));
    }
    request.check_images(model_sees).map(|()| request)
}

/// Refuses a recording, a file or an unusable image in the last user message. It is for a request without tools.
pub fn refuse_unusable(messages: &Field) -> Result<(), Error> {
    if !messages.value.is_array() {
        return Ok(());
    }
    let Some(last) = messages.each(Ok)?.into_iter().rfind(|message| message.value["role"] == "user") else {
        return Ok(());
    };
    last.get("images").each(|image| image.image().map(drop))?;
    refuse_parts(&last.get("content"))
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
            (kind, _) if kind == Some("document") || is_image(part.value) || other_media(part.value).is_some() => {
                Part::from_json(&part)?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn is_image(part: &Value) -> bool {
    matches!(part["type"].as_str(), Some("image" | "image_url" | "input_image"))
}

/// Names a part that is neither text nor an image.
fn other_media(part: &Value) -> Option<&'static str> {
    match part["type"].as_str()? {
        "input_audio" => Some("A recording"),
        "file" | "input_file" | "container_upload" => Some("A file"),
        "encrypted_content" => Some("An encrypted part"),
        _ => None,
    }
}
