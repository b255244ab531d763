//! Extracts text from OpenDocument text files and presentations.

use std::io::{Cursor, Read};

use quick_xml::events::Event;
use zip::ZipArchive;

use super::pages::{paged, tidied};
use crate::error::ContentError;
use crate::file::MAX_FILE_BYTES;
use crate::text::Text;

/// Elements to skip. Deleted text and comments are stored among the paragraphs.
const LEFT_OUT: [&str; 3] = ["tracked-changes", "annotation", "binary-data"];

pub fn read(bytes: &[u8]) -> Result<Text, ContentError> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(ContentError::damaged)?;
    if part(&mut archive, "META-INF/manifest.xml").is_ok_and(|manifest| manifest.contains("encryption-data")) {
        return Err(ContentError::Password);
    }
    let content = part(&mut archive, "content.xml")?;
    let mut reader = quick_xml::Reader::from_str(&content);
    let mut pages = Vec::new();
    let mut text = String::new();
    let mut open_cells = 0_usize;
    loop {
        match reader.read_event().map_err(ContentError::damaged)? {
            Event::Start(tag) if LEFT_OUT.contains(&tag.local_name().as_ref()) => {
                reader.read_to_end(tag.name()).map_err(ContentError::damaged)?;
            }
            Event::Start(tag) => open_cells += usize::from(tag.local_name().as_ref() == "table-cell"),
            Event::Empty(tag) => match tag.local_name().as_ref() {
                "s" => text.push(' '),
                "tab" | "table-cell" => text.push('\t'),
                "line-break" | "p" => text.push('\n'),
                _ => {}
            },
            Event::End(tag) => match tag.local_name().as_ref() {
                "p" | "h" => text.push(if open_cells > 0 { ' ' } else { '\n' }),
                "table-cell" => {
                    open_cells = open_cells.saturating_sub(1);
                    text.push('\t');
                }
                "table-row" => text.push('\n'),
                "page" => pages.push(std::mem::take(&mut text)),
                _ => {}
            },
            Event::Text(run) => text += &run.xml10_content().replace('\n', " "),
            Event::GeneralRef(name) => {
                text += &quick_xml::escape::unescape(&format!("&{};", name.xml10_content())).unwrap_or_default();
            }
            Event::Eof if pages.is_empty() => return Ok(tidied(&text).into()),
            Event::Eof => return Ok(paged(pages)),
            _ => {}
        }
    }
}

fn part(archive: &mut ZipArchive<Cursor<&[u8]>>, name: &str) -> Result<String, ContentError> {
    let file = archive.by_name(name).map_err(ContentError::damaged)?;
    std::io::read_to_string(file.take(MAX_FILE_BYTES)).map_err(ContentError::damaged)
}
