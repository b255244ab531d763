//! Tidies the text that a reader has extracted, and joins its pages.

use crate::text::Text;

/// Joins pages into one text and records where each starts.
pub fn paged(pages: impl IntoIterator<Item = String>) -> Text {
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
pub fn tidied(text: &str) -> String {
    let mut lines: Vec<_> = text.trim().lines().map(str::trim).collect();
    lines.dedup_by(|line, before| line.is_empty() && before.is_empty());
    lines.into_iter().flat_map(|line| [line, "\n"]).collect::<String>().replace('\0', "")
}
