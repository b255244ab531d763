//! File metadata operations on Windows, where a file mode is reduced to the read-only flag.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use cap_std::fs::{Dir, File, Metadata, OpenOptions, OpenOptionsExt};

const FILE_READ_AND_WRITE_ATTRIBUTES: u32 = 0x180;
/// The flag that is required to open a folder.
const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;

pub fn key_of(name: &OsStr) -> String {
    name.to_string_lossy().into_owned()
}

pub fn path_of(key: &str) -> PathBuf {
    key.into()
}

pub fn fingerprint(file: &fs::Metadata) -> String {
    format!("{:?}", (file.len(), file.created().ok(), file.modified().ok()))
}

pub fn version(file: &fs::Metadata) -> [[u8; 8]; 4] {
    use std::os::windows::fs::MetadataExt;
    [file.len(), file.creation_time(), file.last_write_time(), file.file_attributes().into()].map(u64::to_le_bytes)
}

pub fn changed(file: &fs::Metadata) -> SystemTime {
    file.modified().unwrap_or(SystemTime::UNIX_EPOCH)
}

pub fn is_linked_file(_: &fs::Metadata) -> bool {
    false
}

pub fn mode(facts: &Metadata) -> u32 {
    if facts.permissions().readonly() { 0o444 } else { 0o666 }
}

pub fn inode(_: &Metadata) -> u64 {
    0
}

pub fn owner(_: &Metadata) -> Option<(u32, u32)> {
    None
}

pub fn has_other_links(_: &Metadata) -> bool {
    false
}

pub fn set_mode(dir: &Dir, path: &Path, mode: u32) -> io::Result<()> {
    set_file_mode(&open_for_attributes(dir, path)?, mode)
}

pub fn set_file_mode(file: &fs::File, mode: u32) -> io::Result<()> {
    let mut permissions = file.metadata()?.permissions();
    permissions.set_readonly(mode & 0o222 == 0);
    file.set_permissions(permissions)
}

pub fn set_owner(_: &fs::File, _: (u32, u32)) {}

pub fn xattrs(_: &fs::File) -> Vec<(String, Vec<u8>)> {
    Vec::new()
}

pub fn set_xattrs(_: &fs::File, _: &[(String, Vec<u8>)]) -> io::Result<()> {
    Ok(())
}

pub fn set_link_date(_: &Dir, _: &Path, _: SystemTime) -> io::Result<()> {
    Ok(())
}

/// Always returns true, since on Windows only an attempt to write can tell.
pub fn may_write(_: &Dir, _: &Path) -> bool {
    true
}

pub fn open_at_once(dir: &Dir, path: &Path) -> io::Result<File> {
    dir.open(path)
}

pub fn open_for_attributes(dir: &Dir, path: &Path) -> io::Result<fs::File> {
    let mut options = OpenOptions::new();
    options.access_mode(FILE_READ_AND_WRITE_ATTRIBUTES).custom_flags(FILE_FLAG_BACKUP_SEMANTICS);
    Ok(dir.open_with(path, &options)?.into_std())
}

pub fn create_new_file(dir: &Dir, path: &Path, _is_private: bool) -> io::Result<File> {
    dir.open_with(path, OpenOptions::new().write(true).create_new(true))
}

pub fn create_link(dir: &Dir, target: &[u8], path: &Path) -> io::Result<()> {
    dir.symlink_file(str::from_utf8(target).map_err(io::Error::other)?, path)
}

pub fn reflink(_: &fs::File, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn sync_file_system(_: &Path) -> io::Result<()> {
    Ok(())
}
