//! The contents of files by their hashes, for one workspace.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use super::{Entry, Object};
use claw_util::os;

/// More new objects than this are flushed by one call for the whole file system.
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

    /// Stores a file, by reflink where the file system has it. The copy is hashed, since the file may be changing.
    pub fn add(&self, file: &File) -> io::Result<Object> {
        let draft = self.draft(file)?;
        let object = hashed(&File::open(&draft)?)?;
        draft.persist(self.folder.join(&object.name))?;
        Ok(object)
    }

    /// Keeps a large file without copying it. A reflink also survives a write to the file; a hard link only its deletion.
    pub fn link(&self, entry: &Entry, dir: &Dir, path: &Path) -> io::Result<()> {
        let name = name_of(entry)?;
        self.remove(name);
        match os::open_at_once(dir, path).and_then(|file| os::reflink(&file.into_std(), &self.folder.join(name))) {
            Ok(()) => self.set_date(entry),
            Err(_) => dir.hard_link(path, &self.dir, name),
        }
    }

    /// Keeps a large file that cannot be linked, as one on another disk.
    pub fn copy(&self, entry: &Entry, file: &File) -> io::Result<()> {
        self.draft(file)?.persist(self.folder.join(name_of(entry)?))?;
        self.set_date(entry)
    }

    /// Whether the content of an entry can be had, and is as it was.
    pub fn has(&self, entry: &Entry) -> bool {
        match &entry.attributes.object {
            None => true,
            Some(object) if object.is_large => {
                Entry::describe(&self.dir, object.name.as_ref()).is_ok_and(|kept| kept.has_content_of(entry))
            }
            Some(object) => self.read(object).and_then(|file| hashed(&file)).is_ok_and(|found| found == *object),
        }
    }

    /// The large file that is kept for an entry, as it is now.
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

    /// Has new objects reach the disk before the files that they stand for can be changed.
    pub fn flush(&self, objects: &[&Object]) -> io::Result<()> {
        if objects.len() > FEW_OBJECTS {
            return os::sync_file_system(&self.folder);
        }
        objects.iter().try_for_each(|object| os::sync(&self.folder.join(&object.name)))
    }

    pub fn retain(&self, names: &HashSet<String>) -> io::Result<()> {
        for entry in self.dir.entries()? {
            let entry = entry?;
            if !entry.file_name().to_str().is_some_and(|name| names.contains(name)) {
                entry.remove_file()?;
            }
        }
        Ok(())
    }

    fn draft(&self, mut file: &File) -> io::Result<tempfile::TempPath> {
        let draft = tempfile::Builder::new().make_in(&self.folder, |path| match os::reflink(file, path) {
            Ok(()) => Ok(None),
            Err(_) => os::create_private_file(path).map(Some),
        })?;
        if let Some(mut copy) = draft.as_file().as_ref() {
            file.rewind()?;
            io::copy(&mut file, &mut copy)?;
        }
        Ok(draft.into_temp_path())
    }

    fn set_date(&self, entry: &Entry) -> io::Result<()> {
        let file = os::open_for_attributes(&self.dir, name_of(entry)?.as_ref())?;
        entry.attributes.modified.map_or(Ok(()), |time| file.set_modified(time))
    }
}

/// The object that a file's content would be.
pub fn hashed(file: &File) -> io::Result<Object> {
    let mut hasher = blake3::Hasher::new();
    hasher.update_reader(file)?;
    Ok(Object { name: hasher.finalize().to_string(), bytes: hasher.count(), is_large: false })
}

fn name_of(entry: &Entry) -> io::Result<&str> {
    entry.attributes.object.as_ref().map(|object| object.name.as_str()).ok_or(io::ErrorKind::NotFound.into())
}
