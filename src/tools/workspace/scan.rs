//! Which files a command has changed, by their sizes, modes and dates before and after it.

use std::collections::{BTreeMap, BTreeSet};

use super::keeping::is_cache;
use super::{Stamp, Workspace};
use crate::tools::PathChange;
use crate::tools::budget::Budget;
use crate::tools::output::fingerprint;

/// The versions of the files that git would not ignore, at one time.
pub struct Scan(BTreeMap<String, Stamp>);

impl Workspace {
    /// `None` if the folder is too large to be scanned quickly.
    pub fn scan(&self) -> Option<Scan> {
        let mut walk = self.walk(".", Budget::glance());
        let files = walk.by_ref().filter(|path| !is_cache(path));
        let stamps = files.filter_map(|path| self.stamp(&path).map(|stamp| (path, stamp))).collect();
        walk.is_complete().then_some(Scan(stamps))
    }
}

impl Scan {
    pub fn changes(&self, later: &Self) -> Vec<PathChange> {
        let paths: BTreeSet<_> = self.0.keys().chain(later.0.keys()).collect();
        let version = |scan: &Self, path| scan.0.get(path).map(|stamp| fingerprint(format!("{stamp:?}").as_bytes()));
        let changed = paths.into_iter().filter(|&path| self.0.get(path) != later.0.get(path));
        changed
            .map(|path| PathChange { path: path.clone(), before: version(self, path), after: version(later, path) })
            .collect()
    }
}
