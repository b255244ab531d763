//! The `file_patch` tool, which applies a unified diff. A hunk is located by its text, since models miscount lines and
//! files change.

use serde_json::Value;

use super::arguments::{self, Parameter::Text};
use super::changes::{self, Change};
use super::target::Target;
use super::{Action, Effect, Tool, ToolError, Workspace};
use claw_chat::ToolSpec;

const NO_FILE: &str = "/dev/null";
const MAX_HUNKS: usize = 1000;

pub struct FilePatch {
    pub workspace: Workspace,
}

struct Section<'a> {
    from: &'a str,
    to: &'a str,
    hunks: Vec<Hunk<'a>>,
}

#[derive(Default)]
struct Hunk<'a> {
    /// Line number from the hunk's header, used to choose between several places that match.
    line: Option<usize>,
    old: Vec<&'a str>,
    new: Vec<&'a str>,
}

impl Tool for FilePatch {
    fn spec(&self) -> ToolSpec {
        let summary = "Apply a unified diff, given as text or as the path of a file.";
        arguments::spec("file_patch", summary, "patch='fix.diff'", &[Text("patch")])
    }

    fn effect(&self) -> Effect {
        Effect::Write
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let mut patch = arguments::text(arguments, "patch")?.to_owned();
        if !patch.contains('\n') {
            patch = String::from_utf8_lossy(&Target::existing(&self.workspace, &patch)?.document.body).into_owned();
        }
        let sections = parse(&patch);
        if !(1..=MAX_HUNKS).contains(&sections.iter().map(|section| section.hunks.len()).sum()) {
            return Err(ToolError::Argument {
                name: "patch",
                expected: "a diff with ---, +++ and up to 1000 @@ lines",
            });
        }
        let mut changes: Vec<Change> = Vec::new();
        for section in sections.iter().filter(|section| !section.hunks.is_empty()) {
            let change = self.change(section)?;
            if changes.iter().any(|earlier| earlier.path == change.path) {
                return Err(ToolError::Argument { name: "patch", expected: "a diff that names each file once" });
            }
            changes.push(change);
        }
        let paths: Vec<_> = changes.iter().map(|change| change.path.as_str()).collect();
        let (preview, report) = (changes::preview(&changes), format!("Patched {:.600}.", paths.join(", ")));
        self.workspace.editor().changing(changes, preview, report)
    }
}

impl FilePatch {
    fn change(&self, &Section { from, to, ref hunks }: &Section) -> Result<Change, ToolError> {
        let is_gits = (from == NO_FILE || from.starts_with("a/")) && (to == NO_FILE || to.starts_with("b/"));
        let named = if to == NO_FILE { from } else { to };
        let path = if is_gits && named != NO_FILE { &named[2..] } else { named };
        let target = if from == NO_FILE {
            Target::open(&self.workspace, path)
        } else {
            Target::existing(&self.workspace, path)
        }?;
        let misfit =
            |number: usize| ToolError::Other(format!("Hunk {number} does not fit {path}. Read it, and use file_edit."));
        if from == NO_FILE && target.exists() {
            return Err(misfit(1));
        }

        let text = String::from_utf8_lossy(&target.document.body);
        let lines: Vec<_> = text.lines().collect();
        let mut places = Vec::new();
        for (number, hunk) in (1..).zip(hunks) {
            let after = places.last().map_or(0, |(place, _): &(std::ops::Range<usize>, _)| place.end);
            let start = place(&lines, after, hunk).ok_or_else(|| misfit(number))?;
            places.push((
                start..start + hunk.old.len(),
                hunk.new.iter().flat_map(|line| [line, "\n"]).collect::<String>(),
            ));
        }
        let mut document = target.document.clone();
        for (index, (place, content)) in places.into_iter().enumerate().rev() {
            if !document.can_hold(&content) {
                return Err(ToolError::NotUtf8(target.path));
            }
            document.body = document.with_lines(place, &content).map_err(|_| misfit(index + 1))?;
        }
        match to {
            NO_FILE if document.body.is_empty() => Ok(target.deletion()),
            NO_FILE => Err(ToolError::Other(format!(
                "{path} was not deleted, because it has lines that the patch lacks. Read it, and use file_delete."
            ))),
            _ => target.with_body(&document.body),
        }
    }
}

fn place(lines: &[&str], after: usize, hunk: &Hunk) -> Option<usize> {
    if hunk.old.is_empty() {
        return hunk.line.or(lines.is_empty().then_some(0)).filter(|line| (after..=lines.len()).contains(line));
    }
    let mut starts = (after..lines.len()).filter(|&start| lines[start..].starts_with(&hunk.old));
    match hunk.line {
        Some(line) => starts.min_by_key(|start| (start + 1).abs_diff(line)),
        None => starts.next().filter(|_| starts.next().is_none()),
    }
}

