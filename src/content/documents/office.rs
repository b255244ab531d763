//! Extracts text from Word and PowerPoint files.

use std::io::Cursor;

use office_oxide::{Document, DocumentFormat};

use super::pages::{paged, tidied};
use crate::error::ContentError;
use crate::text::Text;

pub fn read(bytes: &[u8], format: DocumentFormat) -> Result<Text, ContentError> {
    let document = Document::from_reader(Cursor::new(bytes.to_vec()), format).map_err(ContentError::damaged)?;
    Ok(match document.as_pptx() {
        Some(deck) => paged((0..deck.slides.len()).map(|it| deck.slide_plain_text(it).unwrap_or_default())),
        None => tidied(&document.plain_text()).into(),
    })
}
