//! The one way in which file tools change a workspace: from a known state to another, on the record, and reversibly.

mod disk;
mod journal;

use std::time::Duration;

use similar::TextDiff;

pub use disk::MAX_MIB;
pub use journal::Journal;

use super::output::fingerprint;
use super::text::Document;
use super::{Action, Output, PathChange, Preview, ToolError, Workspace};
use crate::content::{self, tables::Format};

/// After this, a diff is still right but may be longer than it need be.
const DIFF_TIME: Duration = Duration::from_secs(1);
/// A rewrite is a large loss of text if it drops this many bytes, and two thirds of the file.
const LARGE_LOSS_BYTES: usize = 500;

#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    /// No folder on it is a symlink.
    pub path: String,
    pub old: Entry,
    pub new: Entry,
}

/// What stands at a path.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Entry {
    pub kind: Kind,
    /// `None` leaves it to the system.
    pub mode: Option<u32>,
    /// A file's content, or a link's target.
    pub bytes: Vec<u8>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Kind {
    #[default]
    Absent,
    File,
    Folder,
    Link,
}

impl Entry {
    fn is_like(&self, other: &Self) -> bool {
        self.kind == other.kind && self.bytes == other.bytes && self.mode.zip(other.mode).is_none_or(|(a, b)| a == b)
    }

    fn fingerprint(&self) -> Option<String> {
        (self.kind != Kind::Absent).then(|| fingerprint(&self.bytes))
    }

    fn text(&self, path: &str) -> Option<String> {
        if content::Kind::of(path) == content::Kind::Table(Format::Workbook) && !self.bytes.is_empty() {
            return content::Text::read(path, &self.bytes).ok().map(|text| text.body);
        }
        Document::decode(path, &self.bytes).ok().map(|document| String::from_utf8_lossy(&document.body).into_owned())
    }
}

impl Change {
    fn reversed(self) -> Self {
        Self { path: self.path, old: self.new, new: self.old }
    }

    fn rewrites_file(&self) -> bool {
        self.old.kind == Kind::File && self.new.kind == Kind::File
    }

    fn loses_text(&self) -> bool {
        let (old, new) = (self.old.bytes.len(), self.new.bytes.len());
        self.rewrites_file() && old >= new + LARGE_LOSS_BYTES && new < old / 3
    }

    fn summary(&self) -> PathChange {
        PathChange { path: self.path.clone(), before: self.old.fingerprint(), after: self.new.fingerprint() }
    }

    /// A unified diff, or a line for what has none.
    pub fn diff(&self) -> String {
        let Self { path, old, new } = self;
        let (verb, kind) = match (old.kind, new.kind) {
            (Kind::Absent, kind) => ("new", kind),
            (kind, Kind::Absent) => ("deleted", kind),
            (_, kind) => ("changed", kind),
        };
        match (kind, old.text(path).zip(new.text(path))) {
            (Kind::Folder, _) => format!("{verb} folder {path}\n"),
            (Kind::Link, _) => format!("{verb} link {path}\n"),
            (_, None) => format!("{verb} binary file {path}\n"),
            (_, Some((before, after))) => {
                let [from, to] = [old, new].map(|side| if side.kind == Kind::Absent { "/dev/null" } else { path });
                let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(before.as_str(), after.as_str());
                format!("--- {from}\n+++ {to}\n{}", diff.unified_diff())
            }
        }
    }
}

impl Workspace {
    /// The action that makes `changes`, and any folders that they need, and then tells the model `report`.
    pub(super) fn changing(&self, changes: Vec<Change>, preview: Preview, report: String) -> Result<Action, ToolError> {
        let changes = self.with_folders(changes);
        changes.iter().try_for_each(|change| self.check_writable(change))?;
        let workspace = self.clone();
        let rewritten = changes.iter().filter(|change| change.rewrites_file() && !change.old.bytes.is_empty());
        let must_know = rewritten.map(|change| change.path.clone()).collect();
        let loses_text = changes.iter().any(Change::loses_text);
        let action = Action::blocking(Some(preview), move |_| {
            // The user approved a preview of what was there, which may have been minutes ago.
            for change in &changes {
                if !workspace.entry(&change.path)?.is_like(&change.old) {
                    return Err(ToolError::Stale(change.path.clone()));
                }
                workspace.check_writable(change)?;
            }
            let record = workspace.journal().map(|journal| journal.record(&changes)).transpose();
            let record =
                record.map_err(|error| ToolError::Other(format!("Nothing was changed: {error}. Tell the user.")))?;
            workspace.apply(&changes).inspect_err(|_| drop(record.map(|record| record.withdraw())))?;
            Ok(Output { changes: changes.iter().map(Change::summary).collect(), ..Output::from(report) })
        });
        Ok(Action { must_know, loses_text, ..action })
    }

    fn with_folders(&self, changes: Vec<Change>) -> Vec<Change> {
        let mut all: Vec<Change> = Vec::new();
        let mut known = std::collections::HashSet::new();
        for change in changes {
            known.insert(change.path.clone());
            for folder in change.path.match_indices('/').map(|(end, _)| &change.path[..end]) {
                if known.insert(folder.to_owned()) && !self.dir().exists(folder) {
                    let new = Entry { kind: Kind::Folder, ..Entry::default() };
                    all.push(Change { path: folder.to_owned(), old: Entry::default(), new });
                }
            }
            all.push(change);
        }
        all
    }
}

/// The preview of changes to files' texts.
pub fn preview(changes: &[Change]) -> Preview {
    let paths: Vec<_> = changes.iter().map(|change| change.path.as_str()).collect();
    Preview::Diff { path: paths.join(", "), diff: changes.iter().map(Change::diff).collect() }
}
