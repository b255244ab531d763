//! Extracts text from PDF files.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pdf_extract::{Document, PlainTextOutput, output_doc_page};
use unicode_normalization::UnicodeNormalization;

use super::pages::paged;
use crate::error::ContentError;
use crate::text::Text;

pub fn read(bytes: &[u8]) -> Result<Text, ContentError> {
    let mut document = Document::load_mem(bytes).map_err(ContentError::damaged)?;
    // A file that only restricts printing or copying opens with the empty password.
    if document.is_encrypted() {
        document.decrypt("").map_err(|_| ContentError::Password)?;
    }
    let mut pages = Vec::new();
    let mut unread_pages = Vec::new();
    let mut has_failed = false;
    for number in document.get_pages().into_keys() {
        let page = page_text(&document, number);
        has_failed |= page.is_none();
        let page = page.unwrap_or_default();
        unread_pages.extend(page.trim().is_empty().then_some(number as usize));
        pages.push(page);
    }
    if pages.is_empty() || unread_pages.len() == pages.len() && has_failed {
        return Err(ContentError::Damaged("no page of it can be read".to_owned()));
    }
    if unread_pages.len() == pages.len() {
        return Err(ContentError::Scan);
    }
    Ok(Text { unread_pages, ..paged(pages) })
}

/// Returns a page's text, or `None` on failure. The library panics on some fonts, which should lose only that page.
fn page_text(document: &Document, number: u32) -> Option<String> {
    let mut text = String::new();
    let write = AssertUnwindSafe(|| output_doc_page(document, &mut PlainTextOutput::new(&mut text), number));
    catch_unwind(write).ok()?.ok()?;
    let is_ligature = |sign: char| ('\u{fb00}'..='\u{fb06}').contains(&sign);
    let spelled = |sign: char| if is_ligature(sign) { sign.nfkc().collect() } else { sign.to_string() };
    Some(text.chars().map(spelled).collect())
}
