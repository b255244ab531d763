//! A change to one path, and its diff.

use std::collections::BTreeMap;
use std::time::Duration;

use similar::TextDiff;

use super::entry::{Entry, Kind};
use crate::PathChange;
use crate::preview::Preview;
use crate::text::Document;
use claw_content::tables::Format;

/// Time limit for computing a diff. After it, the diff is still correct but may not be minimal.
pub(super) const DIFF_TIME: Duration = Duration::from_secs(1);

/// A rewrite counts as a large loss of text if it drops at least this many bytes and two thirds of the file.
const LARGE_LOSS_BYTES: usize = 500;

#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    /// The changed path. None of its folders is a symlink. It is relative to the workspace, except in the git folder of
    /// an enclosing repository, where it is absolute.
    pub path: String,
    pub old: Entry,
    pub new: Entry,
}

impl Change {
    /// Collapses a series of changes into one net change per path. Paths that end up as they began are left out.
    pub fn net<'a>(changes: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        let mut ends = BTreeMap::new();
        for change in changes {
            ends.entry(&change.path).or_insert((&change.old, &change.new)).1 = &change.new;
        }
        let differing = ends.into_iter().filter(|(_, (old, new))| !old.is_same(new));
        differing.map(|(path, (old, new))| Self { path: path.clone(), old: old.clone(), new: new.clone() }).collect()
    }

    pub fn reversed(&self) -> Self {
        Self { path: self.path.clone(), old: self.new.clone(), new: self.old.clone() }
    }

    pub(super) fn rewrites_file(&self) -> bool {
        self.old.kind == Kind::File && self.new.kind == Kind::File
    }

    pub(super) fn loses_text(&self) -> bool {
        let (old, new) = (self.old.bytes.len(), self.new.bytes.len());
        self.rewrites_file() && old >= new + LARGE_LOSS_BYTES && new < old / 3
    }

    pub(crate) fn summary(&self) -> PathChange {
        let (before, mut after) = (self.old.fingerprint(), self.new.fingerprint());
        if let Some((after, mode)) = after.as_mut().zip(self.new.mode).filter(|_| self.old.has_content_of(&self.new)) {
            after.push_str(&format!(" {mode:o}"));
        }
        PathChange { path: shown(&self.path), before, after }
    }

    /// Returns a unified diff, or a one-line description if the change cannot be shown as one.
    pub fn diff(&self) -> String {
        let (Self { old, new, .. }, path) = (self, shown(&self.path));
        let (verb, kind) = match (old.kind, new.kind) {
            (Kind::Absent, kind) => ("new", kind),
            (kind, Kind::Absent) => ("deleted", kind),
            (_, kind) => ("changed", kind),
        };
        match (kind, old.mode.zip(new.mode).filter(|(old, new)| old != new)) {
            (_, Some((from, to))) if old.has_content_of(new) => {
                format!("changed mode of {path} from {from:o} to {to:o}\n")
            }
            _ if old.has_content_of(new) => format!("changed date or attributes of {path}\n"),
            (Kind::Folder, _) => format!("{verb} folder {path}\n"),
            (Kind::Link, _) => format!("{verb} link {path}\n"),
            _ if old.attributes.object.is_some() || new.attributes.object.is_some() => {
                format!("{verb} large file {path}\n")
            }
            _ => self.text_diff(&path).unwrap_or_else(|| format!("{verb} binary file {path}\n")),
        }
    }

    fn text_diff(&self, path: &str) -> Option<String> {
        let text = |entry: &Entry| {
            if claw_content::Kind::of(path) == claw_content::Kind::Table(Format::Workbook) && !entry.bytes.is_empty() {
                return claw_content::read_file(path, &entry.bytes).ok().map(|text| text.body);
            }
            Some(String::from_utf8_lossy(&Document::decode(path, &entry.bytes).ok()?.body).into_owned())
        };
        let (before, after) = (text(&self.old)?, text(&self.new)?);
        let [from, to] = [&self.old, &self.new].map(|side| if side.kind == Kind::Absent { "/dev/null" } else { path });
        let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(before.as_str(), after.as_str());
        Some(format!("--- {from}\n+++ {to}\n{}", diff.unified_diff()))
    }
}

/// Formats a recorded path for display, on one line.
pub fn shown(path: &str) -> String {
    claw_util::os::path_of(path).to_string_lossy().replace(char::is_control, "?")
}

/// Builds the diff preview for changes to text files.
pub fn preview(changes: &[Change]) -> Preview {
    let paths: Vec<_> = changes.iter().map(|change| change.path.as_str()).collect();
    Preview::Diff { path: paths.join(", "), diff: changes.iter().map(Change::diff).collect() }
}
