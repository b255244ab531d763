//! Why a change could not be recorded.

use std::io;
use std::time::Duration;

use claw_home::HomeError;

/// How long a writer waits for another. Only a folder's first snapshot holds the lock for more than a moment.
pub const LOCK_TIMEOUT: Duration = Duration::from_secs(120);

/// Maximum number of paths in a snapshot.
pub const MAX_ENTRIES: usize = 500_000;

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error(transparent)]
    Home(#[from] HomeError),
    #[error("{0}")]
    Unusable(String),
    #[error("the copies for undo cannot be kept: {0}; check the disk that has CLAW_HOME")]
    Io(#[from] io::Error),
    #[error("another claw has been writing in this folder for {} s; try again when it is done", LOCK_TIMEOUT.as_secs())]
    Busy,
    #[error("this folder has over {} files, too many to keep for undo; start claw in a folder inside it", MAX_ENTRIES)]
    TooManyFiles,
}