fn parse(patch: &str) -> Vec<Section<'_>> {
    fn name(header: &str) -> &str {
        header.split('\t').next().unwrap_or(header).trim()
    }
    let (mut sections, mut lines) = (Vec::<Section>::new(), patch.trim_end_matches(['\r', '\n']).lines().peekable());
    let mut is_in_hunk = false;
    while let Some(line) = lines.next() {
        if let Some(from) = line.strip_prefix("--- ")
            && let Some(to) = lines.next_if(|next| next.starts_with("+++ "))
        {
            sections.push(Section { from: name(from), to: name(&to[4..]), hunks: Vec::new() });
            is_in_hunk = false;
        } else if let (Some(header), Some(section)) = (line.strip_prefix("@@"), sections.last_mut()) {
            let line = header.trim_start_matches([' ', '-']).split([',', ' ']).next().and_then(|it| it.parse().ok());
            section.hunks.push(Hunk { line, ..Hunk::default() });
            is_in_hunk = true;
        } else if let Some(hunk) = sections.last_mut().and_then(|it| it.hunks.last_mut()).filter(|_| is_in_hunk) {
            // `git format-patch` ends a patch with "-- " and git's version number.
            let is_signature = line == "-- " && lines.peek().is_some_and(|next| next.starts_with(char::is_numeric));
            match line.split_at_checked(1).unwrap_or((if line.is_empty() { " " } else { "?" }, "")) {
                (" ", text) => [&mut hunk.old, &mut hunk.new].into_iter().for_each(|side| side.push(text)),
                ("-", text) if !is_signature => hunk.old.push(text),
                ("+", text) => hunk.new.push(text),
                ("\\", _) => {}
                _ => is_in_hunk = false,
            }
        }
    }
    sections
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use crate::testing::{Scratch, seeded};
    use claw_testing::fuzz::{fuzz, mutated_text};

    const PATCH: &str = "diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -7,9 +7,9 @@ x\n one\n-two\n+2\n\
        diff --git a/n b/n\n--- /dev/null\n+++ b/d/n\n@@ -0,0 +1 @@\n+new\n--- a/g\n+++ /dev/null\n@@\n-gone\n-- \n2.39.5\n";

    #[test]
    fn a_patch_changes_all_its_files_or_none() {
        let scratch =
            Scratch::with(&[("f", "one\r\ntwo\r\n"), ("g", "other\n"), ("fix.patch", &PATCH.replace('\n', "\r\n"))]);
        assert!(scratch.call("file_patch", json!({"patch": PATCH})).contains("Hunk 1 does not fit g"));
        assert_eq!(scratch.bytes("f"), b"one\r\ntwo\r\n");
        scratch.put("g", "gone\n");
        assert_eq!(scratch.call("file_patch", json!({"patch": "fix.patch"})), "Patched f, d/n, g.");
        assert_eq!((scratch.bytes("f"), scratch.bytes("d/n")), (b"one\r\n2\r\n".to_vec(), b"new\n".to_vec()));
        assert!(!scratch.path("g").exists());
    }

    #[test]
    fn a_deletion_that_leaves_lines_blames_no_hunk() {
        let scratch = Scratch::with(&[("g", "gone\nnew\n")]);
        let told = scratch.call("file_patch", json!({"patch": "--- a/g\n+++ /dev/null\n@@\n-gone\n"}));
        assert!(told.starts_with("error: g was not deleted, because it has lines that the patch lacks."), "{told}");
        assert_eq!(scratch.bytes("g"), b"gone\nnew\n");
    }

    #[test]
    fn fuzzed_patches_leave_the_files_alone_when_they_fail() {
        let files = [("f", "one\r\ntwo\r\n\r\none"), ("g", "gone\n")];
        fuzz(200, |random| {
            let scratch = Scratch::with(&files);
            if !scratch.call("file_patch", json!({"patch": mutated_text(PATCH, random)})).starts_with("Patched") {
                assert_eq!(files.map(|(path, _)| scratch.bytes(path)), files.map(|(_, text)| text.as_bytes()));
            }
        });
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_diff_turns_one_text_into_the_other(old in "([abé]\n){1,20}", new in "([abé]\n){1,20}") {
            let scratch = Scratch::with(&[("f", &old)]);
            let patch = similar::TextDiff::from_lines(&old, &new).unified_diff().header("f", "f").to_string();
            scratch.call("file_patch", json!({"patch": patch + "\n"}));
            prop_assert_eq!(scratch.bytes("f"), new.as_bytes());
        }

        #[test]
        fn no_patch_text_causes_a_panic(patch in "(--- (f|a/|/dev/null)\n\\+\\+\\+ (f|b/é|/dev/null)\n|@@ -[0-9]{0,30}\n|[-+ é]a?\n){0,9}") {
            Scratch::with(&[("f", "a\n\na")]).call("file_patch", json!({"patch": patch}));
        }
    }
}
