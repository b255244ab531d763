//! The object store: the contents of one workspace's files, addressed by hash.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use super::{Entry, Object};
use claw_util::os;

/// Up to this many new objects are flushed one by one. For more, a single call flushes the whole file system.
const FEW_OBJECTS: usize = 32;

#[derive(Debug)]
pub struct Objects {
    folder: PathBuf,
    pub(super) dir: Dir,
}

impl Objects {
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        os::create_private_folder(&folder)?;
        Ok(Self { dir: Dir::open_ambient_dir(&folder, cap_std::ambient_authority())?, folder })
    }

    /// Stores a copy of a file, as a reflink if the file system supports that. The hash is taken from the copy, since
    /// the original may be changing.
    pub fn add(&self, file: &File) -> io::Result<Object> {
        let temporary = self.temporary(file)?;
        let object = hashed(&File::open(&temporary)?)?;
        temporary.persist(self.folder.join(&object.name))?;
        Ok(object)
    }

    /// Stores a large file without copying it. A reflink preserves the content even if the file is written to. The
    /// fallback, a hard link, only protects against deletion.
    pub fn link(&self, entry: &Entry, dir: &Dir, path: &Path) -> io::Result<()> {
        let name = name_of(entry)?;
        self.remove(name);
        match os::open_at_once(dir, path).and_then(|file| os::reflink(&file.into_std(), &self.folder.join(name))) {
            Ok(()) => self.set_date(entry),
            Err(_) => dir.hard_link(path, &self.dir, name),
        }
    }

    /// Copies a large file that cannot be linked, such as one on another disk.
    pub fn copy(&self, entry: &Entry, file: &File) -> io::Result<()> {
        self.temporary(file)?.persist(self.folder.join(name_of(entry)?))?;
        self.set_date(entry)
    }

    /// True if the entry's content is available and intact.
    pub fn has(&self, entry: &Entry) -> bool {
        match &entry.attributes.object {
            None => true,
            Some(object) if object.is_large => {
                Entry::describe(&self.dir, object.name.as_ref()).is_ok_and(|kept| kept.has_content_of(entry))
            }
            Some(object) => self.read(object).and_then(|file| hashed(&file)).is_ok_and(|found| found == *object),
        }
    }

    /// Describes the current state of the large file that is stored for an entry.
    pub fn kept_file(&self, entry: &Entry) -> Option<Entry> {
        let name = &entry.large_object()?.name;
        let mut kept = Entry::describe(&self.dir, name.as_ref()).ok()?;
        kept.attributes.object.as_mut()?.name.clone_from(name);
        Some(kept)
    }

    pub fn read(&self, object: &Object) -> io::Result<File> {
        Ok(self.dir.open(&object.name)?.into_std())
    }

    pub fn remove(&self, name: &str) {
        drop(self.dir.remove_file(name));
    }

    /// Flushes new objects to disk. This has to happen before the files that they back up are changed.
    pub fn flush(&self, objects: &[&Object]) -> io::Result<()> {
        if objects.len() > FEW_OBJECTS {
            return os::sync_file_system(&self.folder);
        }
        objects.iter().try_for_each(|object| os::sync(&self.folder.join(&object.name)))
    }

    /// Deletes every object whose name is not in `names`.
    pub fn retain(&self, names: &HashSet<String>) -> io::Result<()> {
        for entry in self.dir.entries()? {
            let entry = entry?;
            if !entry.file_name().to_str().is_some_and(|name| names.contains(name)) {
                entry.remove_file()?;
            }
        }
        Ok(())
    }

    fn temporary(&self, mut file: &File) -> io::Result<tempfile::TempPath> {
        let temporary = tempfile::Builder::new().make_in(&self.folder, |path| match os::reflink(file, path) {
            Ok(()) => Ok(None),
            Err(_) => os::create_private_file(path).map(Some),
        })?;
        if let Some(mut copy) = temporary.as_file().as_ref() {
            file.rewind()?;
            io::copy(&mut file, &mut copy)?;
        }
        Ok(temporary.into_temp_path())
    }

    fn set_date(&self, entry: &Entry) -> io::Result<()> {
        let file = os::open_for_attributes(&self.dir, name_of(entry)?.as_ref())?;
        entry.attributes.modified.map_or(Ok(()), |time| file.set_modified(time))
    }
}

/// Hashes a file and returns the object that would represent it, without storing anything.
pub fn hashed(file: &File) -> io::Result<Object> {
    let mut hasher = blake3::Hasher::new();
    hasher.update_reader(file)?;
    Ok(Object { name: hasher.finalize().to_string(), bytes: hasher.count(), is_large: false })
}

fn name_of(entry: &Entry) -> io::Result<&str> {
    entry.attributes.object.as_ref().map(|object| object.name.as_str()).ok_or(io::ErrorKind::NotFound.into())
}
