//! Locks on files, by which processes take turns.

use std::fs::{File, TryLockError};
use std::io;

/// A lock on a file, which ends when it is dropped or its process ends.
///
/// Closing the file would not do. A child that another thread is starting has a copy of every descriptor until it runs
/// its program, and the lock would last as long as that copy.
#[derive(Debug)]
pub struct FileLock(File);

impl FileLock {
    /// Waits for an exclusive lock.
    pub fn wait(file: File) -> io::Result<Self> {
        file.lock().map(|()| Self(file))
    }

    /// Takes an exclusive lock, or returns `None` if the file is locked.
    pub fn try_exclusive(file: File) -> io::Result<Option<Self>> {
        Self::after(file.try_lock(), file)
    }

    /// Takes a shared lock, or returns `None` if the file is locked exclusively.
    pub fn try_shared(file: File) -> io::Result<Option<Self>> {
        Self::after(file.try_lock_shared(), file)
    }

    fn after(attempt: Result<(), TryLockError>, file: File) -> io::Result<Option<Self>> {
        match attempt {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        drop(self.0.unlock());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_ends_with_its_owner_although_a_copy_of_the_descriptor_is_open() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let attempt = || FileLock::try_exclusive(file.reopen().unwrap()).unwrap();
        let lock = attempt().unwrap();
        let _copy = lock.0.try_clone().unwrap();
        assert!(attempt().is_none());
        drop(lock);
        assert!(attempt().is_some());
    }
}
