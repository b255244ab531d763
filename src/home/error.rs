//! Why the home, or a file in it, cannot be used.

use std::io;
use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;

#[derive(Debug, thiserror::Error)]
pub enum HomeError {
    #[error("there is no home folder to keep models in; set CLAW_HOME to one")]
    Nowhere,
    #[error("cannot read {path}: {cause}")]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {path}: {cause}; check the folder, or set CLAW_HOME to another")]
    Write { path: PathBuf, cause: io::Error },
    #[error("{path}, line {line}: {fault}")]
    Toml { path: PathBuf, line: usize, fault: String },
    #[error("the setting {key}: {fault}")]
    Setting { key: String, fault: String },
    #[error("cannot use {path}: {cause}; {advice}")]
    Database { path: PathBuf, cause: rusqlite::Error, advice: &'static str },
    #[error("{0} was written by a newer claw; update claw")]
    Newer(PathBuf),
    #[error("cannot get random numbers from the system: {0}")]
    Random(getrandom::Error),
}

impl HomeError {
    pub(super) fn database(path: &Path, cause: rusqlite::Error) -> Self {
        let advice = match cause.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                "another program is writing to it, so try again"
            }
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => "the file is damaged, so move it aside",
            Some(_) => "check the disk and its free space",
            None => "`claw doctor` names what is damaged",
        };
        Self::Database { path: path.to_owned(), cause, advice }
    }
}
