//! Entries on the disk: reading one, and putting another in its place.

use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use cap_std::fs::Dir;

use super::{Change, Entry, Kind};
use crate::os;
use crate::tools::{Found, ToolError, Workspace};

/// What is changed is held in memory, and kept for `claw undo`.
pub const MAX_MIB: u64 = 64;

impl Workspace {
    /// What stands at a resolved path. A link is not followed.
    pub(in crate::tools) fn entry(&self, path: &str) -> Result<Entry, ToolError> {
        let failed = |cause| ToolError::io(path, &cause);
        if let Some((folder, _)) = path.rsplit_once('/')
            && !matches!(self.resolve(folder)?, Found::Folder(real) | Found::Missing(real) if real == folder)
        {
            return Err(ToolError::Stale(path.to_owned()));
        }
        let facts = match self.dir().symlink_metadata(path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Entry::default()),
            facts => facts.map_err(failed)?,
        };
        let (mode, mut bytes) = (Some(os::mode(&facts)), Vec::new());
        if facts.is_symlink() {
            let target = self.dir().read_link_contents(path).map_err(failed)?;
            Ok(Entry { kind: Kind::Link, mode: None, bytes: target.into_os_string().into_encoded_bytes() })
        } else if facts.is_dir() {
            Ok(Entry { kind: Kind::Folder, mode, bytes })
        } else if facts.len() > MAX_MIB << 20 {
            Err(ToolError::TooLarge { path: path.to_owned(), limit_mib: MAX_MIB })
        } else {
            self.open_file(path)?.read_to_end(&mut bytes).map_err(failed)?;
            Ok(Entry { kind: Kind::File, mode, bytes })
        }
    }

    /// A rename would replace even a read-only file, so the file is asked as well as the folder that will hold it.
    pub(super) fn check_writable(&self, change @ Change { path, old, .. }: &Change) -> Result<(), ToolError> {
        if self.fixed.contains(path) {
            return Err(ToolError::Other(format!(
                "{path} is a test, and has to stay as it is. Change the code that it tests."
            )));
        }
        let may_write = |path: &Path| os::may_write(self.dir(), path);
        if change.rewrites_file() && (old.mode.is_some_and(|mode| mode & 0o222 == 0) || !may_write(Path::new(path))) {
            return Err(ToolError::ReadOnly(path.clone()));
        }
        let mut folders = Path::new(path).ancestors().skip(1);
        let folder = folders.find(|folder| !folder.as_os_str().is_empty() && self.dir().exists(folder));
        may_write(folder.unwrap_or(Path::new(".")))
            .then_some(())
            .ok_or(ToolError::ReadOnly(format!("The folder of {path}")))
    }

    /// Makes all the changes, or takes back those that it has made.
    pub(in crate::tools) fn apply(&self, changes: &[Change]) -> Result<(), ToolError> {
        for (done, Change { path, old, new }) in changes.iter().enumerate() {
            if let Err(cause) = put(self.dir(), path, old, new) {
                changes[..done].iter().rev().for_each(|it| drop(put(self.dir(), &it.path, &it.new, &it.old)));
                return Err(ToolError::io(path, &cause));
            }
        }
        // Only now, since a folder's mode may forbid filling it.
        for Change { path, new, .. } in changes.iter().rev().filter(|change| change.new.kind == Kind::Folder) {
            new.mode.inspect(|&mode| drop(os::set_mode(self.dir(), path, mode)));
        }
        Ok(())
    }
}

fn put(dir: &Dir, path: &str, old: &Entry, new: &Entry) -> io::Result<()> {
    match new.kind {
        Kind::File => replace(dir, path, new),
        Kind::Folder => dir.create_dir_all(path),
        Kind::Link => os::create_link(dir, &new.bytes, path),
        // What someone else has put into a folder stays, and the folder with it.
        Kind::Absent if old.kind == Kind::Folder => dir
            .remove_dir(path)
            .or_else(|cause| if cause.kind() == ErrorKind::DirectoryNotEmpty { Ok(()) } else { Err(cause) }),
        Kind::Absent => dir.remove_file(path),
    }
}

/// Writes beside `path` and renames, so that a crash or a full disk leaves the old file whole.
fn replace(dir: &Dir, path: &str, new: &Entry) -> io::Result<()> {
    if let Some((folder, _)) = path.rsplit_once('/') {
        dir.create_dir_all(folder)?;
    }
    let draft_path = Path::new(path).with_file_name(format!(".claw-{:016x}", fastrand::u64(..)));
    // The draft of a private file must not be open to others even for a moment.
    let mut draft = os::create_draft(dir, &draft_path, new.mode.is_some())?;
    let mut finish = || {
        draft.write_all(&new.bytes)?;
        os::dress(&draft, dir.metadata(path).ok().as_ref(), new.mode)?;
        draft.sync_all()?;
        dir.rename(&draft_path, dir, path)
    };
    finish().inspect_err(|_| drop(dir.remove_file(&draft_path)))
}
