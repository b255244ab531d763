//! Why an operation on the queue failed.

use claw_assistant::AgentError;
use claw_home::HomeError;

#[derive(Debug, thiserror::Error)]
pub enum QueueError {
    #[error(transparent)]
    Home(#[from] HomeError),
    #[error(transparent)]
    Database(#[from] rusqlite::Error),
    #[error(transparent)]
    Agent(#[from] AgentError),
    #[error("{0} jobs are unfinished, which is the limit; wait, or cancel some with `claw task cancel`")]
    Full(usize),
    #[error("{0}")]
    Refused(String),
}

pub(super) type Result<T, E = QueueError> = std::result::Result<T, E>;

pub(super) fn refused<T>(reason: impl Into<String>) -> Result<T> {
    Err(QueueError::Refused(reason.into()))
}
