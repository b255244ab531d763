//! The text of a file, with its pages.

use serde::{Deserialize, Serialize};

use super::encoding;
use super::error::ContentError;

/// The text of a file of any kind, with `\n` for every line end.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Text {
    pub body: String,
    /// The 0-based first line of each page or slide. It is empty for most kinds of file.
    pub page_starts: Vec<usize>,
    /// The 1-based numbers of the pages that yielded no text.
    pub unread_pages: Vec<usize>,
}

impl Text {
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
