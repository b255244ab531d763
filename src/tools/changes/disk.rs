//! Writes entries to disk in such a way that each path is always in either its old state or its new one.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cap_std::fs::Dir;

use super::change::Change;
use super::objects::hashed;
use super::{Entry, Kind, Objects};
use crate::workspace::is_cache_name;
use claw_util::os;

/// The mode bits that the owner needs to create files in a folder.
const OWNER_RIGHTS: u32 = 0o700;

/// Reads entries from a workspace's file system and applies changes to it.
pub struct Disk<'a> {
    workspace: &'a Dir,
    /// The object store. Without one, every entry must carry its content in `bytes`.
    objects: Option<&'a Objects>,
    /// A handle to `/`, used for the absolute paths of a repository that encloses the workspace.
    file_system: OnceLock<io::Result<Dir>>,
}

#[derive(Debug)]
pub struct Failure {
    pub path: String,
    pub cause: io::Error,
}

impl<'a> Disk<'a> {
    pub fn new(workspace: &'a Dir, objects: Option<&'a Objects>) -> Self {
        Self { workspace, objects, file_system: OnceLock::new() }
    }

    /// Returns the directory handle through which a recorded path is reached, and the path relative to it.
    pub fn locate(&self, path: &str) -> io::Result<(&Dir, PathBuf)> {
        let Some(rest) = path.strip_prefix('/') else { return Ok((self.workspace, os::path_of(path))) };
        let dir = self.file_system.get_or_init(|| Dir::open_ambient_dir("/", cap_std::ambient_authority()));
        Ok((dir.as_ref().map_err(io::Error::kind)?, os::path_of(rest)))
    }

    pub fn describe(&self, path: &str) -> io::Result<Entry> {
        let (dir, path) = self.locate(path)?;
        Entry::describe(dir, &path)
    }

    pub fn open(&self, path: &str) -> io::Result<File> {
        let (dir, path) = self.locate(path)?;
        Ok(os::open_at_once(dir, &path)?.into_std())
    }

