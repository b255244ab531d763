//! What a call gives back. The model reads the text, and the agent's checks go by the other fields.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::FileVersion;

const DELIVERED_START_BYTES: usize = 200;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Output {
    pub text: String,
    /// For a command, whether it exited with status 0.
    pub succeeded: Option<bool>,
    /// The shell could not find or start the command's program.
    pub is_not_started: bool,
    /// The files whose text the model now knows, each in the version that it knows.
    pub known: Vec<(String, FileVersion)>,
    pub changes: Vec<PathChange>,
    /// The text that `text` was drawn from, where that is another.
    pub source: Option<String>,
    /// Text that goes to the user as it is, such as a summary or many rows. The model need not retell it.
    pub deliverable: Option<String>,
    /// What the user is shown below the answer: the file and the page, or the query.
    pub footnote: Option<String>,
    /// A command that still fails after every repair that the tool could try.
    pub failing: Option<String>,
    /// The names of the tools that the model may call from now on.
    pub loaded: Vec<String>,
    pub withheld: Option<Withheld>,
}

/// The output of a command that has read secret files. It takes the place of the text if a person releases them.
#[derive(Debug, Clone, PartialEq)]
pub struct Withheld {
    pub paths: Vec<String>,
    pub text: String,
}

/// A path that has changed, with a fingerprint of what was there before and after. There is none for nothing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PathChange {
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Output {
    /// A command that has done something which was taken back has not succeeded.
    pub(super) fn with_notices(mut self, notices: &[String]) -> Self {
        for notice in notices {
            self.text = format!("{}\n{notice}", self.text);
            self.succeeded = self.succeeded.map(|_| false);
        }
        self
    }

    /// The model gets only the start, since it would take long to read all of it.
    pub(super) fn delivering(text: String) -> Self {
        let start = &text[..text.floor_char_boundary(DELIVERED_START_BYTES)];
        let told = if start.len() < text.len() {
            format!("{start}…\n(The user gets all of this with your answer.)")
        } else {
            text.clone()
        };
        Self { deliverable: Some(text), ..told.into() }
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl PathChange {
    /// What a series of changes comes to, by path. One that was taken back is no change.
    pub fn net<'a>(changes: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        let mut net = BTreeMap::new();
        for change in changes {
            net.entry(&change.path).or_insert_with(|| change.clone()).after.clone_from(&change.after);
        }
        net.into_values().filter(|change| change.before != change.after).collect()
    }

    pub fn verb(&self) -> &'static str {
        match (&self.before, &self.after) {
            (None, _) => "created",
            (_, None) => "deleted",
            _ => "changed",
        }
    }
}
