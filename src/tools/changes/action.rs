//! The single path by which file tools change a workspace. A change is checked, recorded in the journal and only then
//! applied, under the workspace's lock.

use std::collections::HashSet;
use std::io::{ErrorKind, Read};
use std::path::Path;
use std::time::SystemTime;

use super::change::Change;
use super::{Disk, Entry, Failure, Kind, Proposal, folders_above};
use crate::preview::Preview;
use crate::text::Document;
use crate::{Action, Found, Output, ToolError, Workspace, secrets};
use claw_util::os;

/// Size limit, in MiB, for a file that a file tool changes, since the file is held in memory.
pub const MAX_MIB: u64 = 64;

/// Plans and makes changes to the workspace's files.
#[derive(Clone, Copy)]
pub struct Editor<'a> {
    pub(crate) workspace: &'a Workspace,
}

impl Editor<'_> {
    /// Returns a text file's content, decoded but otherwise exactly as on disk, or `None` if the file does not exist.
    pub fn text(&self, path: &str) -> Result<Option<String>, ToolError> {
        Ok(self.document(path)?.map(|(_, _, text)| text))
    }

    /// Changes or creates a text file, keeping its encoding. The change is not recorded in the journal.
    pub fn rewrite(&self, path: &str, change: impl FnOnce(&str) -> String) -> Result<(), ToolError> {
        let (Found::File(path) | Found::Folder(path) | Found::SameNameElsewhere(path) | Found::Missing(path)) =
            self.workspace.paths().resolve(path)?;
        let (old, document, text) = self.document(&path)?.unwrap_or_default();
        let new = old.with_content(document.encode(&path, change(&text).as_bytes())?);
        if new.is_like(&old) { Ok(()) } else { self.apply(&[Change { path, old, new }]) }
    }

    fn document(&self, path: &str) -> Result<Option<(Entry, Document, String)>, ToolError> {
        let entry = match self.workspace.paths().resolve(path)? {
            Found::File(path) => self.workspace.secrets().check_released(&path).and_then(|()| self.entry(&path))?,
            Found::Folder(path) => return Err(ToolError::Folder(path)),
            _ => return Ok(None),
        };
        let document = Document::decode(path, &entry.bytes)?;
        let text = String::from_utf8(document.body.clone());
        let text =
            text.map_err(|_| ToolError::Other(format!("{path} is not UTF-8 or UTF-16 text; save it as UTF-8")))?;
        Ok(Some((entry, document, text)))
    }

    /// Reads the entry at a resolved path, including a file's content. A symlink is not followed.
    pub(crate) fn entry(&self, path: &str) -> Result<Entry, ToolError> {
        let failed = |cause| ToolError::io(path, &cause);
        if let Some((folder, _)) = path.rsplit_once('/')
            && !matches!(self.workspace.paths().resolve(folder)?, Found::Folder(real) | Found::Missing(real) if real == folder)
        {
            return Err(ToolError::Stale(path.to_owned()));
        }
        let mut entry = match Entry::describe(self.workspace.dir(), Path::new(path)) {
            Err(cause) if cause.kind() == ErrorKind::Unsupported => return Err(ToolError::Special(path.to_owned())),
            entry => entry.map_err(failed)?,
        };
        if entry.size() > MAX_MIB << 20 {
            return Err(ToolError::TooLarge { path: path.to_owned(), limit_mib: MAX_MIB });
        } else if entry.attributes.object.take().is_some() {
            self.workspace.open_unseen(path)?.read_to_end(&mut entry.bytes).map_err(failed)?;
        }
        Ok(entry)
    }

    /// Builds the action that applies `changes`, creates any folders that they need, and returns `report` to the model.
    pub(crate) fn changing(&self, changes: Vec<Change>, preview: Preview, report: String) -> Result<Action, ToolError> {
        let changes = self.with_folders(changes);
        changes.iter().try_for_each(|change| self.check_writable(change))?;
        changes
            .iter()
            .try_for_each(|change| secrets::check_no_mask(&change.path, &change.old.bytes, &change.new.bytes))?;
        let workspace = self.workspace.clone();
        let rewritten = changes.iter().filter(|change| change.rewrites_file() && !change.old.bytes.is_empty());
        let must_know = rewritten.map(|change| change.path.clone()).collect();
        let loses_text = changes.iter().any(Change::loses_text);
        let planned = Proposal::new(changes);
        let proposal = planned.text().map(|_| planned.clone());
        let action = Action::blocking_in_turn(Some(preview), move |turn, token| {
            let mut changes = planned.changes();
            let writer = turn.as_ref().map(|turn| crate::journal::Writer::of(turn.workspace())).transpose()?;
            if token.is_cancelled() {
                return Err(ToolError::Other("Cancelled.".to_owned()));
            }
            // The user may have approved the preview minutes ago, so the files are checked again.
            for change in &mut changes {
                let current = workspace.editor().entry(&change.path)?;
                if !current.is_like(&change.old) {
                    return Err(ToolError::Stale(change.path.clone()));
                }
                change.old = current;
                workspace.editor().check_writable(change)?;
                if change.new.kind == Kind::File {
                    change.new.attributes.modified.get_or_insert_with(SystemTime::now);
                }
            }
            match writer.zip(turn) {
                Some((writer, turn)) => writer.make(&turn, &changes)??,
                None => workspace.editor().apply(&changes)?,
            }
            Ok(Output { changes: changes.iter().map(Change::summary).collect(), ..Output::from(report) })
        });
        Ok(Action { must_know, loses_text, proposal, ..action })
    }

    /// Applies changes without recording them in the journal.
    pub(crate) fn apply(&self, changes: &[Change]) -> Result<(), ToolError> {
        Ok(Disk::new(self.workspace.dir(), None).apply_all(changes)?)
    }

    /// Fails unless both the file and the folder that will hold it are writable. The file is checked too because a
    /// rename would replace even a read-only file.
    fn check_writable(&self, change @ Change { path, old, .. }: &Change) -> Result<(), ToolError> {
        self.workspace.paths().check_changeable(path)?;
        let may_write = |path: &Path| os::may_write(self.workspace.dir(), path);
        if change.rewrites_file() && (old.mode.is_some_and(|mode| mode & 0o222 == 0) || !may_write(Path::new(path))) {
            return Err(ToolError::ReadOnly(path.clone()));
        }
        let mut folders = Path::new(path).ancestors().skip(1);
        let folder = folders.find(|folder| !folder.as_os_str().is_empty() && self.workspace.dir().exists(folder));
        may_write(folder.unwrap_or(Path::new(".")))
            .then_some(())
            .ok_or(ToolError::ReadOnly(format!("The folder of {path}")))
    }

    fn with_folders(&self, changes: Vec<Change>) -> Vec<Change> {
        let mut all: Vec<Change> = Vec::new();
        let mut known = HashSet::new();
        for change in changes {
            known.insert(change.path.clone());
            for folder in folders_above(&change.path) {
                if known.insert(folder.to_owned()) && !self.workspace.dir().exists(folder) {
                    all.push(Change { path: folder.to_owned(), old: Entry::default(), new: Entry::folder() });
                }
            }
            all.push(change);
        }
        all
    }
}

impl From<Failure> for ToolError {
    fn from(Failure { path, cause }: Failure) -> Self {
        Self::io(&path, &cause)
    }
}
