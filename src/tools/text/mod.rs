//! Text files as people save them, and their lines as a model sees them.

mod control_chars;
mod document;
mod lines;

pub use control_chars::escape_control_chars;
pub use document::Document;
pub use lines::{Lines, Piece};

/// The most that is shown of a line that is only being pointed at.
const EXCERPT_BYTES: usize = 200;

pub fn numbered(line: u64, text: &str) -> String {
    format!("{line}| {text}")
}

/// A search result: the line, or the part of it around the byte `focus`.
pub fn hit(path: &str, line: u64, text: &str, focus: usize) -> String {
    format!("{path}:{}", numbered(line, &excerpt(text, focus)))
}

/// A short line as it is; of a long one, the part around the byte `focus`.
pub fn excerpt(text: &str, focus: usize) -> String {
    let latest_start = text.len().saturating_sub(EXCERPT_BYTES);
    let start = text.ceil_char_boundary(focus.saturating_sub(EXCERPT_BYTES / 4).min(latest_start));
    let end = text.floor_char_boundary(start + EXCERPT_BYTES);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", mark(start > 0), &text[start..end], mark(end < text.len()))
}

/// `1 line`, `2 lines`.
pub fn count_lines(text: &str) -> String {
    match text.lines().count() {
        1 => "1 line".to_owned(),
        count => format!("{count} lines"),
    }
}
