//! How a model is best driven, as `claw probe` has measured it.

use serde::{Deserialize, Serialize};

use super::ModelFile;
use crate::home::{Home, HomeError};

const TOPIC: &str = "habits";

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Habits {
    /// It calls better in the generic format than in its family's.
    pub generic_calls: bool,
    /// It does better where not every turn has to be a call.
    pub free_prose: bool,
}

impl ModelFile {
    /// What findings about it are kept under. Other weights under the same name have another.
    pub fn key(&self) -> String {
        format!("{} {}", self.name, self.path.metadata().map_or(0, |facts| facts.len()))
    }

    pub fn habits(&self, home: &Home) -> Habits {
        home.finding(&self.key(), TOPIC).unwrap_or_default()
    }

    pub fn keep_habits(&self, home: &Home, habits: Habits) -> Result<(), HomeError> {
        home.keep_finding(&self.key(), TOPIC, &habits)
    }
}
