//! Extracts the text of documents. Each format has a reader, which leaves the parsing to a library.

mod mail;
mod office;
mod open_document;
mod page_image;
mod pages;
mod pdf;
#[cfg(test)]
mod tests;
mod web;

use office_oxide::DocumentFormat;

use super::error::ContentError;
use super::text::Text;
pub(super) use page_image::page_image;
pub(super) use pages::{paged, tidied};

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
