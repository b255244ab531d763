//! Long-term memory: notes and keyed facts in Markdown files that the user may edit, and a search over them.

mod embeddings;
mod files;
mod index;
mod note;
mod ranking;
mod tools;

use std::sync::Arc;

pub use super::profile::FACTS;
use claw_content::words::{keywords, words};
use claw_home::{Database, Home, HomeError};
pub use embeddings::{EmbeddingModel, Embeddings, MULTILINGUAL, find_embedding_models_with};
use files::Files;
use index::Index;
pub use note::{MAX_NOTE_BYTES, Note};
pub use tools::register;
/// Number of notes that are recalled for a goal.
const RECALLED: usize = 3;
/// Number of candidates from each of the keyword search and the semantic search.
const CANDIDATES: usize = 40;
/// Number of new notes that one search embeds, newest first.
const EMBEDDED_AT_ONCE: usize = 16;
const MAX_QUERY_BYTES: usize = 2000;

pub struct Memory {
    files: Files,
    index: Index,
    embeddings: Arc<Embeddings>,
}

#[derive(Default)]
pub struct Found {
    pub notes: Vec<Note>,
    /// Messages about anything that could not be searched.
    pub faults: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum MemoryError {
    #[error("a note needs some text, and at most {MAX_NOTE_BYTES} bytes of it")]
    Length,
    #[error("there is no note {0}; `claw memory list` shows them")]
    Unknown(i64),
    #[error("no fact with the key \"{0:.60}\" has been replaced")]
    NotReplaced(String),
    #[error(transparent)]
    Home(#[from] HomeError),
}

impl Memory {
    pub fn new(home: &Home, database: Database) -> Self {
        Self { files: Files(home.clone()), index: Index(database), embeddings: Embeddings::shared(home) }
    }

    /// Adds `text` to today's notes or, with a key, to the facts. Returns the fact that it replaces, if any.
    pub fn write(&self, key: Option<&str>, text: &str) -> Result<Option<String>, MemoryError> {
        let flat = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ").replace("<!--", "<!-");
        let (key, text) = (key.map(|key| flat(&key.replace([':', '_'], " "))), flat(text));
        if text.is_empty() || text.len() + key.as_ref().map_or(0, String::len) > MAX_NOTE_BYTES {
            return Err(MemoryError::Length);
        }
        Ok(match key.filter(|key| words(key).next().is_some()) {
            Some(key) => self.files.set_fact(&key, &text)?,
            None => self.files.add_note(&text).map(|()| None)?,
        })
    }

    /// Restores the previous fact with this key, and returns it.
    pub fn restore(&self, key: &str) -> Result<String, MemoryError> {
        let fact = self.files.replaced(key)?.ok_or_else(|| MemoryError::NotReplaced(key.to_owned()))?;
        let (key, text) = fact.split_once(':').unwrap_or_default();
        self.files.set_fact(key, text.trim())?;
        Ok(fact)
    }

    /// Returns up to `most` notes: the facts first, and then the daily notes, newest first.
    pub fn list(&self, most: usize) -> Result<Found, HomeError> {
        let faults = self.index.catch_up(&self.files)?;
        Ok(Found { notes: self.index.latest(most)?, faults })
    }

    /// Searches the notes by keyword and, if there is an embedding model, by meaning.
    pub async fn search(&self, query: &str, most: usize) -> Result<Found, HomeError> {
        let query = &query[..query.floor_char_boundary(MAX_QUERY_BYTES)];
        let mut faults = self.index.catch_up(&self.files)?;
        if words(query).next().is_none() || self.index.is_empty()? {
            return Ok(Found { notes: Vec::new(), faults });
        }
        let by_meaning = self.nearest(query).await.unwrap_or_else(|error| {
            faults.push(format!("the memory is searched by words alone: {error}"));
            Vec::new()
        });
        let notes = ranking::best(query, [self.index.matching(query, CANDIDATES)?, by_meaning], most);
        Ok(Found { notes, faults })
    }

    /// Returns the notes that are relevant to a goal. A goal without keywords recalls nothing.
    pub async fn recall(&self, request: &str) -> Result<Found, HomeError> {
        self.search(if keywords(request).is_empty() { "" } else { request }, RECALLED).await
    }

    /// Returns the newest facts and today's notes, formatted for the prompt.
    pub fn latest(&self) -> Option<String> {
        self.files.latest()
    }

    /// Removes these notes from their files and returns them. If any id is unknown, it removes none.
    pub fn forget(&self, ids: &[i64]) -> Result<Vec<Note>, MemoryError> {
        self.index.catch_up(&self.files)?;
        let notes = self.index.notes(ids)?;
        if let Some(&id) = ids.iter().find(|&&id| !notes.iter().any(|note| note.id == id)) {
            return Err(MemoryError::Unknown(id));
        }
        notes.iter().try_for_each(|note| self.files.remove(note))?;
        self.index.remove(ids)?;
        Ok(notes)
    }

    /// Merges the daily files that are more than `days` old into one file for each month. Returns how many were merged.
    pub fn compact(&self, days: u16) -> Result<usize, HomeError> {
        self.files.compact(days)
    }

    /// Embeds every note that has no vector. Returns how many those were, or `None` if there is no embedding model.
    pub async fn embed_all(&self) -> anyhow::Result<Option<usize>> {
        self.index.catch_up(&self.files)?;
        let (Some(model), mut done) = (self.embeddings.model(), 0) else { return Ok(None) };
        while let more @ 1.. = self.embed_some(&model).await? {
            done += more;
        }
        Ok(Some(done))
    }

    async fn embed_some(&self, model: &str) -> anyhow::Result<usize> {
        let notes = self.index.without_vector(model, EMBEDDED_AT_ONCE)?;
        if !notes.is_empty() {
            let vectors = self.embeddings.vectors(notes.iter().map(|note| note.text.clone()).collect()).await?;
            self.index.keep_vectors(model, notes.iter().map(|note| note.id).zip(vectors))?;
        }
        Ok(notes.len())
    }

    async fn nearest(&self, query: &str) -> anyhow::Result<Vec<Note>> {
        let Some(model) = self.embeddings.model() else { return Ok(Vec::new()) };
        self.embed_some(&model).await?;
        let wanted = self.embeddings.vectors(vec![query.to_owned()]).await?.concat();
        Ok(self.index.nearest(&model, &wanted, CANDIDATES)?)
    }
}
