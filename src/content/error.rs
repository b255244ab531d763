//! Why a file cannot be read.

use serde::{Deserialize, Serialize};

const VISION_MODEL: &str = "qwen3.5:2b";
const SPEECH_MODEL: &str = "whisper:base";

/// The reason why a file cannot be read or written. Each message is worded to follow the file's name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum ContentError {
    #[error("is a binary file, not text")]
    Binary,
    #[error("is over the limit of {} MiB; split it", .0 >> 20)]
    TooLarge(u64),
    #[error("is protected by a password; save a copy without one")]
    Password,
    #[error("is a scan, which takes a model that sees; `claw pull {VISION_MODEL}` gets one")]
    Scan,
    #[error("is an image, which takes a model that sees; `claw pull {VISION_MODEL}` gets one")]
    Image,
    #[error("is a recording, which takes a speech model; `claw pull {SPEECH_MODEL}` gets one")]
    Recording,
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
