//! Why a file cannot be read.

use serde::{Deserialize, Serialize};

/// The reason why a file cannot be read or written. Each message is worded to follow the file's name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum ContentError {
    #[error("is a binary file, not text")]
    Binary,
    #[error("is over the limit of {} MiB; split it", .0 >> 20)]
    TooLarge(u64),
    #[error("is protected by a password; save a copy without one")]
    Password,
    #[error("is a scan, with pictures and no text; run it through OCR first")]
    Scan,
    #[error("is damaged, or not what its name says ({0}); open it, and save it again")]
    Damaged(String),
    #[error("took over {0} s to read; split it")]
    TimedOut(u64),
    #[error("has no table")]
    NoTable,
    #[error("{0}")]
    Other(String),
}

impl ContentError {
    pub(super) fn damaged(cause: impl ToString) -> Self {
        match cause.to_string() {
            cause if cause.to_lowercase().contains("password") || cause.contains("ncrypt") => Self::Password,
            cause => Self::Damaged(format!("{cause:.120}")),
        }
    }
}

impl From<rusqlite::Error> for ContentError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Other(format!("cannot be read into SQLite: {error}"))
    }
}
