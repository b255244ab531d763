//! A stored conversation, and its text for listing, searching and export.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::branches::Node;
use super::record::led;
use super::{Conversation, Goal};

/// A conversation that was read from the database, with its metadata.
pub struct Stored {
    pub id: i64,
    pub folder: String,
    /// The title that the user gave the conversation, if any.
    pub title: Option<String>,
    /// The model that the user chose for this conversation, if any.
    pub model: Option<String>,
    /// True if the conversation stays at the top of the list.
    pub is_pinned: bool,
    pub updated: Timestamp,
    pub conversation: Conversation,
    /// The key of each goal in `conversation`.
    pub keys: Vec<i64>,
    /// The goals that an edit or a retry has replaced, oldest first.
    pub replaced: Vec<Goal>,
    /// The place of each goal in `replaced`.
    pub nodes: Vec<Node>,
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

    /// True if each of `starts` is the start of a word in the conversation, ignoring case.
    pub fn has_words_starting<'a>(&self, starts: impl IntoIterator<Item = &'a str>) -> bool {
        let text = format!("{}\n{}", self.name(), self.turns()).to_lowercase();
        starts.into_iter().all(|start| has_word_starting(&text, &start.to_lowercase()))
    }

    /// Returns the goal with this key, in whichever branch it is.
    pub fn goal(&self, key: i64) -> Option<&Goal> {
        self.all_goals().find(|(its_key, _)| *its_key == key).map(|(_, goal)| goal)
    }

    /// Returns the goals in use and then those of the other branches, each with its key.
    pub fn all_goals(&self) -> impl Iterator<Item = (i64, &Goal)> {
        let keys = self.keys.iter().copied().chain(self.nodes.iter().map(|node| node.key));
        keys.zip(self.conversation.goals.iter().chain(&self.replaced))
    }

    /// Returns the keys of all versions of the goal at this index, oldest first.
    pub fn versions(&self, number: usize) -> Vec<i64> {
        let parent = number.checked_sub(1).map_or(Some(&0), |before| self.keys.get(before));
        let others = self.nodes.iter().filter(|node| Some(&node.parent) == parent).map(|node| node.key);
        let mut keys: Vec<_> = others.chain(self.keys.get(number).copied()).collect();
        keys.sort_unstable();
        keys
    }

    pub fn json(&self) -> Value {
        let Self { id, folder, title, updated, conversation, .. } = self;
        let mut json = json!({"version": 1, "id": id, "folder": folder, "title": title, "updated": updated.to_string(), "goals": conversation.goals});
        if !self.replaced.is_empty() {
            json["replaced_goals"] = json!(self.replaced);
        }
        let images = self.data_urls();
        if !images.is_empty() {
            json["images"] = json!(images);
        }
        json
    }

    pub fn markdown(&self) -> String {
        let images: String = self.data_urls().iter().map(|(hash, url)| format!("[{hash}]: {url}\n")).collect();
        format!("# Conversation {}, in {}\n\n{}{images}", self.id, self.folder, self.turns())
    }

    /// Returns the images that have been loaded, by their hashes.
    fn data_urls(&self) -> BTreeMap<&str, String> {
        let images = self.conversation.goals.iter().chain(&self.replaced).flat_map(|goal| &goal.images);
        images.filter_map(|image| Some((image.hash.as_str(), image.loaded.as_ref()?.to_data_url()))).collect()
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

fn has_word_starting(text: &str, start: &str) -> bool {
    // These scripts put no space between words, so a word may start at any character, and after any.
    let unspaced = claw_util::regex!(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]");
    let joins = |letter: char| letter.is_alphanumeric() && !unspaced.is_match(letter.encode_utf8(&mut [0; 4]));
    text.match_indices(start).any(|(at, _)| !(start.starts_with(joins) && text[..at].ends_with(joins)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_matches_only_the_start_of_a_word() {
        assert!(has_word_starting("an accident at the (dentist)", "dent"));
        assert!(!has_word_starting("an accident", "dent"));
        assert!(has_word_starting("明日は歯医者でpdfを読む", "歯医者"));
        assert!(has_word_starting("明日は歯医者でpdfを読む", "pdf"));
    }
}
