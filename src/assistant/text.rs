//! Prepares the text of a Markdown file for a prompt.

/// Returns Markdown without its HTML comments, which are meant for the person who edits the file.
pub fn uncommented(text: &str) -> String {
    regex!(r"(?s)<!--.*?-->\n?").replace_all(&text.replace("\r\n", "\n"), "").into_owned()
}

/// Returns at most the first `bytes` bytes of a text. It cuts at the end of a line, unless that would lose half or
/// more.
pub(super) fn start_of(text: &str, bytes: usize) -> &str {
    let start = &text[..text.floor_char_boundary(bytes)];
    if start.len() == text.len() {
        text
    } else {
        &start[..start.rfind('\n').filter(|&end| end > bytes / 2).unwrap_or(start.len())]
    }
}