    /// Returns the current entry at a path, hashing the file if that is needed to compare it with the `known` entries.
    pub fn current<'e>(&self, path: &str, mut known: impl Iterator<Item = &'e Entry>) -> io::Result<Entry> {
        if self.obstacle_above(path).is_some() {
            return Ok(Entry::default());
        }
        let mut entry = self.describe(path)?;
        if entry.kind == Kind::File && known.any(|it| it.size() == entry.size() && it.large_object().is_none()) {
            match self.open(path) {
                Ok(file) => entry.attributes.object = Some(hashed(&file)?),
                // The file cannot be read, so it is compared by size and modification time.
                Err(cause) if cause.kind() == ErrorKind::PermissionDenied => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(entry)
    }

    /// Returns the ancestor of `path` that is a file or symlink instead of a folder, if any.
    pub fn obstacle_above<'p>(&self, path: &'p str) -> Option<&'p str> {
        let is_obstacle = |folder: &&str| {
            let metadata = self.locate(folder).and_then(|(dir, folder)| dir.symlink_metadata(folder));
            metadata.is_ok_and(|metadata| !metadata.is_dir())
        };
        folders_above(path).find(is_obstacle)
    }

    /// Applies changes, each to a different path, and returns the failures. Nothing is deleted until all new entries
    /// are in place.
    pub fn apply(&self, changes: &[Change]) -> Vec<Failure> {
        let mut changes: Vec<_> = changes.iter().collect();
        changes.sort_by(|one, other| one.path.cmp(&other.path));
        let moves = moves(&changes);
        let moved: HashSet<_> = moves.values().map(|source| &source.path).collect();
        let is_folder = |entry: &Entry| entry.kind == Kind::Folder;
        let is_leaf = |entry: &Entry| matches!(entry.kind, Kind::File | Kind::Link);
        let put = |change: &Change| self.put(change, moves.get(change.path.as_str()).copied());
        let remove = |change: &Change| self.remove(change);

        let loses_large_file = |it: &Change| !moved.contains(&it.path) && !it.old.has_content_of(&it.new);
        let mut failures = each(changes.iter(), loses_large_file, |change| self.keep_if_large(change));
        if failures.is_empty() {
            failures.extend(each(changes.iter(), |it| is_leaf(&it.old) && is_folder(&it.new), remove));
            failures.extend(each(changes.iter(), |it| is_folder(&it.old), |change| self.make_writable(change)));
            failures.extend(each(changes.iter(), |it| is_folder(&it.new) && !is_folder(&it.old), put));
            failures.extend(each(changes.iter(), |it| is_leaf(&it.new) && !is_folder(&it.old), put));
        }
        if failures.is_empty() {
            let goes = |it: &Change| match it.old.kind {
                Kind::Folder => !is_folder(&it.new),
                _ => it.new.kind == Kind::Absent,
            };
            failures.extend(each(changes.iter().rev(), |it| goes(it) && !moved.contains(&it.path), remove));
            failures.extend(each(changes.iter(), |it| is_leaf(&it.new) && is_folder(&it.old), put));
            // Folder attributes are set last, since a mode may forbid adding files, and adding files changes the date.
            failures.extend(each(changes.iter().rev(), |it| is_folder(&it.new), |change| self.set_attributes(change)));
        }
        if let Some(objects) = self.objects.filter(|_| failures.is_empty()) {
            changes.iter().filter_map(|change| change.new.large_object()).for_each(|it| objects.remove(&it.name));
        }
        failures
    }

    /// Applies all the changes. If one fails, rolls back those that were applied.
    pub fn apply_all(&self, changes: &[Change]) -> Result<(), Failure> {
        let Some(failure) = self.apply(changes).into_iter().next() else { return Ok(()) };
        let is_made = |change: &&Change| {
            let current = self.current(&change.path, [&change.new].into_iter());
            current.is_ok_and(|current| current.is_like(&change.new))
        };
        self.apply(&changes.iter().filter(is_made).map(Change::reversed).collect::<Vec<_>>());
        Err(failure)
    }

    /// Restores a deleted file to its former path from a handle that is still open.
    pub fn put_back(&self, path: &str, entry: &Entry, mut deleted: &File) -> io::Result<()> {
        let (dir, path) = self.locate(path)?;
        path.parent().map_or(Ok(()), |folder| dir.create_dir_all(folder))?;
        let mut file = os::create_new_file(dir, &path, true)?.into_std();
        deleted.rewind()?;
        io::copy(&mut deleted, &mut file)?;
        set_file_attributes(&file, entry)
    }

    /// Removes the temporary file that a crash may have left next to `path`.
    pub fn remove_temporary(&self, path: &str) {
        drop(self.locate(path).and_then(|(dir, path)| dir.remove_file(temp_path_for(&path))));
    }

    fn keep_if_large(&self, Change { path, old, .. }: &Change) -> io::Result<()> {
        let Some(objects) = self.objects.filter(|_| old.large_object().is_some()) else { return Ok(()) };
        let (dir, place) = self.locate(path)?;
        objects.link(old, dir, &place).or_else(|_| objects.copy(old, &self.open(path)?))
    }

    fn make_writable(&self, Change { path, old, .. }: &Change) -> io::Result<()> {
        let (dir, path) = self.locate(path)?;
        let mode = old.mode.filter(|mode| mode & OWNER_RIGHTS != OWNER_RIGHTS);
        mode.map_or(Ok(()), |mode| os::set_mode(dir, &path, mode | OWNER_RIGHTS))
    }

    fn put(&self, change @ Change { old, new, .. }: &Change, source: Option<&Change>) -> io::Result<()> {
        let (dir, path) = self.locate(&change.path)?;
        path.parent().map_or(Ok(()), |folder| dir.create_dir_all(folder))?;
        if let Some(source) = source {
            let (source_dir, source_path) = self.locate(&source.path)?;
            match source_dir.rename(&source_path, dir, &path) {
                Ok(()) => return self.set_attributes(change),
                Err(cause) if cause.kind() == ErrorKind::CrossesDevices && new.kind != Kind::Folder => {
                    self.keep_if_large(source)?;
                    return self.put(change, None).and_then(|()| self.remove(source));
                }
                Err(cause) => return Err(cause),
            }
        }
        match new.kind {
            Kind::Absent => Ok(()),
            Kind::Folder => dir.create_dir_all(&path),
            _ if old.has_content_of(new) => self.set_attributes(change),
            Kind::File if dir.symlink_metadata(&path).is_ok_and(|it| it.is_file() && os::has_other_links(&it)) => {
                // A rename would break the file's hard links, so it is overwritten in place. That must not happen to a
                // different file that the turn hard-linked to this path.
                let is_same_file = old.attributes.inode == new.attributes.inode && new.large_object().is_none();
                if is_same_file { self.overwrite(change, dir, &path) } else { self.replace(new, dir, &path) }
            }
            Kind::File if old.kind == Kind::File && old.large_object().or(new.large_object()).is_none() => {
                // A folder that allows no new files may still contain writable ones.
                self.replace(new, dir, &path).or_else(|cause| match cause.kind() {
                    ErrorKind::PermissionDenied => self.overwrite(change, dir, &path),
                    _ => Err(cause),
                })
            }
            Kind::File | Kind::Link => self.replace(new, dir, &path),
        }
    }

    /// Writes a temporary file next to `path` and renames it, so that a crash or a full disk leaves the old file
    /// intact.
    fn replace(&self, new: &Entry, dir: &Dir, path: &Path) -> io::Result<()> {
        let temporary = temp_path_for(path);
        drop(dir.remove_file(&temporary));
        let write = || {
            let large = self.objects.zip(new.large_object());
            if new.kind == Kind::Link {
                os::create_link(dir, &new.bytes, &temporary)?;
            } else if large
                .is_none_or(|(objects, object)| objects.dir.hard_link(&object.name, dir, &temporary).is_err())
            {
                // The temporary copy of a private file must not be readable by others even for a moment.
                let file = os::create_new_file(dir, &temporary, new.mode.is_some())?.into_std();
                self.write_content(new, &file)?;
                set_file_attributes(&file, new)?;
                file.sync_all()?;
                return dir.rename(&temporary, dir, path);
            }
            set_attributes(dir, &temporary, new)?;
            dir.rename(&temporary, dir, path)
        };
        write().inspect_err(|_| drop(dir.remove_file(&temporary)))
    }

    fn overwrite(&self, Change { old, new, .. }: &Change, dir: &Dir, path: &Path) -> io::Result<()> {
        let write = |entry: &Entry| {
            let file = dir.open_with(path, cap_std::fs::OpenOptions::new().write(true))?.into_std();
            self.write_content(entry, &file)?;
            file.set_len(entry.size())?;
            set_file_attributes(&file, entry)?;
            file.sync_all()
        };
        write(new).inspect_err(|_| drop(write(old)))
    }

    fn write_content(&self, entry: &Entry, mut file: &File) -> io::Result<()> {
        match self.objects.zip(entry.attributes.object.as_ref()) {
            Some((objects, object)) => io::copy(&mut objects.read(object)?, &mut file).map(drop),
            None => file.write_all(&entry.bytes),
        }
    }

    fn set_attributes(&self, Change { path, old, new }: &Change) -> io::Result<()> {
        let (dir, path) = self.locate(path)?;
        let mut new = Entry { bytes: Vec::new(), attributes: new.attributes.clone(), ..*new };
        new.attributes.modified.take_if(|_| old.kind == Kind::Folder && new.kind == Kind::Folder);
        set_attributes(dir, &path, &new)
    }

    fn remove(&self, Change { path, old, .. }: &Change) -> io::Result<()> {
        let (dir, path) = self.locate(path)?;
        let outcome = match old.kind {
            Kind::Absent => Ok(()),
            Kind::Folder if old.attributes.is_build_output => dir.remove_dir_all(&path),
            Kind::Folder => remove_folder(dir, &path),
            Kind::File | Kind::Link => dir.remove_file(&path),
        };
        outcome.or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(cause) })
    }
}

