//! File metadata operations on Linux and macOS.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _, fchown};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use cap_std::fs::{Dir, File, Metadata, MetadataExt, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt};
use rustix::fs::{Access, AtFlags, OFlags, Timespec, Timestamps};
use xattr::FileExt;

/// Encodes a file name as a string without loss. A byte that is not valid UTF-8 becomes a NUL, which no name contains,
/// followed by the character with that byte's value.
pub fn key_of(name: &OsStr) -> String {
    let mut key = String::with_capacity(name.len());
    for chunk in name.as_bytes().utf8_chunks() {
        key.push_str(chunk.valid());
        key.extend(chunk.invalid().iter().flat_map(|&byte| ['\0', char::from(byte)]));
    }
    key
}

/// The inverse of [`key_of`].
pub fn path_of(key: &str) -> PathBuf {
    let mut parts = key.split('\0');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for mut characters in parts.map(str::chars) {
        bytes.extend(characters.next().map(|character| character as u8));
        bytes.extend(characters.as_str().bytes());
    }
    OsString::from_vec(bytes).into()
}

/// Returns a string that changes with any write to the file.
pub fn fingerprint(file: &fs::Metadata) -> String {
    format!("{:?}", (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

/// Returns bytes that change whenever the file's content or any of its metadata does.
pub fn version(file: &fs::Metadata) -> [[u8; 8]; 7] {
    [
        file.ino().to_le_bytes(),
        file.len().to_le_bytes(),
        u64::from(file.mode()).to_le_bytes(),
        file.mtime().to_le_bytes(),
        file.mtime_nsec().to_le_bytes(),
        file.ctime().to_le_bytes(),
        file.ctime_nsec().to_le_bytes(),
    ]
}

/// Returns the time at which the content or metadata last changed (ctime), which no program can set.
pub fn changed(file: &fs::Metadata) -> SystemTime {
    let age = Duration::new(file.ctime().max(0).cast_unsigned(), file.ctime_nsec() as u32);
    SystemTime::UNIX_EPOCH.checked_add(age).unwrap_or(SystemTime::UNIX_EPOCH)
}

pub fn is_linked_file(file: &fs::Metadata) -> bool {
    file.is_file() && file.nlink() > 1
}

pub fn mode(facts: &Metadata) -> u32 {
    facts.mode() & 0o7777
}

pub fn inode(facts: &Metadata) -> u64 {
    facts.ino()
}

pub fn owner(facts: &Metadata) -> Option<(u32, u32)> {
    Some((facts.uid(), facts.gid()))
}

pub fn has_other_links(facts: &Metadata) -> bool {
    facts.nlink() > 1
}

pub fn set_mode(dir: &Dir, path: &Path, mode: u32) -> io::Result<()> {
    dir.set_permissions(path, Permissions::from_mode(mode))
}

/// Sets a file's mode if it differs. A file system such as FAT has one mode for all files, and refuses to set it.
pub fn set_file_mode(file: &fs::File, mode: u32) -> io::Result<()> {
    if file.metadata()?.mode() & 0o7777 == mode {
        Ok(())
    } else {
        file.set_permissions(fs::Permissions::from_mode(mode))
    }
}

/// Sets a file's group and owner as far as permitted. They are set separately, since only root may change the owner.
pub fn set_owner(file: &fs::File, (user, group): (u32, u32)) {
    if file.metadata().is_ok_and(|it| (it.uid(), it.gid()) != (user, group)) {
        let _ = fchown(file, None, Some(group));
        let _ = fchown(file, Some(user), None);
    }
}

/// Returns the extended attributes that can be read, sorted by name.
pub fn xattrs(file: &fs::File) -> Vec<(String, Vec<u8>)> {
    let names = file.list_xattr().into_iter().flatten();
    let mut all: Vec<_> = names.filter_map(|name| Some((key_of(&name), file.get_xattr(&name).ok()??))).collect();
    all.sort();
    all
}

/// Replaces a file's extended attributes with `wanted`. A failure to set a system attribute, such as SELinux's label,
/// is ignored.
pub fn set_xattrs(file: &fs::File, wanted: &[(String, Vec<u8>)]) -> io::Result<()> {
    let present = xattrs(file);
    for (name, _) in present.iter().filter(|(name, _)| wanted.iter().all(|(other, _)| other != name)) {
        drop(file.remove_xattr(path_of(name)));
    }
    for (name, value) in wanted.iter().filter(|xattr| !present.contains(xattr)) {
        let is_systems = name.starts_with("security.") || name.starts_with("com.apple.");
        file.set_xattr(path_of(name), value).or_else(|cause| if is_systems { Ok(()) } else { Err(cause) })?;
    }
    Ok(())
}

pub fn set_link_date(dir: &Dir, path: &Path, time: SystemTime) -> io::Result<()> {
    let folder = dir.open_dir(path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new(".")))?;
    let age = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let time = Timespec::try_from(age).map_err(io::Error::other)?;
    let times = Timestamps { last_access: time, last_modification: time };
    Ok(rustix::fs::utimensat(folder, path.file_name().unwrap_or_default(), &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

pub fn may_write(dir: &Dir, path: &Path) -> bool {
    rustix::fs::accessat(dir, path, Access::WRITE_OK, AtFlags::empty()).is_ok()
}

/// Opens a file for reading without blocking, in case a named pipe has taken its place.
pub fn open_at_once(dir: &Dir, path: &Path) -> io::Result<File> {
    dir.open_with(path, OpenOptions::new().read(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed()))
}

/// Opens a file or folder so that its modification time and mode can be set.
pub fn open_for_attributes(dir: &Dir, path: &Path) -> io::Result<fs::File> {
    Ok(open_at_once(dir, path)?.into_std())
}

pub fn create_new_file(dir: &Dir, path: &Path, is_private: bool) -> io::Result<File> {
    dir.open_with(path, OpenOptions::new().write(true).create_new(true).mode(if is_private { 0o600 } else { 0o666 }))
}

pub fn create_link(dir: &Dir, target: &[u8], path: &Path) -> io::Result<()> {
    dir.symlink_contents(OsStr::from_bytes(target), path)
}

/// Creates a copy-on-write clone of `source` at `path`. This works on Btrfs, XFS and APFS.
pub fn reflink(source: &fs::File, path: &Path) -> io::Result<()> {
    cfg_select! {
        target_os = "linux" => {
            let clone = super::create_private_file(path)?;
            Ok(rustix::fs::ioctl_ficlone(clone, source).inspect_err(|_| drop(fs::remove_file(path)))?)
        }
        target_os = "macos" => Ok(rustix::fs::fclonefileat(source, rustix::fs::CWD, path, rustix::fs::CloneFlags::empty())?),
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}

/// Flushes all pending writes on the file system that contains this folder.
pub fn sync_file_system(folder: &Path) -> io::Result<()> {
    cfg_select! {
        target_os = "linux" => Ok(rustix::fs::syncfs(fs::File::open(folder)?)?),
        _ => {
            rustix::fs::sync();
            super::sync(folder)
        }
    }
}
