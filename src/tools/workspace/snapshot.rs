//! In-memory snapshots and direct file access, which claw itself uses while it runs a project in a workspace.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::{FileVersion, Found, Workspace};
use crate::ToolError;
use crate::budget::Budget;
use crate::changes::{Change, Entry};
use crate::text::Document;

/// For a larger file, or once `MAX_TOTAL_BYTES` are held, a snapshot keeps only the file's version, not its content.
const MAX_FILE_BYTES: u64 = 256 << 10;
const MAX_TOTAL_BYTES: u64 = 32 << 20;
const WALK_TIME: Duration = Duration::from_secs(20);

/// The state, at one point in time, of the workspace files that git would not ignore.
pub struct Snapshot(BTreeMap<String, Result<Entry, Option<FileVersion>>>);

impl Workspace {
    /// Hides the `hidden` file from the tools, and forbids them to change the `fixed` files.
    #[must_use]
    pub fn fenced(self, hidden: &'static str, fixed: BTreeSet<String>) -> Self {
        Self { hidden: Some(hidden), fixed: Arc::new(fixed), ..self }
    }

    pub(super) fn hides(&self, path: &str) -> bool {
        self.hidden.is_some_and(|hidden| hidden.eq_ignore_ascii_case(path))
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut room = MAX_TOTAL_BYTES;
        let files = self.walk(".", Budget::within(WALK_TIME)).filter(|path| !is_cache(path));
        let entries = files.map(|path| {
            let stamp = self.stamp(&path);
            let bytes = stamp.map(|it| it.bytes).filter(|&bytes| bytes <= MAX_FILE_BYTES.min(room));
            room -= bytes.unwrap_or(0);
            let entry = bytes.filter(|_| !self.holds_secrets(&path)).and_then(|_| self.entry(&path).ok());
            // Only the content and the mode are compared.
            let entry = entry.map(|entry| Entry { attributes: Default::default(), ..entry }).ok_or(stamp);
            (path, entry)
        });
        Snapshot(entries.collect())
    }

    /// Returns a text file's content, decoded but otherwise exactly as on disk, or `None` if the file does not exist.
    pub fn text(&self, path: &str) -> Result<Option<String>, ToolError> {
        Ok(self.document(path)?.map(|(_, _, text)| text))
    }

    /// Changes or creates a text file, keeping its encoding. The change is not recorded in the journal.
    pub fn rewrite(&self, path: &str, change: impl FnOnce(&str) -> String) -> Result<(), ToolError> {
        let (Found::File(path) | Found::Folder(path) | Found::SameNameElsewhere(path) | Found::Missing(path)) =
            self.resolve(path)?;
        let (old, document, text) = self.document(&path)?.unwrap_or_default();
        let new = old.with_content(document.encode(&path, change(&text).as_bytes())?);
        if new.is_like(&old) { Ok(()) } else { self.apply(&[Change { path, old, new }]) }
    }

    fn document(&self, path: &str) -> Result<Option<(Entry, Document, String)>, ToolError> {
        let entry = match self.resolve(path)? {
            Found::File(path) => self.check_released(&path).and_then(|()| self.entry(&path))?,
            Found::Folder(path) => return Err(ToolError::Folder(path)),
            _ => return Ok(None),
        };
        let document = Document::decode(path, &entry.bytes)?;
        let text = String::from_utf8(document.body.clone());
        let text =
            text.map_err(|_| ToolError::Other(format!("{path} is not UTF-8 or UTF-16 text; save it as UTF-8")))?;
        Ok(Some((entry, document, text)))
    }
}

impl Snapshot {
    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// Returns each path that differs in the `later` snapshot, with its diff.
    pub fn changes(&self, later: &Self) -> BTreeMap<String, String> {
        let absent = Ok(Entry::default());
        let differing = self.paths().chain(later.paths()).filter(|&path| self.0.get(path) != later.0.get(path));
        let diff = |path: &String| match [self, later].map(|it| it.0.get(path).unwrap_or(&absent).clone()) {
            [Ok(old), Ok(new)] => Change { path: path.clone(), old, new }.diff(),
            _ => format!("changed {path}, which is not shown\n"),
        };
        differing.collect::<BTreeSet<_>>().into_iter().map(|path| (path.clone(), diff(path))).collect()
    }
}

/// True if the path lies in a folder that development tools generate, such as `__pycache__` or `node_modules`.
pub(super) fn is_cache(path: &str) -> bool {
    regex!(r"(?i)(?:^|/)(?:__pycache__|\.\w+_cache|node_modules)/").is_match(path)
}

/// True if a folder with this name holds only a cache that its tool regenerates automatically, at no cost.
pub fn is_cache_name(name: &str) -> bool {
    matches!(name, "__pycache__" | ".pytest_cache" | ".mypy_cache" | ".ruff_cache")
}
