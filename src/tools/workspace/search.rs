//! The workspace's search index: where it is stored, and how it is kept up to date with the files.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Workspace;
use super::snapshot::is_cache;
use super::walk::is_hidden;
use crate::ToolError;
use crate::budget::Budget;
use crate::workspace::Walk;
use claw_content::index::{Embedding, Hit, Index, Listed, Query};
use claw_content::{ContentError, Kind, Text, isolation};
use claw_util::locked;

/// Only this many bytes of a larger file are indexed (16 times as many for `.txt` and `.md` files that fit). A document
/// over `MAX_DOCUMENT_BYTES` is indexed by its name alone.
const MAX_INDEXED_BYTES: u64 = 1 << 20;
const MAX_DOCUMENT_BYTES: u64 = 64 << 20;
/// Number of workspaces whose indexes are kept in the cache.
const KEPT_INDEXES: usize = 20;

#[derive(Default)]
pub struct Search {
    /// The cache folder. Without one, the index is held in memory and lasts as long as the process.
    cache: Option<PathBuf>,
    embedding: Option<Arc<dyn Embedding>>,
    index: Mutex<Option<Index>>,
}

/// The indexing work that is still to be done.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Backlog {
    pub files: usize,
    /// Number of passages that have no embedding yet.
    pub passages: usize,
}

impl Search {
    pub(super) fn new(cache: Option<PathBuf>, embedding: Option<Arc<dyn Embedding>>) -> Self {
        Self { cache, embedding, index: Mutex::default() }
    }

    pub(super) fn table_cache(&self) -> Option<PathBuf> {
        Some(self.cache.as_ref()?.join("tables"))
    }
}

impl std::fmt::Debug for Search {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Search").field("cache", &self.cache).finish_non_exhaustive()
    }
}

/// The workspace's search index.
#[derive(Clone, Copy)]
pub struct SearchIndex<'a> {
    pub(crate) workspace: &'a Workspace,
    pub(crate) search: &'a Search,
}

