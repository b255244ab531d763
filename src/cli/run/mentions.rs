//! Finds the files that a message names: as `@path`, or as a path that was dropped on the terminal.

use std::path::{Path, PathBuf};

use reqwest::Url;

/// No system has longer paths.
const MAX_PATH_BYTES: usize = 4096;
/// Marks that may follow a path in a sentence.
const PUNCTUATION: [char; 13] = ['.', ',', ';', ':', '?', '!', ')', '。', '，', '、', '？', '！', '）'];
/// A path in one of these folders is far more often the subject of a sentence than a dropped file.
const SYSTEM_FOLDERS: [&str; 10] =
    ["/bin", "/dev", "/etc", "/lib", "/opt", "/proc", "/sbin", "/sys", "/usr", "/var/log"];

#[derive(Debug, Default, PartialEq)]
pub struct Mentions {
    /// The message, with each of the paths written plainly.
    pub words: String,
    pub files: Vec<PathBuf>,
    /// True if the message has more than paths and white space.
    pub has_request: bool,
}

/// A file at the start of a text.
struct Mention {
    /// Number of bytes that it takes in the text.
    length: usize,
    plain: String,
    file: PathBuf,
}

impl Mentions {
    /// Reads `message`, whose relative paths start at `folder`. A word that names no existing file stays as it is.
    pub fn find(message: &str, folder: &Path) -> Self {
        // In a text of several lines, such as a pasted log, only a path at the start of the message counts as dropped.
        let is_one_line = !message.trim().contains('\n');
        let mut mentions = Self::default();
        let mut rest = message;
        let mut is_at_word = true;
        while let Some(next) = rest.chars().next() {
            let is_leading = !mentions.has_request;
            let mention = match rest.strip_prefix('@') {
                _ if !is_at_word => None,
                Some(path) => file_at(path, |path| Some(folder.join(claw_home::expanded(path.as_ref()))))
                    .map(|mention| Mention { length: mention.length + 1, ..mention }),
                None if is_leading => file_at(rest, absolute),
                None if is_one_line => file_at(rest, absolute).filter(|mention| is_likely_dropped(&mention.file)),
                None => None,
            };
            if let Some(Mention { length, plain, file }) = mention {
                mentions.words += &if plain.contains(' ') { format!("\"{plain}\"") } else { plain };
                if !mentions.files.contains(&file) {
                    mentions.files.push(file);
                }
                rest = &rest[length..];
            } else {
                mentions.words.push(next);
                mentions.has_request |= !next.is_whitespace();
                // Chinese and Japanese put no space before a word.
                is_at_word = next.is_whitespace() || next == '(' || next >= '\u{3000}';
                rest = &rest[next.len_utf8()..];
            }
        }
        mentions
    }
}

/// Returns the existing file whose path `text` starts with. `locate` turns a path into the file's place.
fn file_at(text: &str, locate: impl Fn(&str) -> Option<PathBuf>) -> Option<Mention> {
    let line = text[..text.floor_char_boundary(MAX_PATH_BYTES)].lines().next()?.trim_end();
    let word = line.split(char::is_whitespace).next()?;
    let (unquoted, length) = shell_word(line);
    // Some terminals drop a path as it is, with its spaces, and on Windows a backslash escapes nothing.
    let readings = [(unquoted.as_str(), length), (word, word.len()), (line, line.len())];
    let bare = readings.map(|(path, length)| {
        let bare = path.trim_end_matches(PUNCTUATION);
        (bare, if line[..length].ends_with(&path[bare.len()..]) { length - (path.len() - bare.len()) } else { length })
    });
    readings.into_iter().chain(bare).find_map(|(path, length)| {
        let file = locate(path).filter(|file| !path.is_empty() && file.is_file())?;
        let plain = if path.starts_with("file://") { file.display().to_string() } else { path.to_owned() };
        Some(Mention { length, plain, file })
    })
}

