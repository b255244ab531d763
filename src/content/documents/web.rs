//! Extracts text from HTML, and from EPUB, whose chapters are HTML.

use std::io::Cursor;

use super::pages::tidied;
use crate::error::ContentError;
use crate::text::Text;

/// A small page with less text than this is treated as a site's source and keeps its markup, since questions about it
/// concern the markup.
const MIN_PROSE_BYTES: usize = 1500;

pub fn read_html(bytes: &[u8]) -> Result<Text, ContentError> {
    let source = Text::plain(bytes)?;
    let text = visible_text(&source.body);
    let is_source = text.len() < MIN_PROSE_BYTES && source.body.len() < 8 * MIN_PROSE_BYTES;
    Ok(if is_source { source } else { text.into() })
}

pub fn read_epub(bytes: &[u8]) -> Result<Text, ContentError> {
    let book = rbook::Epub::read(Cursor::new(bytes.to_vec())).map_err(ContentError::damaged)?;
    let is_locked = book.contains_resource("/META-INF/rights.xml");
    if is_locked && book.contains_resource("/META-INF/encryption.xml") {
        return Err(ContentError::Other("is locked by its seller (DRM); use a copy without that".to_owned()));
    }
    let mut text = String::new();
    for chapter in book.reader() {
        // Remove self-closing tags, since an HTML parser leaves XHTML's `<title/>` open and it swallows the chapter.
        let chapter = chapter.map_err(ContentError::damaged)?.into_string();
        text += &visible_text(&regex!(r"(?i)<(?:title|script|style)\b[^>]*/>").replace_all(&chapter, ""));
        text.push('\n');
    }
    if text.is_empty() { Err(ContentError::damaged("it lists no chapter")) } else { Ok(text.into()) }
}

pub fn visible_text(html: &str) -> String {
    let page = dom_query::Document::from(html);
    page.select("script, style, noscript, template, svg").remove();
    let text = format!("{}\n{}", page.select("head > title").text(), page.select("body").formatted_text());
    tidied(&text)
}
