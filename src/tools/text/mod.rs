//! Reads and writes text files in their own encodings, and formats their lines for a model.

mod document;
mod lines;

pub use claw_util::escape_control_chars;
pub use document::Document;
pub use lines::{Lines, Piece};

/// Maximum number of bytes shown of a line in an excerpt, such as a search result.
const EXCERPT_BYTES: usize = 200;

pub fn numbered(line: u64, text: &str) -> String {
    format!("{line}| {text}")
}

/// Formats a search result: the path, the line number, and the line or its part around the byte offset `focus`.
pub fn hit(path: &str, line: u64, text: &str, focus: usize) -> String {
    format!("{path}:{}", numbered(line, &excerpt(text, focus)))
}

/// Returns a short line unchanged, or the part of a long line around the byte offset `focus`.
pub fn excerpt(text: &str, focus: usize) -> String {
    let latest_start = text.len().saturating_sub(EXCERPT_BYTES);
    let start = text.ceil_char_boundary(focus.saturating_sub(EXCERPT_BYTES / 4).min(latest_start));
    let end = text.floor_char_boundary(start + EXCERPT_BYTES);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", mark(start > 0), &text[start..end], mark(end < text.len()))
}

/// Returns the number of lines in `text` as a phrase, such as `1 line` or `2 lines`.
pub fn count_lines(text: &str) -> String {
    match text.lines().count() {
        1 => "1 line".to_owned(),
        count => format!("{count} lines"),
    }
}
