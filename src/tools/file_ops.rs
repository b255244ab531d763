//! The `file_move`, `file_copy`, `file_delete` and `file_mkdir` tools. They act on a symlink itself, not on its target,
//! and never overwrite anything.

use serde_json::Value;

use super::arguments::{self, Parameter::Text};
use super::changes::{Attributes, Change, Entry, Kind, MAX_MIB};
use super::preview::Preview;
use super::{Action, Effect, Found, Tool, ToolError, Workspace};
use claw_chat::ToolSpec;

const MAX_ENTRIES: usize = 2000;

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Move,
    Copy,
    Delete,
    Mkdir,
}

pub struct FileOps {
    pub workspace: Workspace,
    pub verb: Verb,
}

impl Tool for FileOps {
    fn spec(&self) -> ToolSpec {
        let (one, two) = (&[Text("path")], &[Text("path"), Text("to")]);
        match self.verb {
            Verb::Move => arguments::spec("file_move", "Move or rename a file.", "path='a.txt', to='b.txt'", two),
            Verb::Copy => arguments::spec("file_copy", "Copy a file.", "path='a.txt', to='b.txt'", two),
            Verb::Delete => arguments::spec("file_delete", "Delete a whole file or folder.", "path='a.txt'", one),
            Verb::Mkdir => arguments::spec("file_mkdir", "Make a folder.", "path='docs'", one),
        }
    }

    fn effect(&self) -> Effect {
        Effect::Write
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let path = self.workspace.paths().resolve_name(arguments::text(arguments, "path")?)?;
        let (changes, summary, report) = match self.verb {
            Verb::Mkdir => {
                let made = self.creation(path.clone(), Entry::folder())?;
                (vec![made], format!("new folder {path}"), format!("Created the folder {path}."))
            }
            Verb::Delete => {
                let gone = deletions(self.tree(&path)?);
                let lines: Vec<_> = gone.iter().rev().map(|change| format!("-{}", change.path)).collect();
                (gone, format!("delete\n{}", lines.join("\n")), format!("Deleted {path}."))
            }
            Verb::Move | Verb::Copy => {
                let (tree, to) = (self.tree(&path)?, self.destination(&path, arguments::text(arguments, "to")?)?);
                let copies = tree.iter().map(|(at, entry)| {
                    let (copy, mut entry) = (format!("{to}{}", &at[path.len()..]), entry.clone());
                    if entry.kind == Kind::File && !self.workspace.secrets().holds_secrets(&copy) {
                        self.workspace.secrets().check_released(at)?;
                    }
                    if self.verb == Verb::Copy {
                        entry.attributes = Attributes { xattrs: entry.attributes.xattrs, ..Attributes::default() };
                    }
                    self.creation(copy, entry)
                });
                let mut changes = copies.collect::<Result<Vec<_>, _>>()?;
                let (verb, done) = if self.verb == Verb::Move { ("move", "Moved") } else { ("copy", "Copied") };
                changes.extend(if self.verb == Verb::Move { deletions(tree) } else { Vec::new() });
                (changes, format!("{verb} {path} to {to}"), format!("{done} {path} to {to}."))
            }
        };
        self.workspace.editor().changing(changes, Preview::Diff { path, diff: summary + "\n" }, report)
    }
}

impl FileOps {
    /// Resolves the destination of a move or copy. As with `mv`, naming a folder puts the source inside it.
    fn destination(&self, path: &str, to: &str) -> Result<String, ToolError> {
        let is_folder = to.ends_with('/') || matches!(self.workspace.paths().resolve(to)?, Found::Folder(_));
        let name = super::base_name(path);
        let to =
            self.workspace.paths().resolve_name(&if is_folder { format!("./{to}/{name}") } else { to.to_owned() })?;
        match to.strip_prefix(path) {
            Some(rest) if rest.starts_with('/') => {
                Err(ToolError::Argument { name: "to", expected: "a place outside path" })
            }
            _ => Ok(to),
        }
    }

