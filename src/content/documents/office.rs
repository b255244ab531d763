//! Extracts text from Word and PowerPoint files.

use std::io::Cursor;

use office_oxide::{Document, DocumentFormat};

use crate::{ContentError, Text};

pub fn read(bytes: &[u8], format: DocumentFormat) -> Result<Text, ContentError> {
    let document = Document::from_reader(Cursor::new(bytes.to_vec()), format).map_err(ContentError::damaged)?;
    Ok(match document.as_pptx() {
        Some(deck) => super::paged((0..deck.slides.len()).map(|it| deck.slide_plain_text(it).unwrap_or_default())),
        None => super::tidied(&document.plain_text()).into(),
    })
}
