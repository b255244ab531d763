//! Lists every path in a workspace with a version computed from its metadata alone. Ignored and hidden files are
//! included.

use std::fs::{DirEntry, Metadata};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use rayon::prelude::*;

use super::build_output::is_build_folder;
use super::error::{JournalError, MAX_ENTRIES};
use crate::Workspace;
use crate::workspace::{Access, Repository, is_cache_name};
use claw_util::os;
/// A snapshot is stored in this many parts.
pub const PARTS: usize = 1024;
/// File timestamps have limited resolution, so a second write within one step leaves them unchanged.
const FINE_STEP: Duration = Duration::from_millis(20);
const COARSE_STEP: Duration = Duration::from_secs(2);

/// A path that the scan found.
pub struct Seen {
    pub path: String,
    pub part: usize,
    /// A hash of the path and its metadata.
    pub version: u64,
    /// Time at which the content or metadata last changed.
    pub changed: SystemTime,
    /// Creation time. It is `None` if the file system does not record it, or if the file has other hard links.
    created: Option<SystemTime>,
    pub bytes: u64,
    pub is_build_output: bool,
    pub is_in_build_folder: bool,
}

/// A folder that is still to be scanned.
struct Folder {
    path: PathBuf,
    /// Prefix of the recorded paths of this folder's entries.
    prefix: String,
    is_build_folder: bool,
}

struct Scan<'a> {
    workspace: &'a Workspace,
    count: AtomicUsize,
}

/// Scans the workspace, and also the git folder of a repository that encloses it.
pub fn scan(workspace: &Workspace) -> Result<Vec<Seen>, JournalError> {
    let scan = Scan { workspace, count: AtomicUsize::new(0) };
    let top = |path: PathBuf, prefix| Folder { path, prefix, is_build_folder: false };
    let mut level = vec![top(workspace.root().to_owned(), String::new())];
    let outer = Repository::of(workspace).map(|it| it.common_folder).filter(|it| !it.starts_with(workspace.root()));
    level.extend(outer.filter(|_| cfg!(unix)).map(|path| top(path.clone(), os::key_of(path.as_os_str()) + "/")));
    let mut all = Vec::new();
    while !level.is_empty() {
        let found: Vec<_> = level.par_iter().map(|folder| scan.folder(folder)).collect();
        if scan.count.load(Ordering::Relaxed) > MAX_ENTRIES {
            return Err(JournalError::TooManyFiles);
        }
        level.clear();
        for (seen, folder) in found.into_iter().flatten() {
            level.extend(folder);
            all.push(seen);
        }
    }
    Ok(all)
}

impl Scan<'_> {
    /// Lists a folder's entries, each with the subfolder to scan next, if any. Unreadable entries are skipped.
    fn folder(&self, folder: &Folder) -> Vec<(Seen, Option<Folder>)> {
        if self.count.load(Ordering::Relaxed) > MAX_ENTRIES {
            return Vec::new();
        }
        let entries: Vec<_> = folder.path.read_dir().into_iter().flatten().flatten().take(MAX_ENTRIES + 1).collect();
        self.count.fetch_add(entries.len(), Ordering::Relaxed);
        let may_be_closed = self.workspace.boundary().concerns(&folder.path);
        let is_open =
            |entry: &&DirEntry| !may_be_closed || self.workspace.boundary().access(&entry.path()) == Access::Open;
        entries.par_iter().with_min_len(256).filter(is_open).filter_map(|entry| seen(entry, folder)).collect()
    }
}

impl Seen {
    /// Returns a version that differs from the real one, so that the next snapshot reads the path again.
    pub fn outdated_version(&self) -> u64 {
        !self.version
    }

    /// True if the file existed before `time`, under any name.
    pub fn predates(&self, time: SystemTime) -> bool {
        self.created.is_some_and(|created| created + FINE_STEP < time)
    }

    /// True if a write after `time` could leave the version unchanged.
    pub fn is_racy(&self, time: SystemTime) -> bool {
        let is_coarse = self.changed.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|it| it.subsec_millis() == 0);
        let distance = time.duration_since(self.changed).unwrap_or_else(|ahead| ahead.duration());
        distance < if is_coarse { COARSE_STEP } else { FINE_STEP }
    }
}

fn seen(entry: &DirEntry, parent: &Folder) -> Option<(Seen, Option<Folder>)> {
    let metadata = entry.metadata().ok().filter(|it| it.is_file() || it.is_dir() || it.is_symlink())?;
    let name = os::key_of(&entry.file_name());
    let folder = metadata.is_dir().then(|| entry.path());
    if folder.is_some() && is_cache_name(&name) {
        return None;
    }
    let is_build_output = folder.as_ref().is_some_and(|it| parent.is_build_folder || is_build_folder(&name, it));
    let path = [parent.prefix.as_str(), &name].concat();
    let path_hash = *blake3::hash(path.as_bytes()).as_bytes();
    let seen = Seen {
        part: usize::from(u16::from_le_bytes([path_hash[0], path_hash[1]])) % PARTS,
        version: version(&path_hash, &metadata),
        changed: os::changed(&metadata),
        bytes: metadata.len(),
        created: metadata.created().ok().filter(|_| !os::is_linked_file(&metadata)),
        is_build_output,
        is_in_build_folder: parent.is_build_folder,
        path,
    };
    let inner = |path| Folder { path, prefix: format!("{}/", seen.path), is_build_folder: is_build_output };
    let inner = folder.filter(|_| !parent.is_build_folder).map(inner);
    Some((seen, inner))
}

fn version(path_hash: &[u8; 32], metadata: &Metadata) -> u64 {
    let hash = blake3::keyed_hash(path_hash, os::version(metadata).as_flattened());
    u64::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes"))
}
