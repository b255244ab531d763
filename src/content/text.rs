//! The text of a file, with its pages.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::documents::{paged, tidied};
use super::error::ContentError;
use super::{Kind, encoding};

/// The text of a file of any kind, with `\n` for every line end.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Text {
    pub body: String,
    /// The 0-based first line of each page or slide. It is empty for most kinds of file.
    pub page_starts: Vec<usize>,
    /// The 1-based numbers of the pages that only a model can read. An image or a recording is one such page.
    pub unread_pages: Vec<usize>,
}

impl Text {
    pub fn plain(bytes: &[u8]) -> Result<Self, ContentError> {
        Ok(encoding::decode_text(bytes)?.replace("\r\n", "\n").into())
    }

    /// Returns the text of an image or a recording that no model has read.
    pub fn unread() -> Self {
        Self { unread_pages: vec![1], ..Self::default() }
    }

    /// Adds what a model has read from unread pages, by their numbers.
    #[must_use]
    pub fn with_pages(mut self, mut read: BTreeMap<usize, String>) -> Self {
        if read.is_empty() {
            return self;
        }
        self.unread_pages.retain(|page| !read.contains_key(page));
        if self.page_starts.is_empty() {
            return Self { body: tidied(&read.into_values().collect::<String>()), ..self };
        }
        let lines: Vec<_> = self.body.lines().collect();
        let ends = self.page_starts.iter().skip(1).copied().chain([lines.len()]);
        let page = |(number, (&start, end)): (usize, (&usize, usize))| {
            format!("{}\n{}", read.remove(&number).unwrap_or_default(), lines[start..end].join("\n"))
        };
        let whole = paged((1..).zip(self.page_starts.iter().zip(ends)).map(page));
        Self { unread_pages: self.unread_pages, ..whole }
    }

    /// Fails if all that the file at `path` holds is still unread.
    pub fn unless_unread(self, path: &str) -> Result<Self, ContentError> {
        match Kind::of(path) {
            _ if self.unread_pages.is_empty() || !self.body.trim().is_empty() => Ok(self),
            Kind::Image => Err(ContentError::Image),
            Kind::Recording => Err(ContentError::Recording),
            _ => Err(ContentError::Scan),
        }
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
