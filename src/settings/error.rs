//! Why a setting cannot work, or cannot be changed.

use serde::Serialize;

use claw_background::QueueError;
use claw_home::HomeError;

/// A setting that cannot work as it stands.
#[derive(Debug, Clone, PartialEq, Serialize, thiserror::Error)]
#[error("the setting {key}: {message}")]
pub struct Fault {
    /// The setting's dotted path. An entry of a list goes by its id, as in `agents.scribe.deny`.
    pub key: String,
    pub message: String,
}

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error(transparent)]
    Invalid(#[from] Fault),
    #[error("{0} has been changed or removed elsewhere in the meantime, so nothing is saved")]
    Stale(String),
    #[error("{name} is used by {}", dependents.join(", "))]
    InUse { name: String, dependents: Vec<String> },
    #[error("{0} does not exist")]
    Unknown(String),
    #[error(transparent)]
    Home(HomeError),
    #[error(transparent)]
    Queue(#[from] QueueError),
}

impl Fault {
    pub fn new(key: impl Into<String>, message: impl ToString) -> Self {
        Self { key: key.into(), message: message.to_string() }
    }

    /// True if the fault is in the setting `key`, or in one below it.
    pub fn is_in(&self, key: &str) -> bool {
        let folded = |key: &str| format!("{key}.").to_lowercase().replace('-', "_");
        folded(&self.key).starts_with(&folded(key))
    }
}

impl From<HomeError> for SettingsError {
    fn from(error: HomeError) -> Self {
        match error {
            HomeError::Setting { key, fault } => Self::Invalid(Fault::new(key, fault)),
            error => Self::Home(error),
        }
    }
}
