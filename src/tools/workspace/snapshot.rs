//! In-memory snapshots, which claw compares while it runs a project in a workspace.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Workspace;
use super::file_version::FileVersion;
use crate::budget::Budget;
use crate::changes::{Change, Entry};
use crate::workspace::Walk;

/// For a larger file, or once `MAX_TOTAL_BYTES` are held, a snapshot keeps only the file's version, not its content.
const MAX_FILE_BYTES: u64 = 256 << 10;
const MAX_TOTAL_BYTES: u64 = 32 << 20;
const WALK_TIME: Duration = Duration::from_secs(20);

/// The state, at one point in time, of the workspace files that git would not ignore.
pub struct Snapshot(BTreeMap<String, Result<Entry, Option<FileVersion>>>);

impl Snapshot {
    pub fn of(workspace: &Workspace) -> Snapshot {
        let mut bytes_left = MAX_TOTAL_BYTES;
        let files = Walk::new(workspace, ".", Budget::within(WALK_TIME)).filter(|path| !is_cache(path));
        let entries = files.map(|path| {
            let version = workspace.file_version(&path);
            let bytes = version.map(|it| it.bytes).filter(|&bytes| bytes <= MAX_FILE_BYTES.min(bytes_left));
            bytes_left -= bytes.unwrap_or(0);
            let entry = bytes
                .filter(|_| !workspace.secrets().holds_secrets(&path))
                .and_then(|_| workspace.editor().entry(&path).ok());
            // Only the content and the mode are compared.
            let entry = entry.map(|entry| Entry { attributes: Default::default(), ..entry }).ok_or(version);
            (path, entry)
        });
        Snapshot(entries.collect())
    }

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
