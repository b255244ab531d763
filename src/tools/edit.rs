//! The `file_edit` tool, which replaces one occurrence of a text in a file.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Regex, bytes};
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use super::arguments::{self, Parameter::Text};
use super::budget::Budget;
use super::target::Target;
use super::text::{excerpt, numbered};
use super::{Action, Effect, Tool, ToolError, Workspace};
use claw_chat::ToolSpec;
use claw_content::words::normalized;

const MAX_NAMED_MATCHES: usize = 8;
/// Maximum number of changed lines in the report. The model has just written them, so a few are enough to show where
/// they went.
const MAX_REPORTED_LINES: usize = 8;
/// Minimum similarity, from 0 to 1, for a line to be shown as the closest match.
const MIN_LIKENESS: f64 = 0.3;
/// Number of bytes at the start of a line that are compared when looking for the closest match.
const COMPARED_BYTES: usize = 500;

/// Matches the line number prefix that `file_read` and `file_grep` put before a line.
static LINE_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^ *(?:[^\s|]+:)?([0-9]+)\| ?").expect("the pattern is valid"));

pub struct FileEdit {
    pub workspace: Workspace,
    pub max_bytes: usize,
}

impl Tool for FileEdit {
    fn spec(&self) -> ToolSpec {
        let parameters = [Text("path"), Text("find"), Text("replace")];
        arguments::spec("file_edit", "Replace exact text.", "path='a.txt', find='x=1', replace='x=2'", &parameters)
    }

    fn effect(&self) -> Effect {
        Effect::Write
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let path = arguments::text(arguments, "path")?;
        let (find, replace) = (arguments::text(arguments, "find")?, arguments::text(arguments, "replace")?);
        let target = Target::existing(&self.workspace, path)?;
        let document = &target.document;
        if !document.can_hold(find) || !document.can_hold(replace) {
            return Err(ToolError::NotUtf8(target.path));
        }
        let (range, replace) = locate(&target, find, replace)?;
        let mut body = document.spliced(range, &replace);
        document.keep_final_newline(&mut body);
        let report = report(&target.path, &document.body, &body, self.max_bytes);
        target.change(&body, report)
    }
}

/// Returns the one byte range that `find` refers to, and the text to put there.
fn locate(target: &Target, find: &str, replace: &str) -> Result<(Range<usize>, String), ToolError> {
    let body = &target.document.body;
    let literal = matcher(find)?;
    if literal.is_match(body) {
        return Ok((only_match(target, &literal)?, replace.to_owned()));
    }
    let bare_find = unnumbered(find);
    let bare = matcher_by(&bare_find, lookalikes)?;
    if !bare.is_match(body) {
        return Err(ToolError::NoMatch { path: target.path.clone(), closest: closest_line(body, &bare_find) });
    }
    let range = match leading_number(find).and_then(|line| only_match_on(body, &bare, line)) {
        Some(range) => range,
        None => only_match(target, &bare)?,
    };
    // Line numbers in the new text count as copied prefixes only if they start at the same number as in `find`.
    let is_copied = leading_number(find).is_some() && leading_number(replace) == leading_number(find);
    let replace = if is_copied { unnumbered(replace) } else { replace.to_owned() };
    let replace = with_own_spaces(&String::from_utf8_lossy(&body[range.clone()]), &replace);
    Ok((range, replace))
}

/// Returns a regex for a line in which a space matches any kind of space, and an accented letter also matches its
/// decomposed form.
pub(super) fn lookalikes(line: &str) -> String {
    let pattern = |sign: char| match sign.nfd().collect::<String>() {
        _ if sign == ' ' => r"\p{Zs}".to_owned(),
        parts if parts.chars().count() > 1 => format!("(?:{sign}|{})", regex::escape(&parts)),
        _ => regex::escape(sign.encode_utf8(&mut [0; 4])),
    };
    normalized(line).chars().map(pattern).collect()
}

