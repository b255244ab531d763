//! Protects files that are too large to copy from being lost while a program runs.

use std::collections::HashSet;
use std::fs::File;

use crate::changes::{Change, Disk, Entry, Objects, shown};

/// Maximum number of large files that are held open because they cannot be linked. It is low enough for any limit on
/// open files.
const MAX_OPEN_FILES: usize = 128;

/// A large file that is protected from deletion while the program runs, by a link in the object store or else by an
/// open handle.
pub(super) struct HeldFile {
    path: String,
    entry: Entry,
    open: Option<File>,
}

/// Links or opens each file that the object store lacks, largest first.
pub fn hold(mut files: Vec<(String, Entry)>, disk: &Disk, objects: &Objects) -> Vec<HeldFile> {
    let mut held = Vec::new();
    let mut open_files = 0;
    files.sort_by_key(|(_, entry)| std::cmp::Reverse(entry.size()));
    for (path, entry) in files.into_iter().filter(|(_, entry)| !objects.has(entry)) {
        if disk.locate(&path).and_then(|(dir, path)| objects.link(&entry, dir, &path)).is_ok() {
            held.push(HeldFile { path, entry, open: None });
        } else if let Some(Ok(file)) = (open_files < MAX_OPEN_FILES).then(|| disk.open(&path)) {
            open_files += 1;
            held.push(HeldFile { path, entry, open: Some(file) });
        }
    }
    held
}

/// Keeps the held files that have left the workspace in the object store, and releases the others. Returns a notice
/// for each file that could not be kept.
pub fn release(held: Vec<HeldFile>, changes: &[Change], disk: &Disk, objects: &Objects) -> Vec<String> {
    let before: HashSet<_> = changes.iter().filter_map(|it| Some(&it.old.large_object()?.name)).collect();
    let after: HashSet<_> = changes.iter().filter_map(|change| change.new.attributes.inode).collect();
    let mut notices = Vec::new();
    for HeldFile { path, entry, open } in held {
        let Some(name) = entry.large_object().map(|object| &object.name) else { continue };
        let is_still_here = entry.attributes.inode.is_some_and(|inode| after.contains(&inode));
        let was_only_moved = || changes.iter().any(|it| it.new.large_object().is_some_and(|it| it.name == *name));
        // A reflink still has the old content of a file that was written to, but a hard link does not.
        if !before.contains(name) || is_still_here && (was_only_moved() || !objects.has(&entry)) {
            objects.remove(name);
        } else if let Some(file) = open.filter(|file| objects.copy(&entry, file).is_err()) {
            let outcome = match disk.put_back(&path, &entry, &file) {
                Ok(()) => "has been put back",
                Err(_) => "is lost. Tell the user",
            };
            notices.push(format!("There is no room to keep {} for undo, so it {outcome}.", shown(&path)));
        }
    }
    notices
}
