//! Cuts the text of a web page to the size of a tool result.

use claw_tools::ToolError;

/// Splits a text into pages of at most `max_bytes` bytes, at line breaks where possible.
pub(super) fn pages(mut text: &str, max_bytes: usize) -> Vec<&str> {
    let page = || {
        let most = text.floor_char_boundary(max_bytes);
        let line = text[..most].rfind('\n').filter(|&end| most < text.len() && end > most / 2);
        let page;
        (page, text) = text.split_at(line.map_or(most, |end| end + 1));
        (!page.is_empty()).then(|| page.trim_end())
    };
    std::iter::from_fn(page).collect()
}

/// Returns one page of a text, counted from 1, with a footer if the text has several pages.
pub(super) fn page(text: &str, number: Option<u64>, max_bytes: usize) -> Result<String, ToolError> {
    let (pages, number) = (pages(text, max_bytes), number.unwrap_or(1) as usize);
    match (pages.get(number - 1), pages.len()) {
        (_, 0) => Ok("(no text)".to_owned()),
        (Some(only), 1) => Ok((*only).to_owned()),
        (Some(page), all) => Ok(format!("{page}\n(page {number} of {all})")),
        (None, all) => Err(ToolError::Other(format!("The last page is {all}. Use a lower page."))),
    }
}

/// Collapses a text onto one line, and truncates it to `characters`.
pub(super) fn flat(text: &str, characters: usize) -> String {
    format!("{:.characters$}", text.split_whitespace().take(characters).collect::<Vec<_>>().join(" "))
}
