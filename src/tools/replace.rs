//! The `file_replace` tool, which replaces a name or text in every file and previews the change as one diff.

use regex::bytes::{NoExpand, Regex};
use serde_json::Value;

use super::arguments::{self, Parameter::*};
use super::search::fitting;
use super::target::Target;
use super::{Action, Effect, Tool, ToolError, Workspace, changes};
use claw_chat::ToolSpec;
use claw_content::code::Source;

const MAX_FILES: usize = 1000;
const MAX_FILE_BYTES: u64 = 8 << 20;

pub struct FileReplace {
    pub workspace: Workspace,
    pub max_bytes: usize,
}

impl Tool for FileReplace {
    fn spec(&self) -> ToolSpec {
        let parameters = [Text("find"), Text("replace"), OptionalText("path")];
        let summary = "Replace a name or a text wherever it occurs, in every file or under path.";
        arguments::spec("file_replace", summary, "find='old_name', replace='new_name'", &parameters)
    }

    fn effect(&self) -> Effect {
        Effect::Write
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let (find, replace) = (arguments::text(arguments, "find")?, arguments::text(arguments, "replace")?);
        let matcher = whole_words(find)?;
        let mut changes = Vec::new();
        let mut counts = Vec::new();
        let mut passed_over = Vec::new();
        for path in self.workspace.reader().files_at(arguments::optional_text(arguments, "path")?.unwrap_or("."))? {
            if self.workspace.file_version(&path).is_some_and(|version| version.bytes > MAX_FILE_BYTES) {
                passed_over.push(format!("{path} is too large, and was not searched"));
                continue;
            }
            let target = match Target::existing(&self.workspace, &path) {
                Ok(target) if target.path == path => target,
                // A binary file has no text to replace, and a symlink's target is changed under its own name.
                Ok(_) | Err(ToolError::Binary(_)) => continue,
                Err(_) => {
                    passed_over.push(format!("{path} could not be read, and was not searched"));
                    continue;
                }
            };
            let old = &target.document.body;
            let count @ 1.. = matcher.find_iter(old).count() else { continue };
            if !target.document.can_hold(replace) {
                return Err(ToolError::NotUtf8(path));
            }
            let replace = replace.replace("\r\n", "\n").replace('\n', target.document.line_end(0).unwrap_or("\n"));
            let new = matcher.replace_all(old, NoExpand(replace.as_bytes())).into_owned();
            if faults(&path, &new) > faults(&path, old) {
                return Err(ToolError::Other(format!(
                    "Not done, because {path} would no longer parse. Use a longer find."
                )));
            }
            counts.push((path, count));
            changes.push(target.with_body(&new)?);
            if changes.len() > MAX_FILES {
                return Err(ToolError::Other(format!("That is in over {MAX_FILES} files. Give a path.")));
            }
        }
        if changes.is_empty() {
            let gaps = fitting(passed_over.into_iter(), self.max_bytes / 4)
                .map(|gaps| format!("\n{gaps}"))
                .unwrap_or_default();
            return Err(ToolError::Other(format!("find is in no file. Copy it exactly, or tell the user.{gaps}")));
        }
        let total: usize = counts.iter().map(|(_, count)| count).sum();
        let lines = passed_over.into_iter().chain(counts.iter().map(|(path, count)| format!("{path}: {count}")));
        let report = format!("Replaced it {total} times:\n{}", fitting(lines, self.max_bytes / 4).unwrap_or_default());
        let preview = changes::preview(&changes);
        // The diff shows every occurrence, so the model does not have to read the files first.
        Ok(Action { must_know: Vec::new(), ..self.workspace.editor().changing(changes, preview, report)? })
    }
}

/// Builds a regex that matches `find` as whole words, so that `count` is not found in `counter`. Scripts written
/// without spaces get no word boundaries.
fn whole_words(find: &str) -> Result<Regex, ToolError> {
    let unusable = ToolError::Argument { name: "find", expected: "the name or the short text to replace" };
    let edge = |sign: Option<char>| {
        if sign.is_some_and(|it| it == '_' || it.is_alphanumeric() && it < '\u{e00}') { r"\b" } else { "" }
    };
    let text = find.lines().map(super::edit::lookalikes).collect::<Vec<_>>().join(r"\r?\n");
    let pattern = format!("{}{text}{}", edge(find.chars().next()), edge(find.chars().next_back()));
    Regex::new(&pattern).ok().filter(|_| !find.trim().is_empty()).ok_or(unusable)
}

fn faults(path: &str, body: &[u8]) -> usize {
    Source::parse(path, &String::from_utf8_lossy(body)).map_or(0, |source| source.faults())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::{Scratch, utf16};

    #[test]
    fn a_name_is_replaced_as_a_whole_word_in_each_files_own_form() {
        let scratch = Scratch::with(&[("a.py", "count = counter(count)\r\n"), (".env", "count"), ("c.bin", "count\0")]);
        scratch.put("docs/b.md", utf16("The count.\n", u16::to_le_bytes));
        let told = scratch.call("file_replace", json!({"find": "count", "replace": "total"}));
        assert_eq!(told, "Replaced it 3 times:\na.py: 2\ndocs/b.md: 1");
        assert_eq!(scratch.bytes("a.py"), b"total = counter(total)\r\n");
        assert_eq!(scratch.bytes("docs/b.md"), utf16("The total.\n", u16::to_le_bytes));
    }

    #[test]
    fn a_file_that_cannot_be_read_is_named() {
        let scratch = Scratch::with(&[("a.md", "count")]);
        // This is UTF-16 that ends in half of a surrogate pair.
        scratch.put("b.md", [utf16("count", u16::to_le_bytes), vec![0x00, 0xd8]].concat());
        let replace = || scratch.call("file_replace", json!({"find": "count", "replace": "total"}));
        assert_eq!(replace(), "Replaced it 1 times:\nb.md could not be read, and was not searched\na.md: 1");
        assert!(replace().ends_with("tell the user.\nb.md could not be read, and was not searched"));
    }

    #[test]
    fn if_one_file_would_break_none_is_changed() {
        let scratch = Scratch::with(&[("a.md", "f"), ("b.py", "def f():\n    pass\n")]);
        assert!(
            scratch.call("file_replace", json!({"find": "f", "replace": "g ("})).contains("b.py would no longer parse")
        );
        assert_eq!(scratch.bytes("a.md"), b"f");
    }
}
