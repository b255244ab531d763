//! A planned change that the user may edit before approving it.

use std::sync::{Arc, Mutex};

use similar::TextDiff;

use super::change::{Change, DIFF_TIME, preview, shown};
use super::entry::Kind;
use crate::preview::Preview;
use crate::text::Document;
use crate::{Output, ToolError};
use claw_util::locked;

/// The model is shown at most this many characters of what the user has edited.
const TOLD_CHARS: usize = 2000;

/// The changes of an action. Clones share them, so an edit is what the action then checks, records and applies.
#[derive(Clone)]
pub struct Proposal(Arc<Mutex<Plan>>);

struct Plan {
    changes: Vec<Change>,
    /// The text that the model proposed, once the user has edited it.
    original: Option<String>,
}

impl Proposal {
    pub(super) fn new(changes: Vec<Change>) -> Self {
        Self(Arc::new(Mutex::new(Plan { changes, original: None })))
    }

    /// Returns the path and the new text of the file, or `None` unless exactly one text file is written.
    pub fn text(&self) -> Option<(String, String)> {
        let mut plan = locked(&self.0);
        let change = plan.only_file()?;
        let document = Document::decode(&change.path, &change.new.bytes).ok()?;
        Some((change.path.clone(), String::from_utf8(document.body).ok()?))
    }

    /// Replaces the file's new text, keeping its encoding. Returns the preview of the change as it now stands.
    pub fn revise(&self, text: &str) -> Result<Preview, ToolError> {
        let not_text = || ToolError::Other("Only the change of one text file can be edited.".to_owned());
        let (path, before) = self.text().ok_or_else(not_text)?;
        let mut plan = locked(&self.0);
        let change = plan.only_file().ok_or_else(not_text)?;
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        change.new =
            change.new.with_content(Document::decode(&path, &change.new.bytes)?.encode(&path, text.as_bytes())?);
        plan.original.get_or_insert(before);
        Ok(preview(&plan.changes))
    }

    /// Corrects the action's output if the user has edited the change. What the tool reported, and any check that it
    /// ran, was about the model's text.
    pub fn report(&self, output: Output) -> Output {
        let original = locked(&self.0).original.clone();
        let Some((original, (path, text))) = original.and_then(|original| Some((original, self.text()?))) else {
            return output;
        };
        if original == text {
            return output;
        }
        let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(original.as_str(), text.as_str());
        let diff = diff.unified_diff().context_radius(0).to_string();
        let text = format!(
            "Changed {}, as edited by the user:\n{diff:.TOLD_CHARS$}\nThe user's version is final; do not change it back.",
            shown(&path)
        );
        Output { changes: output.changes, ..text.into() }
    }

    pub(super) fn changes(&self) -> Vec<Change> {
        locked(&self.0).changes.clone()
    }
}

impl Plan {
    /// Returns the change that writes a file, if the others only create its folders.
    fn only_file(&mut self) -> Option<&mut Change> {
        let (last, folders) = self.changes.split_last_mut()?;
        let is_written = last.new.kind == Kind::File && last.new.large_object().is_none();
        (is_written && folders.iter().all(|change| change.new.kind == Kind::Folder)).then_some(last)
    }
}