/// Returns the ancestor folders of a path, outermost first.
pub fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end]).filter(|folder| !folder.is_empty())
}

/// Detects moves. Maps each path that a rename can create to the change that removes the same file elsewhere.
pub fn moves<'c>(changes: &[&'c Change]) -> HashMap<&'c str, &'c Change> {
    // The creation time is not compared, since overlayfs changes it when a file of a lower layer is renamed.
    let inode = |entry: &Entry| {
        entry.attributes.inode.filter(|_| entry.kind != Kind::Folder || entry.attributes.is_build_output)
    };
    let removals = changes.iter().filter(|change| change.new.kind == Kind::Absent);
    let mut removals: HashMap<_, _> = removals.filter_map(|&change| Some((inode(&change.old)?, change))).collect();
    let source_of = |change: &&'c Change| {
        let moved = inode(&change.new).filter(|_| change.old.kind == Kind::Absent)?;
        let source = removals.remove(&moved).filter(|source| source.old.has_content_of(&change.new))?;
        Some((change.path.as_str(), source))
    };
    changes.iter().filter_map(source_of).collect()
}

fn each<'c>(
    changes: impl Iterator<Item = &'c &'c Change>,
    is_due: impl Fn(&Change) -> bool,
    work: impl Fn(&Change) -> io::Result<()>,
) -> Vec<Failure> {
    let failure = |change: &&Change| work(change).err().map(|cause| Failure { path: change.path.clone(), cause });
    changes.filter(|change| is_due(change)).filter_map(failure).collect()
}

