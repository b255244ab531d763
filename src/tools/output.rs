//! The result of a tool call. The model reads the text, and the agent's checks use the other fields.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{FileVersion, Source};

const DELIVERED_START_BYTES: usize = 200;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Output {
    /// True if the text that was read does not answer the question.
    pub lacks_answer: bool,
    pub text: String,
    /// For a command, whether it exited with status 0.
    pub succeeded: Option<bool>,
    /// True if the shell could not find or start the command's program.
    pub is_not_started: bool,
    /// The files whose text the model has seen or written in this call, each with its version.
    pub known: Vec<(String, FileVersion)>,
    pub changes: Vec<PathChange>,
    /// The material that `text` was derived from, if `text` is not that material itself.
    pub evidence: Option<String>,
    /// Text that goes to the user verbatim, such as a summary or many rows. The model need not repeat it.
    pub deliverable: Option<String>,
    /// Lines that the user sees below the answer: its source, and any caveats.
    pub footnote: Option<String>,
    pub source: Option<Source>,
    /// A command that still fails after every repair that the tool could try.
    pub failing: Option<String>,
    /// The names of the tools that the model may call from now on.
    pub loaded: Vec<String>,
    /// The command's real output, if it was kept from the model because the command read secret files.
    pub withheld: Option<Withheld>,
}

/// The output of a command that read secret files. It replaces the result's text if the user releases those files.
#[derive(Debug, Clone, PartialEq)]
pub struct Withheld {
    pub paths: Vec<String>,
    pub text: String,
}

/// A changed path, with fingerprints of its content before and after. A fingerprint is `None` if the path did not
/// exist.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PathChange {
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Output {
    /// Appends notices about changes that were reverted. A command with any such notice counts as failed.
    pub(super) fn with_notices(mut self, notices: &[String]) -> Self {
        for notice in notices {
            self.text = format!("{}\n{notice}", self.text);
            self.succeeded = self.succeeded.map(|_| false);
        }
        self
    }

    /// Names the source of the text, which also becomes the first line of the footnote.
    pub(super) fn citing(self, source: Source) -> Self {
        Self { footnote: Some(source.footnote()), source: Some(source), ..self }
    }

    /// Adds lines to the footnote.
    pub(super) fn noting(self, lines: impl IntoIterator<Item = String>) -> Self {
        let footnote = self.footnote.into_iter().chain(lines).reduce(|all, next| format!("{all}\n{next}"));
        Self { footnote, ..self }
    }

    /// Creates an output whose full text goes to the user. The model gets only the start, since prefilling all of it
    /// would be slow.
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
    /// Merges a series of changes into one net change per path. Paths that end up as they started are left out.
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