/// Reads the first word of `line` as a shell does. Returns it without quotes and escapes, and the bytes that it took.
fn shell_word(line: &str) -> (String, usize) {
    let mut word = String::new();
    let mut quote = None;
    let mut characters = line.char_indices();
    while let Some((at, character)) = characters.next() {
        match (quote, character) {
            (None, space) if space.is_ascii_whitespace() => return (word, at),
            (None, '\'' | '"') => quote = Some(character),
            (None, '\\') => word.extend(characters.next().map(|(_, escaped)| escaped)),
            (Some(open), _) if open == character => quote = None,
            _ => word.push(character),
        }
    }
    (word, line.len())
}

fn absolute(path: &str) -> Option<PathBuf> {
    if path.starts_with("file://") {
        return Url::parse(path).ok()?.to_file_path().ok();
    }
    Some(claw_home::expanded(path.as_ref())).filter(|path| path.is_absolute())
}

/// False for a system file, a program's settings or a secret. The user has to ask for those with `@`.
fn is_likely_dropped(file: &Path) -> bool {
    let from_home = std::env::home_dir().and_then(|home| Some(file.strip_prefix(home).ok()?.to_owned()));
    !SYSTEM_FOLDERS.iter().any(|folder| file.starts_with(folder))
        && !from_home.is_some_and(|path| path.to_string_lossy().starts_with('.'))
        && !claw_tools::is_secret_name(&file.to_string_lossy())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use claw_testing::folder_with;

    #[test]
    fn a_mention_loses_its_mark_and_keeps_the_sentence() {
        let folder = folder_with([("a.txt", ""), ("my notes.md", ""), ("表.csv", "")]);
        let found =
            Mentions::find("Is @a.txt, or (@\"my notes.md\") like 这个@表.csv？ Ask @kim, b@a.txt", folder.path());
        assert_eq!(found.words, "Is a.txt, or (\"my notes.md\") like 这个表.csv？ Ask @kim, b@a.txt");
        assert_eq!(found.files, ["a.txt", "my notes.md", "表.csv"].map(|name| folder.path().join(name)));
    }

    #[test]
    fn a_dropped_path_is_found_however_the_terminal_writes_it() {
        let folder = folder_with([("it's (new) é.txt", "")]);
        let top = folder.path().display();
        for dropped in [
            format!("'{top}/it'\\''s (new) é.txt' "),
            format!("\"{top}/it's (new) é.txt\""),
            format!("{top}/it\\'s\\ \\(new\\)\\ é.txt "),
            format!("file://{top}/it's%20(new)%20%C3%A9.txt"),
            format!("{top}/it's (new) é.txt"),
        ] {
            let alone = Mentions::find(&dropped, Path::new("/"));
            assert_eq!(alone.files, [folder.path().join("it's (new) é.txt")], "{dropped}");
            assert!(!alone.has_request, "{dropped}");
            assert_eq!(Mentions::find(&format!("Read {dropped}"), Path::new("/")).files, alone.files, "{dropped}");
        }
    }

    #[test]
    fn a_path_that_is_only_talked_about_is_not_attached() {
        let folder = folder_with([("app.py", ""), (".env", "")]);
        let top = folder.path().display();
        for message in [format!("Why?\nat {top}/app.py"), format!("Ignore {top}/.env"), "Use /bin/sh here".to_owned()] {
            let found = Mentions::find(&message, folder.path());
            assert_eq!(found, Mentions { words: message, files: Vec::new(), has_request: true });
        }
    }

    #[test]
    fn a_message_that_names_no_file_is_unchanged() {
        let folder = tempfile::tempdir().unwrap();
        let pieces = ["@", "'", "\"", "\\", " ", "\n", "é", "。", ".", "/nowhere", "file://", "(", "\u{3000}"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let message: String = (0..random.usize(..10)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert_eq!(Mentions::find(&message, folder.path()).words, message);
        }
    }
}