impl SearchIndex<'_> {
    pub fn searches_by_meaning(&self) -> bool {
        self.search.embedding.is_some()
    }

    /// Indexes the new and changed files in `scope`, a file or folder, and then embeds their passages. Stops after
    /// about `time`, and returns the work that is left.
    pub fn catch_up(&self, scope: &str, time: Duration) -> Result<Backlog, ToolError> {
        let deadline = Instant::now() + time;
        let files = self.catch_up_words(scope, time)?;
        Ok(Backlog { files, passages: self.embed(scope, deadline)? })
    }

    /// Updates the keyword index like [`Self::catch_up`], but computes no embeddings. Returns the number of files left.
    pub(crate) fn catch_up_words(&self, scope: &str, time: Duration) -> Result<usize, ToolError> {
        let deadline = Instant::now() + time;
        let mut walk = Walk::new(self.workspace, scope, Budget::search(Default::default()));
        let files: Vec<_> =
            if self.workspace.dir.is_dir(scope) { walk.by_ref().collect() } else { vec![scope.to_owned()] };
        self.index_files(scope, &files, walk.is_complete(), deadline, isolation::TIME_LIMIT)
    }

    /// Returns the passages in `scope` that match `text`, best first. Hits in a file that has changed since it was
    /// indexed are dropped.
    pub fn search(&self, text: &str, scope: &str, by_meaning: bool) -> Result<Vec<Hit>, ToolError> {
        let model = self.search.embedding.as_ref().filter(|_| by_meaning);
        let vector = model.and_then(|model| model.embed(vec![format!("{text:.1000}")])?.pop());
        let mut hits = self.with_index(|index| index.search(&Query { text, scope, vector: vector.as_deref() }))?;
        hits.retain(|hit| {
            self.may_index(&hit.path)
                && self.workspace.file_version(&hit.path).is_some_and(|it| it.version() == hit.version)
        });
        Ok(hits)
    }

    /// Returns the documents in `scope` that indexing could not read, each with the cause.
    pub fn unreadable(&self, scope: &str) -> Result<Vec<(String, String)>, ToolError> {
        self.with_index(|index| index.faults(scope))
    }

    /// Returns the scans, images and recordings in `scope` that no model has read yet.
    pub fn unread(&self, scope: &str) -> Result<Vec<String>, ToolError> {
        self.with_index(|index| index.unread(scope))
    }

    /// True if a model has turned some of this file into text.
    pub(crate) fn has_transcript(&self, path: &str) -> bool {
        Kind::of(path).is_binary() && self.with_index(|index| index.has_transcript(path)).unwrap_or(false)
    }

    /// True if the file may be indexed. Hidden files often hold secrets, so their text is neither stored nor searched.
    pub(crate) fn may_index(&self, path: &str) -> bool {
        !is_hidden(path)
            && !is_cache(path)
            && !self.workspace.hides(path)
            && !self.workspace.secrets().holds_secrets(path)
    }

    /// Indexes `files` until the deadline, and returns the number of files left. A document that takes longer than
    /// `patience` to read is left for later.
    pub(super) fn index_files(
        &self,
        scope: &str,
        files: &[String],
        is_complete: bool,
        deadline: Instant,
        patience: Duration,
    ) -> Result<usize, ToolError> {
        // Symlinks are skipped, since one would duplicate its target's lines or expose those of a hidden file.
        let listed = |path: &String| {
            let facts = self.workspace.dir.symlink_metadata(path).ok().filter(|facts| facts.is_file())?;
            Some(Listed { path: path.clone(), version: super::FileVersion::of(&facts).version() })
        };
        let mut listed: Vec<_> = files.iter().filter(|path| self.may_index(path)).filter_map(listed).collect();
        listed.sort_by_cached_key(|file| Kind::of(&file.path).is_binary());
        let read = |path: &str| match self.indexed_text(path, patience) {
            Err(ContentError::TimedOut(_)) if patience < isolation::TIME_LIMIT => None,
            outcome => Some(outcome),
        };
        self.with_index(|index| {
            if is_complete {
                index.forget_others(scope, &listed)?;
            }
            index.update(&listed, deadline, read)
        })
    }

    /// Embeds passages in `scope` until the deadline, and returns the number of passages left.
    pub(super) fn embed(&self, scope: &str, deadline: Instant) -> Result<usize, ToolError> {
        let Some(model) = &self.search.embedding else { return Ok(0) };
        self.with_index(|index| index.embed(model.as_ref(), scope, deadline))
    }

    pub(crate) fn with_index<T>(&self, work: impl FnOnce(&mut Index) -> rusqlite::Result<T>) -> Result<T, ToolError> {
        let failed = |error| ToolError::Unsolvable {
            problem: format!("The index cannot be used: {error}."),
            advice: "Tell the user to run `claw cache clear`.",
        };
        let mut index = locked(&self.search.index);
        let index = match &mut *index {
            Some(index) => index,
            empty => empty.insert(self.open_index().map_err(failed)?),
        };
        work(index).map_err(failed)
    }

    fn open_index(&self) -> rusqlite::Result<Index> {
        let Some(folder) = self.search.cache.as_ref().map(|cache| cache.join("index")) else {
            return Index::in_memory();
        };
        let own = folder.join(&blake3::hash(self.workspace.key().as_bytes()).to_hex()[..32]);
        let index = Index::open(&own.join("index.db")).or_else(|_| Index::in_memory());
        // A folder's modification time shows when its database was last opened, because SQLite creates and removes its
        // log file there.
        let mut all: Vec<_> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        all.sort_by_cached_key(|folder| std::cmp::Reverse(folder.metadata().and_then(|it| it.modified()).ok()));
        all.iter().skip(KEPT_INDEXES).filter(|&folder| *folder != own).for_each(|it| drop(std::fs::remove_dir_all(it)));
        index
    }

    fn indexed_text(&self, path: &str, patience: Duration) -> Result<Text, ContentError> {
        let bytes = self.workspace.file_version(path).map_or(0, |version| version.bytes);
        let is_prose = matches!(claw_content::extension(path).as_str(), "txt" | "md");
        match Kind::of(path) {
            Kind::Table(claw_content::tables::Format::Workbook) if bytes > MAX_INDEXED_BYTES => {
                Ok(path.to_owned().into())
            }
            Kind::Table(claw_content::tables::Format::Sqlite) => Ok(path.to_owned().into()),
            Kind::Document(_) if bytes > MAX_DOCUMENT_BYTES => Ok(path.to_owned().into()),
            Kind::Document(_) | Kind::Image | Kind::Recording => self.workspace.reader().read_within(path, patience),
            _ if bytes <= MAX_INDEXED_BYTES * if is_prose { 16 } else { 1 } => {
                self.workspace.reader().read_within(path, patience)
            }
            _ => {
                let mut start = Vec::new();
                let file = self.workspace.open_file(path).map_err(|_| ContentError::Binary)?;
                drop(std::io::Read::read_to_end(&mut std::io::Read::take(file, MAX_INDEXED_BYTES), &mut start));
                Text::plain(&start)
            }
        }
    }
}
