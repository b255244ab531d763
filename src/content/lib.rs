//! Reads files as text, passages, tables or symbols, and maintains the search index over a folder's files.
//!
//! This crate knows nothing about models or tools. It takes a file's name and bytes, and the name selects the parser.
//! Its API is public for `benches/` and may change in any release.

#[macro_use]
extern crate claw_util;

pub mod code;
pub mod documents;
pub mod encoding;
mod error;
mod file;
pub mod index;
pub mod isolation;
mod kind;
pub mod logs;
pub mod passages;
pub mod tables;
mod text;
pub mod words;

use std::time::Duration;

pub use error::ContentError;
pub use file::{MAX_FILE_BYTES, extension};
pub use kind::Kind;
pub use text::Text;

/// Reads a file as text. It fails for a scan, an image or a recording.
pub fn read_file(path: &str, bytes: &[u8]) -> Result<Text, ContentError> {
    read_text_layer(path, bytes, isolation::TIME_LIMIT)?.unless_unread(path)
}

/// Reads the text that a file holds as text. What only a model can read is listed in its `unread_pages`.
pub fn read_text_layer(path: &str, bytes: &[u8], time: Duration) -> Result<Text, ContentError> {
    match Kind::of(path) {
        Kind::Document(_) => isolation::document(path, bytes, time),
        Kind::Table(tables::Format::Workbook) => Ok(tables::as_text(&isolation::sheets(path, bytes, time)?).into()),
        Kind::Image | Kind::Recording => Ok(Text::unread()),
        _ => Text::plain(bytes),
    }
}
