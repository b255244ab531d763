//! Finds what undo cannot restore, and what it must not remove because no other copy exists.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::build_output::has_changed_since;
use crate::changes::{Change, Entry, Kind, Objects, moves, shown};
use claw_util::os;

/// The mode bits that the owner needs to list a folder.
const LISTING_RIGHTS: u32 = 0o500;

/// Removes from `changes` those that cannot be applied. Returns each path that will not be fully restored, with the
/// reason.
pub fn settle_losses(changes: &mut Vec<Change>, root: &Path, objects: &Objects) -> Vec<(String, String)> {
    let mut named = take_large_files_as_they_are(objects, changes);
    let moves = moves(&changes.iter().collect::<Vec<_>>());
    let moved: HashSet<_> = moves.iter().flat_map(|(to, from)| [(*to).to_owned(), from.path.clone()]).collect();
    let displaced: HashSet<_> = changes.iter().filter_map(|it| Some(it.old.large_object()?.name.clone())).collect();
    let obstacle = |Change { path, old, new }: &Change| match new.large_object() {
        _ if moved.contains(path) || old.has_content_of(new) => None,
        _ if old.attributes.predates_turn => Some("it is older than the turn and has no other copy, so it stays"),
        _ if has_later_files(root, path, old) => Some("it has files that were written after the turn, and stays"),
        _ if new.attributes.is_build_output => Some("it is build output, which is not kept; build or install it again"),
        Some(object) if displaced.contains(&object.name) => None,
        _ if objects.has(new) => None,
        Some(_) => Some("it was too large to copy, and its content is gone"),
        None => Some("its copy is missing or damaged"),
    };
    changes.retain(|change| obstacle(change).map(|reason| named.push((change.path.clone(), reason))).is_none());
    let unread = changes.iter().filter(|it| it.old.kind == Kind::Absent && was_unreadable_folder(&it.new));
    named.extend(unread.map(|it| (it.path.clone(), "it could not be read before the turn, and comes back empty")));
    named.into_iter().map(|(path, reason)| (shown(&path), reason.to_owned())).collect()
}

/// Handles large files that were written to and then moved or deleted: they are restored with the modified content.
/// Returns each such path with an explanation.
fn take_large_files_as_they_are(objects: &Objects, changes: &mut [Change]) -> Vec<(String, &'static str)> {
    let removed = changes.iter().filter(|it| it.new.kind == Kind::Absent && it.old.large_object().is_some());
    let removed: HashMap<_, _> = removed.filter_map(|it| Some((it.old.attributes.inode?, it.old.clone()))).collect();
    let mut named = Vec::new();
    for change in changes.iter_mut().filter(|it| it.old.kind == Kind::Absent && it.new.large_object().is_some()) {
        let moved = change.new.attributes.inode.and_then(|inode| removed.get(&inode)).cloned();
        let found = moved.or_else(|| objects.kept_file(&change.new));
        if let Some(found) = found.filter(|found| !found.has_content_of(&change.new)) {
            change.new = found;
            named.push((change.path.clone(), "it is back, but was too large to copy and keeps what was written to it"));
        }
    }
    named
}

fn has_later_files(root: &Path, path: &str, entry: &Entry) -> bool {
    let folder = root.join(os::path_of(path));
    entry.attributes.recorded.is_some_and(|time| has_changed_since(&folder, time))
}

/// True if the entry is a folder that could not be listed when it was recorded. Extended attributes are recorded only
/// for entries that could be opened.
fn was_unreadable_folder(entry: &Entry) -> bool {
    let is_closed = entry.mode.is_some_and(|mode| mode & LISTING_RIGHTS != LISTING_RIGHTS);
    entry.kind == Kind::Folder && is_closed && entry.attributes.xattrs.is_none()
}
