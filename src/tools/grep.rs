//! The `file_grep` tool, which searches files for a regex or a literal text.

use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::arguments::{self, Parameter::*};
use super::budget::Budget;
use super::text::{Lines, hit};
use super::{Action, Effect, Found, Tool, ToolError, Workspace};
use crate::workspace::Walk;
use claw_chat::ToolSpec;
use claw_content::words::normalized;

const MAX_HITS: usize = 40;
/// A result with more matching lines than this states their count, because a model would miscount them.
const MAX_UNCOUNTED_HITS: usize = 3;
const MAX_PATTERN_BYTES: usize = 4096;
/// Number of bytes at the end of one piece of a long line that are searched again with the next piece, to find a match
/// that spans both.
const OVERLAP_BYTES: usize = 4096;
/// A match beyond this column is reported with its column, since `file_read` would not show it by default.
const FAR_COLUMN: u64 = 1000;

pub struct FileGrep {
    pub workspace: Workspace,
    pub max_bytes: usize,
}

impl Tool for FileGrep {
    fn spec(&self) -> ToolSpec {
        arguments::spec("file_grep", "Search in files.", "pattern='port'", &[Text("pattern"), OptionalText("path")])
    }

    fn effect(&self) -> Effect {
        Effect::Read
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let readings = readings(arguments::text(arguments, "pattern")?)?;
        let (workspace, max_bytes) = (self.workspace.clone(), self.max_bytes);
        let (path, file) =
            match workspace.paths().resolve(arguments::optional_text(arguments, "path")?.unwrap_or("."))? {
                Found::File(path) => (path.clone(), Some(workspace.reader().lines(&path)?)),
                Found::Folder(path) => (path, None),
                Found::SameNameElsewhere(path) | Found::Missing(path) => return Err(workspace.missing(path)),
            };
        Ok(Action::blocking(None, move |token| {
            let mut search = Search { readings, max_bytes, budget: Budget::search(token), is_complete: true };
            match file {
                Some(lines) => search.file(&path, lines)?,
                None => search.folder(&workspace, &path),
            }
            if path == "." || search.has_matches() || !search.is_complete {
                return Ok(search.report());
            }
            Ok(format!("No matches in {path}. Leave out path to search every file."))
        }))
    }
}

/// One interpretation of the pattern, as a regex or as literal text, and the lines that it has matched.
struct Reading {
    regex: Regex,
    shown: Vec<String>,
    matches: usize,
    /// Number of the last line that matched in the current file.
    last_line: u64,
}

/// Compiles the pattern first as a regex and then as literal text, because models often search for `f(x)` or `$5`
/// without escaping it.
fn readings(pattern: &str) -> Result<Vec<Reading>, ToolError> {
    let pattern = &*normalized(pattern.trim_matches(['\r', '\n']));
    let unusable = ToolError::Argument { name: "pattern", expected: "a word or a short regex, on one line" };
    if pattern.is_empty() || pattern.len() > MAX_PATTERN_BYTES || pattern.contains('\n') {
        return Err(unusable);
    }
    let mut sources = vec![pattern.to_owned(), regex::escape(pattern)];
    sources.dedup();
    let regexes = sources.iter().filter_map(|source| RegexBuilder::new(source).case_insensitive(true).build().ok());
    let readings: Vec<_> =
        regexes.map(|regex| Reading { regex, shown: Vec::new(), matches: 0, last_line: 0 }).collect();
    if readings.is_empty() { Err(unusable) } else { Ok(readings) }
}

struct Search {
    /// The pattern's interpretations, in order of preference. All are tried in one pass, and once the first has matched
    /// the others are dropped.
    readings: Vec<Reading>,
    max_bytes: usize,
    budget: Budget,
    is_complete: bool,
}

impl Search {
    fn folder(&mut self, workspace: &Workspace, folder: &str) {
        let mut walk = Walk::new(workspace, folder, self.budget.clone());
        while self.is_complete
            && let Some(path) = walk.next()
        {
            let target = workspace.file_behind(&path).filter(|target| !workspace.secrets().holds_secrets(target));
            // One binary or unreadable file is no reason to give up on the others.
            if let Some(Ok(lines)) = target.map(|target| workspace.reader().lines(&target)) {
                let _ = self.file(&path, lines);
            }
            self.is_complete &= !self.budget.is_over();
        }
        self.is_complete &= walk.is_complete();
    }

    fn file(&mut self, path: &str, mut lines: Lines) -> Result<(), ToolError> {
        self.readings.iter_mut().for_each(|reading| reading.last_line = 0);
        let mut window = String::new();
        while let Some(piece) = lines.next_piece()? {
            if self.budget.is_over() {
                self.is_complete = false;
                break;
            }
            let overlap = if piece.column == 0 { 0 } else { OVERLAP_BYTES };
            window.drain(..window.floor_char_boundary(window.len().saturating_sub(overlap)));
            let columns_before = piece.column.saturating_sub(window.chars().count() as u64);
            // The edges of a window are not those of the line, so `^` and `$` must not match there.
            let from = window.ceil_char_boundary(1);
            window.push_str(&normalized(&piece.text));
            let is_real =
                |found: &regex::Match| piece.ends_line || found.end() < window.len() || found.len() >= OVERLAP_BYTES;
            for reading in self.readings.iter_mut().filter(|reading| reading.last_line != piece.line) {
                let Some(found) = reading.regex.find_at(&window, from).filter(is_real) else { continue };
                (reading.matches, reading.last_line) = (reading.matches + 1, piece.line);
                if reading.shown.len() < MAX_HITS {
                    let column = columns_before + window[..found.start()].chars().count() as u64 + 1;
                    let place = if column > FAR_COLUMN { format!(" (column {column})") } else { String::new() };
                    reading.shown.push(hit(path, piece.line, &window, found.start()) + &place);
                }
            }
            if self.readings[0].matches > 0 {
                self.readings.truncate(1);
            }
        }
        Ok(())
    }

