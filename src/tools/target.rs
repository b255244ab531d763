//! A text file that a tool is about to change.

use super::changes::{self, Change, Entry, Kind};
use super::text::Document;
use super::{Action, Found, Output, ToolError, Workspace};

pub struct Target {
    workspace: Workspace,
    pub path: String,
    /// The file's decoded content, which is empty if the file does not exist yet.
    pub document: Document,
    old: Entry,
}

impl Target {
    pub fn open(workspace: &Workspace, given: &str) -> Result<Self, ToolError> {
        let path = match workspace.paths().resolve(given)? {
            Found::Folder(path) => return Err(ToolError::Folder(path)),
            _ if given.ends_with('/') => return Err(ToolError::Argument { name: "path", expected: "a file's path" }),
            Found::File(path) | Found::SameNameElsewhere(path) | Found::Missing(path) => path,
        };
        let old = workspace.editor().entry(&path)?;
        // A result or an error may quote the lines around a change.
        if old.kind != Kind::Absent {
            workspace.secrets().check_released(&path)?;
        }
        Ok(Self { workspace: workspace.clone(), document: Document::decode(&path, &old.bytes)?, path, old })
    }

    pub fn existing(workspace: &Workspace, given: &str) -> Result<Self, ToolError> {
        let target = Self::open(workspace, given)?;
        if target.exists() { Ok(target) } else { Err(workspace.missing(target.path)) }
    }

    pub fn exists(&self) -> bool {
        self.old.kind != Kind::Absent
    }

    /// Fails if a new file has the name of a binary format, such as a workbook or a PDF. No program could open plain
    /// text saved under such a name.
    pub fn check_is_text(&self) -> Result<(), ToolError> {
        let advice = "Rows can be saved as .xlsx by file_change or file_export, and text as .md or .txt.";
        let is_binary = !self.exists() && claw_content::Kind::of(&self.path).is_binary();
        if is_binary {
            Err(ToolError::Other(format!("{} cannot be written as text. {advice}", self.path)))
        } else {
            Ok(())
        }
    }

    /// Returns the action that writes `body` to the file and gives the model `report` as the result.
    pub fn change(self, body: &[u8], report: String) -> Result<Action, ToolError> {
        let (workspace, changes) = (self.workspace.clone(), vec![self.with_body(body)?]);
        let preview = changes::preview(&changes);
        let action = workspace.editor().changing(changes, preview, report)?;
        // The model wrote the new text, so it may change the file again without reading it.
        Ok(action.within(|work| async move {
            let output = work.await?;
            let known =
                output.changes.iter().filter_map(|it| Some((it.path.clone(), workspace.file_version(&it.path)?)));
            Ok(Output { known: known.collect(), ..output })
        }))
    }

    pub fn with_body(self, body: &[u8]) -> Result<Change, ToolError> {
        if self.exists() && body == self.document.body {
            return Err(ToolError::Unchanged(self.path));
        }
        self.check_is_text()?;
        let new = self.old.with_content(self.document.encode(&self.path, body)?);
        Ok(Change { path: self.path, old: self.old, new })
    }

    pub fn deletion(self) -> Change {
        Change { path: self.path, old: self.old, new: Entry::default() }
    }
}

#[cfg(test)]
mod tests {
    use crate::workspace::listing;
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    use serde_json::json;

    use super::*;
    use crate::Preview;
    use crate::testing::{Scratch, run};

    fn write(scratch: &Scratch, path: &str) -> Result<Action, ToolError> {
        scratch.plan("file_write", json!({ "path": path, "content": "one\n2\n" }))
    }

    #[test]
    fn the_preview_is_a_unified_diff() {
        let scratch = Scratch::with(&[("a", "one\ntwo\n")]);
        let diff = "--- a\n+++ a\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n".to_owned();
        assert_eq!(write(&scratch, "./a").unwrap().preview, Some(Preview::Diff { path: "a".into(), diff }));
        let diff = "--- /dev/null\n+++ new/b\n@@ -0,0 +1,2 @@\n+one\n+2\n".to_owned();
        assert_eq!(write(&scratch, "new/b").unwrap().preview, Some(Preview::Diff { path: "new/b".into(), diff }));
        assert!(!scratch.path("new").exists());
    }

    #[test]
    fn a_file_that_changed_after_its_diff_is_left_alone() {
        let scratch = Scratch::with(&[("old", "one\n")]);
        for path in ["old", "new"] {
            let action = write(&scratch, path).unwrap();
            scratch.put(path, "ONE\n");
            assert_eq!(run(action), Err(ToolError::Stale(path.into())));
            assert_eq!(scratch.bytes(path), b"ONE\n");
        }
    }

    #[test]
    fn permissions_and_symlinks_survive_and_no_temporary_file_is_left() {
        let scratch = Scratch::with(&[("run.sh", "x")]);
        fs::set_permissions(scratch.path("run.sh"), Permissions::from_mode(0o750)).unwrap();
        scratch.link("link", "run.sh");
        run(write(&scratch, "link").unwrap()).unwrap();
        assert_eq!(scratch.bytes("run.sh"), b"one\n2\n");
        assert_eq!(fs::metadata(scratch.path("run.sh")).unwrap().permissions().mode() & 0o777, 0o750);
        assert!(scratch.path("link").is_symlink());
        assert_eq!(listing(&scratch.workspace, ".", 1000), "link\nrun.sh");
    }

    #[test]
    fn what_must_not_be_written_is_refused_before_anyone_is_asked() {
        let scratch = Scratch::with(&[("locked", "x"), (".git/config", "x"), ("image", "\0"), ("docs/a", "")]);
        fs::set_permissions(scratch.path("locked"), Permissions::from_mode(0o444)).unwrap();
        fs::File::create(scratch.path("huge")).unwrap().set_len(1 << 30).unwrap();
        scratch.link("settings", ".git/config");
        for (path, cause) in [
            ("locked", "is read-only"),
            (".git/hooks/pre-commit", "belongs to git"),
            ("sub/.GIT/config", "belongs to git"),
            ("settings", "belongs to git"),
            ("image", "is a binary file"),
            ("docs", "is a folder"),
            ("new/", "a file's path"),
            ("docs/a/b", "not a folder"),
            ("huge", "is over 64 MiB"),
        ] {
            let error = write(&scratch, path).unwrap_err().to_string();
            assert!(error.contains(cause), "{path}: {error}");
        }
    }
}
