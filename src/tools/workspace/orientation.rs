//! What a model is told about a workspace before its first step. It takes under a second, however large the tree.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use super::overview::listed;
use super::{Found, Workspace, base_name};
use crate::tools::budget::Budget;

const MAP_BYTES: usize = 1200;
const HITS: usize = 4;
const WALK_TIME: Duration = Duration::from_millis(400);
const READING_TIME: Duration = Duration::from_millis(400);
const MAX_MENTIONS: usize = 8;
const INSTRUCTIONS: &str = "AGENTS.md";
/// A model reads this before every conversation.
const MAX_INSTRUCTION_BYTES: usize = 4000;

/// A word with a slash or a dot in it that ends as a file's name does.
static FILE_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[\w./-]*\w\w\.[[:alpha:]][[:alnum:]]{0,4}\b(?:[@(]|\.\w)?").expect("it is valid"));

/// A product or a site, unless there is such a file.
static NO_FILE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[A-Z][a-z]+\.js$|^[^/]*\.(?:com|org|net|io)$").expect("it is valid"));

#[derive(Debug, Clone, Default)]
pub struct Orientation {
    /// One a line, shallow ones first, with a footer if some are left out.
    pub files: String,
    /// As `path:12| text`, best first.
    pub hits: Vec<String>,
    /// Those of them that share more than one word with the goal.
    pub strong_hits: Vec<String>,
    /// The files that the goal names.
    pub named: Vec<String>,
    /// Those that it names and that are not there.
    pub absent: Vec<String>,
}

impl Workspace {
    pub fn orient(&self, goal: &str) -> Orientation {
        let mut walk = self.walk(".", Budget::within(WALK_TIME));
        let files: Vec<String> = walk.by_ref().collect();
        let (mut named, mut absent) = (Vec::new(), Vec::new());
        // The end of an address looks like a file's name.
        let local = cue!(r"\b(?:https?://|www\.)\S+").replace_all(goal, "");
        for mention in mentions(&local).take(MAX_MENTIONS) {
            let namesakes: Vec<_> =
                files.iter().filter(|it| base_name(it).eq_ignore_ascii_case(base_name(mention))).collect();
            match (self.resolve(mention), &namesakes[..]) {
                (Ok(Found::File(path)), _) => named.push(path),
                (Ok(Found::Missing(_)), [only]) if !mention.contains('/') => named.push((*only).clone()),
                (Ok(Found::Missing(path)), others)
                    if walk.is_complete()
                        && (others.is_empty() || path.contains('/'))
                        && !NO_FILE.is_match(mention) =>
                {
                    absent.push(path)
                }
                _ => {}
            }
        }
        // A name such as `.gitignore` has no extension to be known by.
        let is_named = |path: &&String| base_name(path).starts_with('.') && goal.contains(base_name(path));
        named.extend(files.iter().filter(is_named).filter(|path| !named.contains(path)).cloned().collect::<Vec<_>>());
        // Lines of other files would only lead the model away from those that were named.
        let searched = if named.is_empty() || !absent.is_empty() { &files } else { &named };
        let hits = self.best_hits(goal, searched, HITS, &Budget::within(READING_TIME));
        let strong_hits = hits.iter().filter(|hit| hit.shared_words > 1).map(|hit| hit.text.clone()).collect();
        let hits = hits.into_iter().map(|hit| hit.text).collect();
        Orientation { files: listed(".", &files, walk.is_complete(), MAP_BYTES), hits, strong_hits, named, absent }
    }

    /// The start of `AGENTS.md`. It is only text for the model, and so can grant nothing.
    pub fn instructions(&self) -> Option<String> {
        let mut names = self.dir.entries().ok()?.map_while(Result::ok).take(10_000).map(|entry| entry.file_name());
        let name = names.find(|name| name.eq_ignore_ascii_case(INSTRUCTIONS))?;
        let (mut lines, mut text) = (self.lines(&self.file_behind(name.to_str()?)?).ok()?, String::new());
        while let Ok(Some(piece)) = lines.next_piece() {
            text.extend([&piece.text, "\n"]);
            if text.len() > MAX_INSTRUCTION_BYTES {
                text.truncate(text.floor_char_boundary(MAX_INSTRUCTION_BYTES));
                text.push_str("\n(there is more)");
                break;
            }
        }
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }
}

/// Neither an address, a call nor a number counts.
fn mentions(goal: &str) -> impl Iterator<Item = &str> {
    let words = goal.split_whitespace().filter(|word| !word.contains('@') && !word.contains("://"));
    words.filter_map(|word| FILE_NAME.find(word)).map(|found| found.as_str()).filter(|name| !name.ends_with('('))
}

#[cfg(test)]
mod tests {
    use crate::tools::testing::{Scratch, utf16};

    #[test]
    fn the_files_that_a_goal_names_are_found_or_known_to_be_absent() {
        let scratch = Scratch::with(&[("docs/Plan.md", ""), ("a/mod.rs", ""), ("b/mod.rs", "")]);
        let found = scratch
            .workspace
            .orient("Copy plan.md, mod.rs and 'old/notes.txt', e.g. to ann@mail.org by os.exit(1.25).");
        assert_eq!((found.named, found.absent), (vec!["docs/Plan.md".to_owned()], vec!["old/notes.txt".to_owned()]));
    }

    #[test]
    fn instructions_are_read_however_they_were_saved_and_are_bounded() {
        let scratch = Scratch::with(&[]);
        assert_eq!(scratch.workspace.instructions(), None);
        scratch.put("agents.md", utf16("Use tabs.\r\nBe brief.\r\n", u16::to_le_bytes));
        assert_eq!(scratch.workspace.instructions().unwrap(), "Use tabs.\nBe brief.");
        scratch.put("agents.md", "é".repeat(1 << 20));
        assert!(scratch.workspace.instructions().unwrap().len() < 4100);
    }
}