/// Returns the new text with the old text's no-break spaces restored in the prefix and suffix that the two share.
fn with_own_spaces(old: &str, new: &str) -> String {
    let (old, mut new): (Vec<char>, Vec<char>) = (old.chars().collect(), new.chars().collect());
    let keep = |(old, new): (&char, &mut char)| {
        let is_alike = *old == *new || *new == ' ' && old.is_whitespace() && !old.is_ascii();
        is_alike.then(|| *new = *old)
    };
    old.iter().zip(&mut new).map_while(keep).for_each(drop);
    old.iter().rev().zip(new.iter_mut().rev()).map_while(keep).for_each(drop);
    new.into_iter().collect()
}

/// Builds a regex that matches `find` exactly, except for line endings. The model sees neither their kind nor whether
/// the last line has one.
fn matcher(find: &str) -> Result<bytes::Regex, ToolError> {
    matcher_by(find, regex::escape)
}

fn matcher_by(find: &str, pattern: fn(&str) -> String) -> Result<bytes::Regex, ToolError> {
    if find.is_empty() {
        return Err(ToolError::Other("find is empty. Copy the text to replace, or use file_append.".to_owned()));
    }
    let lines: Vec<String> = find.lines().map(pattern).collect();
    let end = if find.ends_with('\n') { r"(?:\r?\n|\z)" } else { "" };
    bytes::Regex::new(&(lines.join(r"\r?\n") + end))
        .map_err(|_| ToolError::Argument { name: "find", expected: "a shorter text" })
}

/// Returns the ranges of all matches from `offset` on, including overlapping ones.
fn matches(body: &[u8], matcher: &bytes::Regex, offset: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::successors(matcher.find_at(body, offset), |last| {
        // A match that starts at a CR would be found again at its LF.
        let next = last.start() + if last.as_bytes().starts_with(b"\r\n") { 2 } else { 1 };
        (next < body.len()).then(|| matcher.find_at(body, next))?
    })
    .map(|found| found.range())
}

fn only_match(target: &Target, matcher: &bytes::Regex) -> Result<Range<usize>, ToolError> {
    let body = &target.document.body;
    let found: Vec<_> = matches(body, matcher, 0).take(MAX_NAMED_MATCHES + 1).collect();
    if let [only] = &found[..] {
        return Ok(only.clone());
    }
    let mut lines: Vec<_> =
        found.iter().take(MAX_NAMED_MATCHES).map(|at| line_at(body, at.start).to_string()).collect();
    lines.dedup();
    let noun = if lines.len() == 1 { "line" } else { "lines" };
    let more = if found.len() > MAX_NAMED_MATCHES { " and more" } else { "" };
    Err(ToolError::Ambiguous { path: target.path.clone(), lines: format!("{noun} {}{more}", lines.join(", ")) })
}

fn only_match_on(body: &[u8], matcher: &bytes::Regex, line: u64) -> Option<Range<usize>> {
    let mut lengths = body.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::len);
    let start: usize = lengths.by_ref().take(line.checked_sub(1)? as usize).sum();
    let end = start + lengths.next()?;
    let mut found = matches(body, matcher, start).take_while(|range| range.start < end);
    found.next().filter(|_| found.next().is_none())
}

fn unnumbered(text: &str) -> String {
    LINE_NUMBER.replace_all(text, "").into_owned()
}

fn leading_number(text: &str) -> Option<u64> {
    LINE_NUMBER.captures(text.lines().next()?)?[1].parse().ok()
}

fn line_at(body: &[u8], offset: usize) -> u64 {
    body[..offset].iter().filter(|&&byte| byte == b'\n').count() as u64 + 1
}

/// Returns the numbered line that is most similar to the first line of `find` that the file lacks, or `None` if no line
/// is similar enough.
fn closest_line(body: &[u8], find: &str) -> Option<String> {
    let (text, budget) = (String::from_utf8_lossy(body), Budget::short());
    let wanted = || find.lines().filter(|line| !line.trim().is_empty());
    let lacking = wanted().take_while(|_| !budget.is_over()).find(|line| !text.contains(line));
    let fold = |line: &str| line[..line.floor_char_boundary(COMPARED_BYTES)].trim().to_lowercase();
    let wanted = fold(lacking.or_else(|| wanted().next())?);
    let scored = (1..).zip(text.lines()).take_while(|_| !budget.is_over()).map(|(number, line)| {
        let folded = fold(line);
        (strsim::sorensen_dice(&wanted, &folded) + f64::from(folded.contains(&wanted)), number, line)
    });
    let (likeness, number, line) = scored.min_by(|a, b| b.0.total_cmp(&a.0))?;
    (likeness >= MIN_LIKENESS).then(|| numbered(number, &excerpt(line, 0)))
}

