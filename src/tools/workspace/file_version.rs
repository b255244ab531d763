//! The version of a file, which shows whether it has changed.

use cap_std::time::SystemTime;

use claw_util::os;

/// File metadata that changes whenever the file does.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct FileVersion {
    pub bytes: u64,
    mode: u32,
    inode: u64,
    pub(super) modified: Option<SystemTime>,
}

impl FileVersion {
    pub(super) fn of(facts: &cap_std::fs::Metadata) -> Self {
        Self { bytes: facts.len(), mode: os::mode(facts), inode: os::inode(facts), modified: facts.modified().ok() }
    }

    /// Returns the size, inode and modification time as a string, for use as a cache key.
    pub fn version(&self) -> String {
        let age = self.modified.and_then(|time| time.into_std().duration_since(std::time::UNIX_EPOCH).ok());
        format!("{} {} {}", self.bytes, self.inode, age.unwrap_or_default().as_nanos())
    }
}
