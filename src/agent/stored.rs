//! A stored conversation, and its text for listing, searching and export.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::record::led;
use super::{Conversation, Goal};

/// A conversation that was read from the database, with its metadata.
pub struct Stored {
    pub id: i64,
    pub folder: String,
    /// The title that the user gave the conversation, if any.
    pub title: Option<String>,
    pub updated: Timestamp,
    pub conversation: Conversation,
    /// The goals that an edit or a retry has replaced, oldest first.
    pub replaced: Vec<Goal>,
    pub(super) revision: i64,
}

impl Stored {
    /// Returns the title that the user gave, or else the first line of the first goal.
    pub fn name(&self) -> &str {
        let first = || self.conversation.goals.first()?.words.trim().lines().next();
        self.title.as_deref().or_else(first).unwrap_or_default()
    }

    /// True if the conversation contains all of `words`, ignoring case.
    pub fn has_all<'a>(&self, words: impl IntoIterator<Item = &'a str>) -> bool {
        let text = std::cell::LazyCell::new(|| format!("{}\n{}", self.name(), self.turns()).to_lowercase());
        words.into_iter().all(|word| text.contains(&word.to_lowercase()))
    }

    pub fn json(&self) -> Value {
        let Self { id, folder, title, updated, conversation, .. } = self;
        let mut json = json!({"version": 1, "id": id, "folder": folder, "title": title, "updated": updated.to_string(), "goals": conversation.goals});
        if !self.replaced.is_empty() {
            json["replaced_goals"] = json!(self.replaced);
        }
        json
    }

    pub fn markdown(&self) -> String {
        format!("# Conversation {}, in {}\n\n{}", self.id, self.folder, self.turns())
    }

    fn turns(&self) -> String {
        let turn = |goal: &Goal| {
            let missing = goal.unfinished.as_ref().map_or("(no answer)".to_owned(), |it| format!("(unfinished: {it})"));
            let fragments =
                goal.fragments.iter().filter(|it| !it.is_empty()).map(|it| led("", &format!("{it} (cut off)")));
            goal.journal() + &fragments.collect::<String>() + &led("", goal.answer.as_ref().unwrap_or(&missing))
        };
        let heading = (!self.replaced.is_empty()).then(|| "## Replaced by an edit or a retry\n\n".to_owned());
        self.conversation.goals.iter().map(turn).chain(heading).chain(self.replaced.iter().map(turn)).collect()
    }
}
