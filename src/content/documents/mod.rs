//! Extracts the text of documents. Each format has a reader, which leaves the parsing to a library.

mod mail;
mod office;
mod open_document;
mod pdf;
#[cfg(test)]
mod tests;
mod web;

use office_oxide::DocumentFormat;

use super::{ContentError, Text};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    Pdf,
    Office(DocumentFormat),
    OpenDocument,
    Epub,
    Html,
    Mail,
    Mailbox,
}

impl Format {
    pub(super) fn of(extension: &str) -> Option<Self> {
        Some(match extension {
            "pdf" => Self::Pdf,
            "docx" | "docm" => Self::Office(DocumentFormat::Docx),
            "doc" => Self::Office(DocumentFormat::Doc),
            "pptx" | "ppsx" => Self::Office(DocumentFormat::Pptx),
            "ppt" => Self::Office(DocumentFormat::Ppt),
            "odt" | "odp" => Self::OpenDocument,
            "epub" => Self::Epub,
            "html" | "htm" | "xhtml" => Self::Html,
            "eml" => Self::Mail,
            "mbox" => Self::Mailbox,
            _ => return None,
        })
    }

    pub(super) fn is_binary(self) -> bool {
        !matches!(self, Self::Html | Self::Mail | Self::Mailbox)
    }

    pub(super) fn read(self, bytes: &[u8]) -> Result<Text, ContentError> {
        match self {
            Self::Pdf => pdf::read(bytes),
            Self::Office(format) => office::read(bytes, format),
            Self::OpenDocument => open_document::read(bytes),
            Self::Epub => web::read_epub(bytes),
            Self::Html => web::read_html(bytes),
            Self::Mail => mail::read_message(bytes).map(Text::from),
            Self::Mailbox => mail::read_mailbox(bytes),
        }
    }
}

/// Joins pages into one text and records where each starts.
fn paged(pages: impl IntoIterator<Item = String>) -> Text {
    let mut text = Text::default();
    let mut lines = 0;
    for page in pages {
        let page = tidied(&page) + "\n";
        text.page_starts.push(lines);
        lines += page.lines().count();
        text.body += &page;
    }
    text
}

/// Trims each line, ends it with a newline, and collapses runs of empty lines into one.
fn tidied(text: &str) -> String {
    let mut lines: Vec<_> = text.trim().lines().map(str::trim).collect();
    lines.dedup_by(|line, before| line.is_empty() && before.is_empty());
    lines.into_iter().flat_map(|line| [line, "\n"]).collect::<String>().replace('\0', "")
}