/// Describes an edit to the model by showing the new text of the changed lines, in about `max_bytes` bytes at most.
pub fn report(path: &str, old: &[u8], new: &[u8], max_bytes: usize) -> String {
    let (old, new) = (String::from_utf8_lossy(old), String::from_utf8_lossy(new));
    let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    let before = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
    let after = old[before..].iter().rev().zip(new[before..].iter().rev()).take_while(|(old, new)| old == new).count();
    let (removed, added) = (&old[before..old.len() - after], &new[before..new.len() - after]);
    let first = before + 1;
    match (removed.len(), added.len()) {
        (0, 0) => return format!("Edited {path}."),
        (1, 0) => return format!("Edited {path}: removed line {first}."),
        (count, 0) => return format!("Edited {path}: removed lines {first}-{}.", before + count),
        _ => {}
    }
    let mut report = format!("Edited {path}:");
    for (index, line) in added.iter().enumerate() {
        let was = removed.get(index).unwrap_or(&"");
        let focus = was.bytes().zip(line.bytes()).take_while(|(old, new)| old == new).count();
        let line = numbered((first + index) as u64, &excerpt(line, focus));
        if index == MAX_REPORTED_LINES || report.len() + line.len() >= max_bytes {
            return format!("{report}\n(lines {first}-{} are new)", before + added.len());
        }
        report.extend(["\n", &line]);
    }
    report
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use crate::testing::{Scratch, seeded, utf16};

    /// Runs an edit, and returns the file's new bytes and the tool result.
    fn edit(before: impl AsRef<[u8]>, find: &str, replace: &str) -> (Vec<u8>, String) {
        let scratch = Scratch::with(&[]);
        scratch.put("a", before);
        let told = scratch.call("file_edit", json!({ "path": "a", "find": find, "replace": replace }));
        (scratch.bytes("a"), told)
    }

    #[track_caller]
    fn assert_edits(cases: &[[&str; 4]]) {
        for [before, find, replace, expected] in cases {
            let (bytes, told) = edit(before, find, replace);
            assert_eq!(String::from_utf8(bytes).unwrap(), *expected, "{find:?} in {before:?}: {told}");
        }
    }

    #[track_caller]
    fn refusal(before: &str, find: &str, replace: &str) -> String {
        let (bytes, told) = edit(before, find, replace);
        assert_eq!(bytes, before.as_bytes());
        told.strip_prefix("error: ").unwrap().to_owned()
    }

    #[test]
    fn only_the_edited_text_changes() {
        assert_edits(&[
            ["\u{feff}a\r\n\tb\r\nc", "b", "x\ny", "\u{feff}a\r\n\tx\r\ny\r\nc"],
            ["a\r\nb\nc\r\n", "a\nb\nc", "a\nB\nc", "a\r\nB\nc\r\n"],
            ["a\r\nb\nc\r\n", "a\nb\nc\n", "a\nnew\nb\nc\n", "a\r\nnew\nb\nc\r\n"],
            ["a\r\nb\r\n", "\nb", "\nc", "a\r\nc\r\n"],
            ["a\nb", "b\n", "c\n", "a\nc"],
            ["a\nb\n", "b\n", "c", "a\nc\n"],
            ["f(x) = [1].*", "(x) = [1].*", "$1", "f$1"],
        ]);
        let before = utf16("a\r\n🙂\r\n", u16::to_le_bytes);
        assert_eq!(edit(before, "a\n", "é\n").0, utf16("é\r\n🙂\r\n", u16::to_le_bytes));
    }

    #[test]
    fn an_edit_keeps_a_legacy_encoding_and_lone_carriage_returns() {
        assert_eq!(
            edit(b"K\xf6ln;gro\xdf\rBonn\r", "Köln;groß", "Köln;schön\nUlm").0,
            b"K\xf6ln;sch\xf6n\rUlm\rBonn\r"
        );
        let (bytes, told) = edit(b"K\xf6ln;gro\xdf\n", "Köln", "Кёльн");
        assert!(bytes == b"K\xf6ln;gro\xdf\n" && told.contains("is saved as windows-1252"), "{told}");
    }

    #[test]
    fn a_broken_character_is_edited_around() {
        let file = |value: &str| ["größe, Köln ".as_bytes(), b"\xc3 = ", value.as_bytes()].concat();
        assert_eq!(edit(file("1"), "= 1", "= 2").0, file("2"));
    }

    #[test]
    fn characters_that_look_alike_match_and_the_files_own_spaces_stay() {
        assert_edits(&[
            ["Pay 10\u{a0}€ now\n", "10 € now", "12 € now", "Pay 12\u{a0}€ now\n"],
            ["Cafe\u{301} 1\n", "Café 1", "Bar 1", "Bar 1\n"],
        ]);
    }

    #[test]
    fn copied_line_numbers_are_stripped_unless_the_file_has_them() {
        assert_edits(&[
            ["a\n\n  b\n", "1| a\n2|\n3|   b", "1| a\n2| \n3|   c", "a\n\n  c\n"],
            ["a\nb\n", "a:2| b", "c", "a\nc\n"],
            ["a\nb\n", "7| b", "7| c", "a\nc\n"],
            ["a\nb\n", "b", "2| c", "a\n2| c\n"],
            ["a\nb\n", "b", "9| c", "a\n9| c\n"],
            ["1| a\n", "1| a", "1| b", "1| b\n"],
        ]);
    }

    #[test]
    fn an_ambiguous_find_is_refused_until_a_line_number_settles_it() {
        let expected = "find matches more than once in a, at lines 1, 3. Copy the whole line, with its number.";
        assert_eq!(refusal("x\ny\nx\n", "x", "z"), expected);
        assert_eq!(refusal("x\ny\nx\n", "2| x", "z"), expected);
        assert!(refusal("aaa", "aa", "b").contains("at line 1."));
        assert!(refusal(&"x\n".repeat(20), "x", "z").contains("7, 8 and more."));
        assert_edits(&[["x\ny\nx\n", "3| x", "z", "x\ny\nz\n"]]);
    }

    #[test]
    fn a_miss_shows_the_closest_line() {
        let file = "[server]\nport = 8080\nhost = local\n";
        for find in ["port=8080", "PORT", "[server]\n  port = 80"] {
            assert!(refusal(file, find, "x").ends_with("Closest line:\n2| port = 8080"), "{find}");
        }
        assert_eq!(refusal(file, "zzz", "x"), "find is not in a. file_grep finds text, and file_append adds it.");
    }

    #[test]
    fn an_edit_must_find_and_change_something() {
        assert!(refusal("a", "", "b").starts_with("find is empty"));
        assert!(refusal("a", "1| ", "b").starts_with("find is empty"));
        assert_eq!(refusal("a\r\n", "a\n", "a\n"), "That changes nothing: a already has this text.");
    }

    #[test]
    fn the_report_shows_the_changed_lines() {
        assert_eq!(edit("a\nb = 1\nc\n", "a\nb = 1", "a\nb = 2\nd").1, "Edited a:\n2| b = 2\n3| d");
        assert_eq!(edit("a\nb\nc\n", "b\n", "").1, "Edited a: removed line 2.");
        assert!(edit("a\n", "a", &"b\n".repeat(50)).1.ends_with("8| b\n(lines 1-51 are new)"));
        assert!(edit(format!("{}a", "é".repeat(5000)), "a", "b").1.ends_with("ééb"));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_bytes_around_an_edit_never_change(before in "[aé\t\r\n]{0,12}", after in "[aé\t\r\n]{0,12}") {
            let (bytes, _) = edit(format!("{before}old{after}"), "old", "new");
            prop_assert_eq!(bytes, format!("{before}new{after}").into_bytes());
        }

        #[test]
        fn a_refused_edit_changes_nothing(before in "[aé1| \r\n]{0,8}", find in "[aé1| \r\n]{0,4}", new in "[b\r\n]{0,3}") {
            let (bytes, told) = edit(&before, &find, &new);
            prop_assert_eq!(told.starts_with("error"), bytes == before.as_bytes());
        }
    }
}
