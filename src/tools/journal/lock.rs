//! Cross-process locks on a workspace. The operating system releases them however their process ends.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use super::error::{JournalError, LOCK_TIMEOUT};
use super::store::store_of;
use claw_home::Home;
use claw_util::FileLock;

const POLL: Duration = Duration::from_millis(5);
const COMMAND_POLL: Duration = Duration::from_millis(25);

pub struct Lock {
    _files: Vec<FileLock>,
}

impl Lock {
    /// Takes the writer lock, waiting up to [`LOCK_TIMEOUT`] for it.
    pub fn wait(home: &Home, workspace: &Path) -> Result<Self, JournalError> {
        let started = Instant::now();
        while started.elapsed() < LOCK_TIMEOUT {
            if let Some(lock) = Self::try_take(home, workspace)? {
                return Ok(lock);
            }
            std::thread::sleep(POLL);
        }
        Err(JournalError::Busy)
    }

    /// Takes the writer lock, or returns `None` if it is held. Nested workspaces share files, so a shared lock is also
    /// taken on every ancestor folder.
    pub fn try_take(home: &Home, workspace: &Path) -> io::Result<Option<Self>> {
        let files = workspace.ancestors().map(|folder| try_file(home, folder, "writer", folder != workspace));
        Ok(files.collect::<io::Result<Option<_>>>()?.map(|files| Self { _files: files }))
    }

    /// Takes the command lock. Commands in one workspace run one at a time, since a snapshot cannot tell which of two
    /// commands changed a file.
    pub async fn wait_for_command(home: &Home, workspace: &Path) -> io::Result<Self> {
        loop {
            if let Some(file) = try_file(home, workspace, "command", false)? {
                return Ok(Self { _files: vec![file] });
            }
            tokio::time::sleep(COMMAND_POLL).await;
        }
    }
}

fn try_file(home: &Home, folder: &Path, purpose: &str, is_shared: bool) -> io::Result<Option<FileLock>> {
    let path = store_of(home, folder).with_extension(purpose);
    path.parent().map_or(Ok(()), claw_util::os::create_private_folder)?;
    let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    if is_shared { FileLock::try_shared(file) } else { FileLock::try_exclusive(file) }
}
