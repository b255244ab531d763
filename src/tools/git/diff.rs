//! Splits git's patches by file, and shortens them to fit a small window.

use crate::Workspace;

/// The options that make a patch plain, and relative to the workspace.
pub const OPTIONS: [&str; 8] = [
    "--no-ext-diff",
    "--no-textconv",
    "--no-renames",
    "--ignore-submodules=dirty",
    "--relative",
    "--unified=2",
    "--src-prefix=a/",
    "--dst-prefix=b/",
];
/// With less room than this for each file, a summary only lists the files.
const MIN_SHARE_BYTES: usize = 80;

#[derive(PartialEq)]
pub struct FileDiff {
    pub path: String,
    /// The hunks, or git's words for a change that has none.
    pub text: String,
}

impl FileDiff {
    /// Splits a patch that was made with [`OPTIONS`].
    pub fn split(patch: &str) -> Vec<Self> {
        let file = |section: &str| {
            let (names, rest) = section.split_once('\n')?;
            // Without renames, the header has the same path twice.
            let name = names.get(..names.len() / 2)?;
            let name = serde_json::from_str(name).unwrap_or_else(|_| name.to_owned());
            let text = rest.find("\n@@ ").map_or(rest, |start| &rest[start + 1..]);
            Some(Self { path: name.get(2..)?.to_owned(), text: text.trim_end().to_owned() })
        };
        regex!(r"(?m)^diff --git ").split(patch).skip(1).filter_map(file).collect()
    }

    pub fn added(&self) -> impl Iterator<Item = &str> {
        self.text.lines().filter_map(|line| line.strip_prefix('+'))
    }

    fn heading(&self) -> String {
        let removed = self.text.lines().filter(|line| line.starts_with('-')).count();
        format!("{} (+{} -{removed})", self.path, self.added().count())
    }
}

/// Returns every file's heading, and as much of each one's text as fits. The text of a secret file is never shown.
pub fn summary(files: &[FileDiff], workspace: &Workspace, max_bytes: usize) -> String {
    let headings: Vec<_> = files.iter().map(FileDiff::heading).collect();
    let mut room = max_bytes.saturating_sub(headings.iter().map(|heading| heading.len() + 1).sum());
    if room < files.len() * MIN_SHARE_BYTES {
        return first_lines(&headings.join("\n"), max_bytes);
    }
    let text = |file: &'_ FileDiff| match workspace.secrets().holds_secrets(&file.path) {
        true => "(holds secrets, and is not shown)".to_owned(),
        false => file.text.clone(),
    };
    let mut texts: Vec<_> = files.iter().map(text).collect();
    // Short texts come first, so that what they leave of their share goes to the long ones.
    let mut by_length: Vec<_> = texts.iter_mut().collect();
    by_length.sort_by_key(|text| text.len());
    for (done, text) in by_length.into_iter().enumerate() {
        *text = first_lines(text, room / (files.len() - done) - 1);
        room = room.saturating_sub(text.len() + 1);
    }
    Vec::from_iter(headings.iter().zip(texts).map(|(heading, text)| format!("{heading}\n{text}"))).join("\n")
}

/// Returns the text if it fits, or else its first lines and the number of the others.
pub fn first_lines(text: &str, max_bytes: usize) -> String {
    const NOTE_BYTES: usize = 24;
    let text = text.trim_end();
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let start = &text[..text.floor_char_boundary(max_bytes.saturating_sub(NOTE_BYTES))];
    let start = start.rsplit_once('\n').map_or(start, |(whole_lines, _)| whole_lines);
    format!("{start}\n({} more lines)", text[start.len()..].matches('\n').count())
}
