//! Reads files as text, passages, tables or symbols, and maintains the search index over a folder's files.
//!
//! This crate knows nothing about models or tools. It takes a file's name and bytes, and the name selects the parser.
//! Its API is public for `benches/` and may change in any release.

#[macro_use]
extern crate claw_util;

pub mod code;
pub mod documents;
pub mod encoding;
pub mod index;
pub mod isolation;
pub mod logs;
pub mod passages;
pub mod tables;
pub mod words;

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Size of the largest file that is read whole.
pub const MAX_FILE_BYTES: u64 = 256 << 20;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    Code,
    Document(documents::Format),
    Table(tables::Format),
}

/// The reason why a file cannot be read or written. Each message is worded to follow the file's name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum ContentError {
    #[error("is a binary file, not text")]
    Binary,
    #[error("is over the limit of {} MiB; split it", .0 >> 20)]
    TooLarge(u64),
    #[error("is protected by a password; save a copy without one")]
    Password,
    #[error("is a scan, with pictures and no text; run it through OCR first")]
    Scan,
    #[error("is damaged, or not what its name says ({0}); open it, and save it again")]
    Damaged(String),
    #[error("took over {0} s to read; split it")]
    TimedOut(u64),
    #[error("has no table")]
    NoTable,
    #[error("{0}")]
    Other(String),
}

/// The text of a file of any kind, with `\n` for every line end.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Text {
    pub body: String,
    /// The 0-based first line of each page or slide. It is empty for most kinds of file.
    pub page_starts: Vec<usize>,
    /// The 1-based numbers of the pages that yielded no text.
    pub unread_pages: Vec<usize>,
}

impl Kind {
    pub fn of(path: &str) -> Self {
        let extension = extension(path);
        let code = code::is_code(&extension).then_some(Self::Code);
        let document = documents::Format::of(&extension).map(Self::Document);
        code.or(document).or(tables::Format::of(&extension).map(Self::Table)).unwrap_or(Self::Text)
    }

    /// True if the file's raw bytes cannot be shown or edited as text.
    pub fn is_binary(self) -> bool {
        match self {
            Self::Document(format) => format.is_binary(),
            Self::Table(format) => format.is_binary(),
            Self::Text | Self::Code => false,
        }
    }
}

impl ContentError {
    fn damaged(cause: impl ToString) -> Self {
        match cause.to_string() {
            cause if cause.to_lowercase().contains("password") || cause.contains("ncrypt") => Self::Password,
            cause => Self::Damaged(format!("{cause:.120}")),
        }
    }
}

impl Text {
    pub fn read(path: &str, bytes: &[u8]) -> Result<Self, ContentError> {
        Self::read_within(path, bytes, isolation::TIME_LIMIT)
    }

    pub fn read_within(path: &str, bytes: &[u8], time: Duration) -> Result<Self, ContentError> {
        match Kind::of(path) {
            Kind::Document(_) => isolation::document(path, bytes, time),
            Kind::Table(tables::Format::Workbook) => Ok(tables::as_text(&isolation::sheets(path, bytes, time)?).into()),
            _ => Self::plain(bytes),
        }
    }

    pub fn plain(bytes: &[u8]) -> Result<Self, ContentError> {
        Ok(encoding::decode_text(bytes)?.replace("\r\n", "\n").into())
    }

    /// Returns the 1-based page that contains a 0-based line, or `None` if the text has no pages.
    pub fn page_of(&self, line: usize) -> Option<usize> {
        Some(self.page_starts.partition_point(|&start| start <= line)).filter(|&page| page > 0)
    }

    /// Returns a warning that lists the pages without readable text, if there are any.
    pub fn caveat(&self) -> Option<String> {
        let pages: Vec<_> = self.unread_pages.iter().take(8).map(usize::to_string).collect();
        let more = if self.unread_pages.len() > pages.len() { " and more" } else { "" };
        (!pages.is_empty()).then(|| format!("No text could be read on page {}{more}.", pages.join(", ")))
    }
}

impl From<String> for Text {
    fn from(body: String) -> Self {
        Self { body, ..Self::default() }
    }
}

/// Returns a path's extension in lower case, without the dot.
pub fn extension(path: &str) -> String {
    std::path::Path::new(path).extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