    fn has_matches(&self) -> bool {
        self.readings.iter().any(|reading| reading.matches > 0)
    }

    fn report(self) -> String {
        let Some(reading) = self.readings.iter().find(|reading| reading.matches > 0) else {
            let unfinished = "No matches so far, but the search stopped early. Use a narrower path.";
            return if self.is_complete { "No matches." } else { unfinished }.to_owned();
        };
        let mut bytes = 0;
        let fits = |hit: &&String| {
            bytes += hit.len() + 1;
            bytes <= self.max_bytes
        };
        let mut lines: Vec<String> = reading.shown.iter().take_while(fits).cloned().collect();
        if !self.is_complete {
            lines.push(format!("({} of at least {} matching lines; stopped early)", lines.len(), reading.matches));
        } else if lines.len() < reading.matches || reading.matches > MAX_UNCOUNTED_HITS {
            lines.push(format!("({} of {} matching lines)", lines.len(), reading.matches));
        }
        lines.join("\n")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio_util::sync::CancellationToken;

    use super::*;
    use crate::testing::{Scratch, utf16};

    fn grep(scratch: &Scratch, pattern: &str) -> String {
        scratch.call("file_grep", json!({ "pattern": pattern }))
    }

    #[test]
    fn a_pattern_is_a_regex_first_and_plain_text_second() {
        let scratch = Scratch::with(&[("a", "f(x) costs $5\na.c\n"), ("b", "ABC\r\n")]);
        assert_eq!(grep(&scratch, "^a.c$"), "a:2| a.c\nb:1| ABC");
        for plain in ["f(", "F(X)", "$5"] {
            assert_eq!(grep(&scratch, plain), "a:1| f(x) costs $5");
        }
        assert_eq!(grep(&scratch, "zebra"), "No matches.");
        assert!(grep(&scratch, "").starts_with("error: Call again with pattern"));
    }

    #[test]
    fn utf16_is_searched_but_ignored_and_binary_files_are_not() {
        let scratch =
            Scratch::with(&[(".gitignore", "*.log"), ("a.log", "größe"), ("b", "größe\0"), (".git/c", "größe")]);
        scratch.put("docs/d", utf16("x\r\nGröße\r\n", u16::to_le_bytes));
        assert_eq!(grep(&scratch, "größe"), "docs/d:2| Größe");
        assert_eq!(scratch.call("file_grep", json!({ "pattern": "größe", "path": "a.log" })), "a.log:1| größe");
    }

    #[test]
    fn a_word_is_found_in_any_encoding_and_with_any_line_ends() {
        let scratch = Scratch::with(&[("c", "x\nKo\u{308}ln\u{a0}Süd\n")]);
        scratch.put("a.csv", b"Stadt;Gr\xf6\xdfe\rK\xf6ln S\xfcd;1\r");
        assert_eq!(grep(&scratch, "Köln Süd"), "a.csv:2| Köln Süd;1\nc:2| Köln Süd");
    }

    #[test]
    fn a_search_stays_in_the_path_that_it_was_given() {
        let scratch = Scratch::with(&[("a", "one\n"), ("b", "two\n")]);
        let in_a = |pattern| scratch.call("file_grep", json!({ "pattern": pattern, "path": "a" }));
        assert_eq!(["o", "two"].map(in_a), ["a:1| one", "No matches in a. Leave out path to search every file."]);
    }

    #[test]
    fn many_matches_are_cut_and_counted() {
        assert!(
            grep(&Scratch::with(&[("a", &"x\n".repeat(500))]), "x").ends_with("a:40| x\n(40 of 500 matching lines)")
        );
        let wide = format!("{}\n", "x".repeat(900)).repeat(20);
        assert!(grep(&Scratch::with(&[("a", &wide)]), "x").ends_with("x…\n(8 of 20 matching lines)"));
    }

    #[test]
    fn a_long_line_is_searched_across_its_pieces() {
        let before = (256 << 10) - 3;
        let scratch = Scratch::with(&[("a", &format!("<{}needle{}>", "x".repeat(before - 1), "x".repeat(9000)))]);
        let found = grep(&scratch, "needle");
        assert!(found.starts_with("a:1| …x") && found.contains("xneedlex"), "{found}");
        assert!(found.ends_with(&format!("x… (column {})", before + 1)), "{found}");
        assert_eq!(grep(&scratch, "^x|nee$"), "No matches.");
    }

    #[test]
    fn a_search_that_was_stopped_does_not_claim_that_nothing_matches() {
        let token = CancellationToken::new();
        token.cancel();
        let mut search = Search {
            readings: readings("y").unwrap(),
            max_bytes: 100,
            budget: Budget::search(token),
            is_complete: true,
        };
        search.file("a", Lines::new("a", std::io::repeat(b'x')).unwrap()).unwrap();
        assert!(search.report().contains("stopped early"));
    }
}
