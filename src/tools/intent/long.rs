//! Processes texts that are too long for one prompt by sending them to the model in parts.

use std::time::Instant;

use serde_json::json;

use super::Context;
use crate::ToolError;
use claw_chat::{FinishReason, Request};
use claw_content::logs;
use claw_content::passages::split;
use claw_prompts::fenced;

/// Maximum number of parts in one text. On a CPU, this many already take half a day.
const MAX_PARTS: usize = 2000;
/// Size of the parts that are translated or rewritten. A small model handles this much without omitting anything.
const TRANSFORMED_BYTES: usize = 1200;
const MIN_NOTE_TOKENS: usize = 100;
const MAX_NOTE_TOKENS: usize = 400;

/// Shortens a text to `max_bytes`, or returns it unchanged if it fits. A log first has its repeats collapsed. Then
/// the text is replaced by the model's notes on each part, repeatedly, until it fits.
pub(super) async fn condense(
    context: &mut Context<'_>,
    title: &str,
    text: &str,
    question: &str,
    max_bytes: usize,
) -> Result<String, ToolError> {
    if text.len() <= max_bytes {
        return Ok(text.to_owned());
    }
    let mut text = logs::collapsed(text).unwrap_or_else(|| text.to_owned());
    while text.len() > max_bytes {
        let parts = parts(title, &text, part_bytes(context))?;
        let max_tokens = (max_bytes / 4 / parts.len()).clamp(MIN_NOTE_TOKENS, MAX_NOTE_TOKENS);
        let notes = each_part(context, title, &parts, question, "file-notes.md", |_| max_tokens, |_| {}).await?;
        let notes = notes.iter().map(|(note, _)| note.as_str()).collect::<Vec<_>>().join("\n\n");
        if notes.len() >= text.len() {
            return Err(ToolError::tell_user(format!("The notes on {title} are no shorter than its text.")));
        }
        text = notes;
    }
    Ok(text)
}

/// Translates or rewrites the whole text, part by part.
pub(super) async fn transform(
    context: &mut Context<'_>,
    title: &str,
    text: &str,
    instruction: &str,
) -> Result<String, ToolError> {
    transform_showing(context, title, text, instruction, |_| {}).await
}

/// Like [`transform`], but also passes each part to `show` once it is done.
pub(super) async fn transform_showing(
    context: &mut Context<'_>,
    title: &str,
    text: &str,
    instruction: &str,
    show: impl FnMut(&str),
) -> Result<String, ToolError> {
    let parts = parts(title, text, TRANSFORMED_BYTES)?;
    let done =
        each_part(context, title, &parts, instruction, "file-transform.md", |part| part.len() + MAX_NOTE_TOKENS, show)
            .await?;
    if let Some(number) = done.iter().position(|(text, is_cut)| *is_cut || text.is_empty()) {
        return Err(ToolError::tell_user(format!("Part {} of {title} came out empty or endless.", number + 1)));
    }
    Ok(done.iter().zip(&parts).map(|((new, _), old)| format!("{new}{}", ending(old))).collect())
}

/// Extracts the requested items from each part of the text, and joins them without duplicate lines.
pub(super) async fn extract(
    context: &mut Context<'_>,
    title: &str,
    text: &str,
    question: &str,
) -> Result<String, ToolError> {
    let parts = parts(title, text, part_bytes(context) / 2)?;
    let found =
        each_part(context, title, &parts, question, "file-extract.md", |part| part.len() / 2 + MAX_NOTE_TOKENS, |_| {})
            .await?;
    let mut known = std::collections::HashSet::new();
    let lines = found.iter().flat_map(|(text, _)| text.lines()).filter(|line| line.contains(char::is_alphanumeric));
    Ok(lines.filter(|line| known.insert(*line)).collect::<Vec<_>>().join("\n"))
}

/// Returns the size of one part in bytes. A part takes at most half of the context window, even in a script that
/// needs one token for every two bytes.
fn part_bytes(context: &Context<'_>) -> usize {
    context.model.window().max(TRANSFORMED_BYTES)
}

fn parts<'t>(title: &str, text: &'t str, max_bytes: usize) -> Result<Vec<&'t str>, ToolError> {
    if text.len() / max_bytes > MAX_PARTS {
        return Err(ToolError::Unsolvable {
            problem: format!("{title} is over {MAX_PARTS} parts long."),
            advice: "Tell the user to split it, or to ask for one thing in it.",
        });
    }
    Ok(split(text, max_bytes, &[]).into_iter().map(|part| part.text).filter(|text| !text.trim().is_empty()).collect())
}

/// Prompts the model with each part in turn. Returns each reply, and whether the token limit cut it off.
async fn each_part(
    context: &mut Context<'_>,
    title: &str,
    parts: &[&str],
    question: &str,
    prompt: &str,
    max_tokens: impl Fn(&str) -> usize,
    mut show: impl FnMut(&str),
) -> Result<Vec<(String, bool)>, ToolError> {
    let started = Instant::now();
    let mut replies = Vec::new();
    for (done, part) in parts.iter().enumerate() {
        if parts.len() > 1 {
            context.note_progress(&format!("{title}: part"), done, parts.len(), started);
        }
        let values = json!({
            "path": title, "text": fenced(part.trim_matches('\n')), "question": question, "scope": context.scope,
            "words": max_tokens(part) / 2,
        });
        let messages = vec![context.prompt(prompt, question, values)?];
        let reply = context
            .model
            .complete(Request { messages, max_tokens: Some(max_tokens(part)), ..Request::default() })
            .await?;
        let text = reply.reply.text.trim();
        let unwrapped = claw_prompts::first_block(text)
            .filter(|_| text.starts_with("```") && !part.trim_start().starts_with("```"));
        let text = unwrapped.unwrap_or_else(|| text.to_owned());
        show(&format!("{text}{}", ending(part)));
        replies.push((text, reply.reason == Some(FinishReason::Length)));
    }
    Ok(replies)
}

/// Returns a part's trailing whitespace, including line endings.
fn ending(part: &str) -> &str {
    &part[part.trim_end().len()..]
}
