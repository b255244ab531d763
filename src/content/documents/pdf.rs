//! Extracts text from PDF files.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pdf_extract::{Document, ObjectId, PlainTextOutput, output_doc_page};
use unicode_normalization::UnicodeNormalization;

use super::pages::paged;
use crate::error::ContentError;
use crate::text::Text;

/// Scanner apps stamp their name or a page number on a scan as text. A page with less text than this, and a picture of
/// at least `MIN_SCAN_PIXELS`, counts as a scan.
const MAX_STAMP_BYTES: usize = 80;
const MIN_SCAN_PIXELS: i64 = 500_000;

pub fn read(bytes: &[u8]) -> Result<Text, ContentError> {
    let mut document = Document::load_mem(bytes).map_err(ContentError::damaged)?;
    // A file that only restricts printing or copying opens with the empty password.
    if document.is_encrypted() {
        document.decrypt("").map_err(|_| ContentError::Password)?;
    }
    let mut pages = Vec::new();
    let mut unread_pages = Vec::new();
    let mut has_failed = false;
    for (number, id) in document.get_pages() {
        let page = page_text(&document, number);
        has_failed |= page.is_none();
        let page = page.unwrap_or_default();
        let is_stamped_scan = page.trim().len() < MAX_STAMP_BYTES && has_large_picture(&document, id);
        unread_pages.extend((page.trim().is_empty() || is_stamped_scan).then_some(number as usize));
        pages.push(page);
    }
    if pages.is_empty() || has_failed && pages.iter().all(|page| page.trim().is_empty()) {
        return Err(ContentError::Damaged("no page of it can be read".to_owned()));
    }
    Ok(Text { unread_pages, ..paged(pages) })
}

fn has_large_picture(document: &Document, page: ObjectId) -> bool {
    let pictures = catch_unwind(AssertUnwindSafe(|| document.get_page_images(page).ok())).ok().flatten();
    pictures.into_iter().flatten().any(|it| it.width.saturating_mul(it.height) >= MIN_SCAN_PIXELS)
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
