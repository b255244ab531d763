//! Handles folders that build tools and package managers generate. A snapshot has only their direct children.

use std::collections::HashSet;
use std::path::Path;
use std::time::SystemTime;

use crate::changes::{Change, Entry, Kind, folders_above};
use crate::workspace::is_cache_name;
use claw_util::os;

/// Names of build folders. Any folder that contains a `CACHEDIR.TAG` counts as one too.
const NAMES: [&str; 8] =
    ["node_modules", "site-packages", "CMakeFiles", ".gradle", ".tox", ".next", ".zig-cache", ".dart_tool"];

pub fn is_build_folder(name: &str, folder: &Path) -> bool {
    NAMES.contains(&name) || folder.join("CACHEDIR.TAG").exists()
}

/// Drops the changes that are just build output, which is not worth undoing. Keeps deletions, moves, and build folders
/// inside a new folder.
///
/// `inside` holds the paths that are direct children of a build folder.
pub fn without_builds(mut changes: Vec<Change>, inside: &HashSet<&str>) -> Vec<Change> {
    let is_replaced = |it: &&Change| it.old.kind != Kind::Absent && identity(&it.old) != identity(&it.new);
    let inodes = |wanted: fn(&Entry) -> bool| -> HashSet<_> {
        changes.iter().filter(is_replaced).filter(|it| wanted(&it.old)).map(|it| identity(&it.old)).collect()
    };
    let (left, left_build_output) = (inodes(|_| true), inodes(|entry| entry.attributes.is_build_output));
    let came_from = |inodes: &HashSet<_>, new: &Entry| inodes.contains(&identity(new));

    // A build folder that was moved is moved back as a whole, whatever its new name is.
    let (mut moved_inodes, mut whole) = (HashSet::new(), HashSet::new());
    for change in changes.iter_mut().filter(|it| it.old.kind == Kind::Absent && came_from(&left_build_output, &it.new))
    {
        change.new.attributes.is_build_output = true;
        moved_inodes.insert(change.new.attributes.inode);
        whole.insert(change.path.clone());
    }
    let paths = |wanted: &dyn Fn(&Change) -> bool| -> HashSet<_> {
        changes.iter().filter(|change| wanted(change)).map(|change| change.path.clone()).collect()
    };
    let deleted = paths(&|it| it.new.kind == Kind::Absent && it.old.attributes.is_build_output);
    let created = paths(&|it| it.old.kind == Kind::Absent);
    whole.extend(paths(&|it| deleted.contains(&it.path) && moved_inodes.contains(&it.old.attributes.inode)));

    changes.retain(|Change { path, old, new }| {
        let parent = folders_above(path).last().unwrap_or_default();
        match () {
            () if folders_above(path).any(|folder| whole.contains(folder)) => false,
            () if new.kind == Kind::Absent => !(old.attributes.is_build_output && deleted.contains(parent)),
            () if identity(old) != identity(new) && came_from(&left, new) => true,
            () if inside.contains(path.as_str()) => false,
            () if new.attributes.is_build_output && old.kind == Kind::Absent => created.contains(parent),
            () => true,
        }
    });
    for Change { old, new, .. } in &mut changes {
        new.attributes.predates_turn &= old.kind == Kind::Absent && !came_from(&left, new);
    }
    changes
}

/// Returns the inode and creation time, which survive a move. The inode alone is not enough, since a new file may reuse
/// that of a deleted one.
fn identity(entry: &Entry) -> (Option<u64>, Option<SystemTime>) {
    (entry.attributes.inode, entry.attributes.created)
}

/// True if anything in the folder was written after `time`. Anything unreadable counts as changed.
pub fn has_changed_since(folder: &Path, time: SystemTime) -> bool {
    let has_changed = |entry: std::io::Result<std::fs::DirEntry>| {
        let Ok((metadata, entry)) = entry.and_then(|entry| Ok((entry.metadata()?, entry))) else { return true };
        match metadata.is_dir() {
            true => !entry.file_name().to_str().is_some_and(is_cache_name) && has_changed_since(&entry.path(), time),
            false => os::changed(&metadata) > time,
        }
    };
    folder.read_dir().map_or(true, |mut entries| entries.any(has_changed))
}