    fn creation(&self, path: String, new: Entry) -> Result<Change, ToolError> {
        match self.workspace.editor().entry(&path)?.kind {
            Kind::Absent => Ok(Change { path, old: Entry::default(), new }),
            _ => Err(ToolError::Other(format!("{path} exists already. Use it as it is, or choose another name."))),
        }
    }

    /// Returns every entry at or under `root`, with each folder before its contents.
    fn tree(&self, root: &str) -> Result<Vec<(String, Entry)>, ToolError> {
        let (mut tree, mut pending, mut bytes) = (Vec::new(), vec![root.to_owned()], 0);
        while let Some(path) = pending.pop() {
            let failed = |cause| ToolError::io(&path, &cause);
            self.workspace.paths().check_allowed(&path)?;
            let entry = self.workspace.editor().entry(&path)?;
            match entry.kind {
                Kind::Absent => return Err(self.workspace.missing(path)),
                Kind::Folder => {
                    for child in self.workspace.dir().read_dir(&path).map_err(failed)?.take(MAX_ENTRIES + 1) {
                        pending.push(format!("{path}/{}", child.map_err(failed)?.file_name().display()));
                    }
                }
                Kind::File | Kind::Link => bytes += entry.bytes.len() as u64,
            }
            tree.push((path, entry));
            if tree.len() + pending.len() > MAX_ENTRIES || bytes > MAX_MIB << 20 {
                return Err(ToolError::Other(format!(
                    "{root} has over {MAX_ENTRIES} files or {MAX_MIB} MiB. Use shell_run."
                )));
            }
        }
        Ok(tree)
    }
}

fn deletions(tree: Vec<(String, Entry)>) -> Vec<Change> {
    tree.into_iter().rev().map(|(path, old)| Change { path, old, new: Entry::default() }).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::Scratch;

    #[test]
    fn things_are_moved_copied_made_and_deleted_as_in_a_shell() {
        let scratch = Scratch::with(&[("a.txt", "a"), ("docs/b.txt", "b")]);
        scratch.link("link", "a.txt");
        for (tool, path, to, report) in [
            ("file_copy", "docs", "old/docs", "Copied docs to old/docs."),
            ("file_delete", "link", "", "Deleted link."),
            ("file_move", "a.txt", "docs", "Moved a.txt to docs/a.txt."),
            ("file_move", "docs/b.txt", "new/", "Moved docs/b.txt to new/b.txt."),
            ("file_mkdir", "x/y/", "", "Created the folder x/y."),
        ] {
            assert_eq!(scratch.call(tool, json!({"path": path, "to": to})), report);
        }
        assert_eq!(scratch.call("file_list", json!({})), "docs/a.txt\nnew/b.txt\nold/docs/b.txt");
        assert!(scratch.path("x/y").is_dir());
    }

    #[test]
    fn nothing_is_overwritten_and_nothing_leaves_the_workspace_or_touches_git() {
        let scratch = Scratch::with(&[("a", "a"), ("b", "b"), ("lib/.git/HEAD", ""), ("docs/c", ""), ("../out", "")]);
        for (tool, path, to, reason) in [
            ("file_move", "a", "b", "b exists already"),
            ("file_copy", "a", "../c", "outside"),
            ("file_copy", "../out", "c", "outside"),
            ("file_copy", "a", "lib/.git/config", "belongs to git"),
            ("file_move", "docs", "docs/inner", "outside path"),
            ("file_delete", "lib", "", "belongs to git"),
            ("file_delete", ".", "", "inside the workspace"),
            ("file_delete", "docs/..", "", "inside the workspace"),
            ("file_delete", "gone", "", "does not exist"),
        ] {
            let said = scratch.call(tool, json!({"path": path, "to": to}));
            assert!(said.starts_with("error") && said.contains(reason), "{tool} {path}: {said}");
        }
    }
}