/// Removes a folder if it is empty apart from caches. Otherwise the folder stays, with what someone else put in it.
fn remove_folder(dir: &Dir, path: &Path) -> io::Result<()> {
    let children: Vec<_> = dir.read_dir(path)?.collect::<Result<_, _>>()?;
    let is_cache = |child: &cap_std::fs::DirEntry| {
        child.file_name().to_str().is_some_and(is_cache_name) && child.file_type().is_ok_and(|kind| kind.is_dir())
    };
    if !children.iter().all(is_cache) {
        return Ok(());
    }
    children.iter().try_for_each(|child| dir.remove_dir_all(path.join(child.file_name())))?;
    dir.remove_dir(path)
}

fn set_attributes(dir: &Dir, path: &Path, entry: &Entry) -> io::Result<()> {
    if entry.kind == Kind::Link {
        return entry.attributes.modified.map_or(Ok(()), |time| os::set_link_date(dir, path, time));
    }
    // A mode such as 000 has to be relaxed before the file can be opened.
    let file = os::open_for_attributes(dir, path)
        .or_else(|_| os::set_mode(dir, path, OWNER_RIGHTS).and_then(|()| os::open_for_attributes(dir, path)))?;
    set_file_attributes(&file, entry)
}

/// Sets a file's owner, extended attributes, modification time and mode. The mode comes last, because changing the
/// owner clears the set-user-id bit, and the mode may forbid setting the attributes.
fn set_file_attributes(file: &File, Entry { mode, attributes, .. }: &Entry) -> io::Result<()> {
    attributes.owner.inspect(|&owner| os::set_owner(file, owner));
    attributes.xattrs.as_ref().map_or(Ok(()), |xattrs| os::set_xattrs(file, xattrs))?;
    attributes.modified.map_or(Ok(()), |time| file.set_modified(time))?;
    mode.map_or(Ok(()), |mode| os::set_file_mode(file, mode))
}

/// Returns the path of the temporary file for `path`. It is deterministic, so that the next write finds what a crash
/// has left.
fn temp_path_for(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    path.with_file_name(format!(".claw-{:.16}", blake3::hash(name).to_hex().as_str()))
}
