//! Text that an editor has not saved yet. The tools read it in place of the file.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Mutex;

use cap_std::fs::File;
use tempfile::NamedTempFile;

use super::Workspace;
use crate::ToolError;
use crate::changes::Change;
use crate::text::Document;
use claw_util::locked;

/// A temporary file for each path, in that file's own encoding.
pub type Copies = Mutex<BTreeMap<String, NamedTempFile>>;

#[derive(Clone, Copy)]
pub struct Unsaved<'a> {
    pub(super) workspace: &'a Workspace,
    pub(super) copies: &'a Copies,
}

impl Unsaved<'_> {
    pub fn paths(&self) -> Vec<String> {
        locked(self.copies).keys().cloned().collect()
    }

    /// Takes the editor's text for a resolved path. Text that is the same as the file's is not kept.
    pub fn set(&self, path: &str, text: Option<&str>) {
        let old = locked(self.copies).remove(path);
        let Some(bytes) = text.and_then(|text| self.unless_saved(path, text)) else { return };
        // An unchanged copy stays, so that its version does.
        let copy = old.filter(|old| std::fs::read(old).is_ok_and(|it| it == bytes));
        let write = || NamedTempFile::new().and_then(|mut file| file.write_all(&bytes).map(|()| file)).ok();
        locked(self.copies).extend(copy.or_else(write).map(|copy| (path.to_owned(), copy)));
    }

    /// Writes the text to its file, as the editor would. That is not one of the agent's changes, so it is not journaled.
    pub fn save(&self, path: &str) -> Result<(), ToolError> {
        let Some(copy) = locked(self.copies).remove(path) else { return Ok(()) };
        let (old, bytes) =
            (self.workspace.editor().entry(path)?, std::fs::read(copy).map_err(|it| ToolError::io(path, &it))?);
        self.workspace.editor().apply(&[Change { path: path.to_owned(), new: old.with_content(bytes), old }])
    }

    pub(super) fn open(&self, path: &str) -> Option<File> {
        locked(self.copies).get(path)?.reopen().ok().map(File::from_std)
    }

    /// Returns the text as its file would hold it, or `None` if the file does already or is no text.
    fn unless_saved(&self, path: &str, text: &str) -> Option<Vec<u8>> {
        let document = Document::decode(path, &self.workspace.editor().entry(path).ok()?.bytes).ok()?;
        // Editors hand over their text with line feeds alone, whatever the file has.
        let (saved, text) =
            (std::str::from_utf8(&document.body).ok()?, text.trim_start_matches('\u{feff}').replace("\r\n", "\n"));
        if saved.replace("\r\n", "\n") == text {
            return None;
        }
        document.encode(path, text.replace('\n', if saved.contains("\r\n") { "\r\n" } else { "\n" }).as_bytes()).ok()
    }
}
