//! Handles folders that build tools and package managers generate. A snapshot has only their direct children.

use std::collections::HashSet;
use std::path::Path;
use std::time::SystemTime;

use crate::changes::{Change, Entry, Identity, Kind, folders_above};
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
    let departed = departures(&changes, |_| true);
    let was_moved = |new: &Entry| new.identity().is_some_and(|identity| departed.contains(&identity));
    let moved_whole = mark_moved_build_folders(&mut changes);
    let deleted = paths_of(&changes, |it| it.new.kind == Kind::Absent && it.old.attributes.is_build_output);
    let created = paths_of(&changes, |it| it.old.kind == Kind::Absent);
    changes.retain(|Change { path, old, new }| {
        let parent = folders_above(path).last().unwrap_or_default();
        match () {
            () if folders_above(path).any(|folder| moved_whole.contains(folder)) => false,
            () if new.kind == Kind::Absent => !(old.attributes.is_build_output && deleted.contains(parent)),
            () if old.identity() != new.identity() && was_moved(new) => true,
            () if inside.contains(path.as_str()) => false,
            () if new.attributes.is_build_output && old.kind == Kind::Absent => created.contains(parent),
            () => true,
        }
    });
    for Change { old, new, .. } in &mut changes {
        new.attributes.predates_turn &= old.kind == Kind::Absent && !was_moved(new);
    }
    changes
}

/// Marks the folders that a build folder was moved to as build output, whatever their names are, so that they are moved
/// back as a whole. Returns the old and the new path of each.
fn mark_moved_build_folders(changes: &mut [Change]) -> HashSet<String> {
    let departed = departures(changes, |old| old.attributes.is_build_output);
    let mut arrived = HashSet::new();
    let mut paths = HashSet::new();
    for change in changes.iter_mut().filter(|it| it.old.kind == Kind::Absent) {
        if let Some(identity) = change.new.identity().filter(|identity| departed.contains(identity)) {
            change.new.attributes.is_build_output = true;
            arrived.insert(identity);
            paths.insert(change.path.clone());
        }
    }
    let has_arrived =
        |old: &Entry| old.attributes.is_build_output && old.identity().is_some_and(|it| arrived.contains(&it));
    paths.extend(paths_of(changes, |it| it.new.kind == Kind::Absent && has_arrived(&it.old)));
    paths
}

/// Returns the identities of the `wanted` entries that are no longer at their old paths.
fn departures(changes: &[Change], wanted: impl Fn(&Entry) -> bool) -> HashSet<Identity> {
    let replaced = changes.iter().filter(|it| it.old.identity() != it.new.identity() && wanted(&it.old));
    replaced.filter_map(|it| it.old.identity()).collect()
}

fn paths_of(changes: &[Change], wanted: impl Fn(&Change) -> bool) -> HashSet<String> {
    changes.iter().filter(|change| wanted(change)).map(|change| change.path.clone()).collect()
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
