//! A SQLite index of a folder's passages and definitions, updated one file at a time.
//!
//! The index is a cache, and is rebuilt if it is damaged or has another format.

mod files;
mod search;
#[cfg(test)]
mod tests;
mod transcripts;
mod vectors;

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, Transaction, params};

use super::code::{Source, is_test};
use super::error::ContentError;
use super::kind::Kind;
use super::passages::{PASSAGE_BYTES, split};
use super::text::Text;
use super::words::terms;
use files::{Role, is_within};
pub use search::{Hit, Query};
pub use vectors::{Embedding, likeness, packed};

const FORMAT: u32 = 2;
const SCHEMA: &str = "
CREATE TABLE files (id INTEGER PRIMARY KEY, path TEXT NOT NULL UNIQUE, version TEXT NOT NULL, role INTEGER NOT NULL, fault TEXT, is_unread INTEGER);
CREATE TABLE transcripts (path TEXT NOT NULL, page INTEGER NOT NULL, version TEXT NOT NULL, text TEXT NOT NULL, PRIMARY KEY (path, page));
CREATE TABLE passages (id INTEGER PRIMARY KEY, file INTEGER NOT NULL, place INTEGER NOT NULL, line INTEGER NOT NULL, page INTEGER, text TEXT NOT NULL);
CREATE INDEX passages_by_file ON passages (file);
CREATE VIRTUAL TABLE words USING fts5 (text, path, content = '', contentless_delete = 1, tokenize = \"ascii tokenchars '_'\");
CREATE VIRTUAL TABLE frequencies USING fts5vocab (words, row);
CREATE TABLE vectors (passage INTEGER PRIMARY KEY, vector BLOB NOT NULL);
CREATE TABLE embedding (model TEXT NOT NULL);
CREATE TABLE definitions (name TEXT NOT NULL COLLATE NOCASE, file INTEGER NOT NULL, line INTEGER NOT NULL, signature TEXT NOT NULL);
CREATE INDEX definitions_by_name ON definitions (name);
CREATE INDEX definitions_by_file ON definitions (file);
CREATE TABLE uses (file INTEGER NOT NULL, name TEXT NOT NULL, PRIMARY KEY (file, name)) WITHOUT ROWID;";
/// Only this many bytes of a table or source file are indexed. `MAX_PROSE_BYTES` is the limit for prose.
const MAX_DATA_BYTES: usize = 512 << 10;
const MAX_PROSE_BYTES: usize = 16 << 20;
/// Code or data whose average line is longer than this is generated or minified, and would match almost any word.
const MAX_CODE_LINE_BYTES: usize = 2000;
/// Work is committed this often, so that an interruption loses little and other processes can get the write lock.
const COMMIT_INTERVAL: Duration = Duration::from_secs(1);

pub struct Index {
    connection: Connection,
}

/// A file that currently exists in the folder.
pub struct Listed {
    pub path: String,
    /// A string that changes whenever the file does.
    pub version: String,
}

/// The location where a name is defined.
#[derive(Debug, Clone, PartialEq)]
pub struct Place {
    pub path: String,
    /// The 0-based line of the definition.
    pub line: usize,
    pub signature: String,
    pub name: String,
}

impl Index {
    pub fn in_memory() -> rusqlite::Result<Self> {
        Self::prepared(Connection::open_in_memory()?)
    }

    /// Opens or creates the index file. It contains the folder's text, so only its owner may read it.
    pub fn open(file: &Path) -> rusqlite::Result<Self> {
        let open = || {
            drop(file.parent().map(claw_util::os::create_private_folder));
            drop(claw_util::os::create_private_file(file));
            let connection = Connection::open(file)?;
            connection.busy_timeout(2 * COMMIT_INTERVAL)?;
            connection
                .execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST")?;
            Self::prepared(connection)
        };
        open().or_else(|error| {
            if error.sqlite_error_code() != Some(rusqlite::ErrorCode::DatabaseBusy) {
                ["", "-wal", "-shm"]
                    .iter()
                    .for_each(|end| drop(std::fs::remove_file(format!("{}{end}", file.display()))));
            }
            open()
        })
    }

    fn prepared(mut connection: Connection) -> rusqlite::Result<Self> {
        let format =
            |connection: &Connection| connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
        if format(&connection)? != FORMAT {
            let transaction = connection.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
            if format(&transaction)? != FORMAT {
                transaction.execute_batch(&format!("{SCHEMA} PRAGMA user_version = {FORMAT}"))?;
            }
            transaction.commit()?;
        }
        Ok(Self { connection })
    }

    /// Removes the files in `scope` that are not in `listed` from the index.
    pub fn forget_others(&mut self, scope: &str, listed: &[Listed]) -> rusqlite::Result<()> {
        let paths: std::collections::HashSet<_> = listed.iter().map(|file| file.path.as_str()).collect();
        let known = self.versions()?;
        let transaction = self.connection.transaction()?;
        for path in known.keys().filter(|path| is_within(path, scope) && !paths.contains(path.as_str())) {
            remove(&transaction, path)?;
            transaction.prepare_cached("DELETE FROM transcripts WHERE path = ?")?.execute([path])?;
        }
        transaction.commit()
    }

    /// Indexes the new and changed files in order, until the deadline. Returns the number of files that remain.
    ///
    /// `read` returns `None` for a file that should be tried again later.
    pub fn update(
        &mut self,
        listed: &[Listed],
        deadline: Instant,
        mut read: impl FnMut(&str) -> Option<Result<Text, ContentError>>,
    ) -> rusqlite::Result<usize> {
        let known = self.versions()?;
        let mut stale = listed.iter().filter(|file| known.get(&file.path) != Some(&file.version)).peekable();
        let mut left = 0;
        while stale.peek().is_some() && Instant::now() < deadline {
            let pause = deadline.min(Instant::now() + COMMIT_INTERVAL);
            // Files are read outside the transaction, since parsing a document can take a long time.
            let mut texts = Vec::new();
            let mut bytes = 0;
            while let Some(file) = stale.next_if(|_| Instant::now() < pause && bytes < MAX_DATA_BYTES / 4) {
                match read(&file.path) {
                    Some(text) => {
                        bytes += text.as_ref().map_or(0, |text| text.body.len());
                        texts.push((file, text));
                    }
                    None => left += 1,
                }
            }
            let transaction = self.connection.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
            texts.into_iter().try_for_each(|(file, text)| store(&transaction, file, text))?;
            transaction.commit()?;
        }
        Ok(left + stale.count())
    }

    /// Returns the definitions of these names, ignoring case and excluding test files.
    pub fn definitions(&self, names: &[&str], scope: &str) -> rusqlite::Result<Vec<Place>> {
        let sql = "SELECT path, line, signature, name FROM definitions JOIN files ON files.id = file
            WHERE name IN (SELECT value FROM json_each(?)) AND role = ? ORDER BY length(path), line";
        let place = |row: &rusqlite::Row| {
            Ok(Place {
                path: row.get(0)?,
                line: row.get::<_, u32>(1)? as usize,
                signature: row.get(2)?,
                name: row.get(3)?,
            })
        };
        let mut statement = self.connection.prepare(sql)?;
        let places = statement.query_map(params![serde_json::json!(names).to_string(), Role::Source as u8], place)?;
        places.filter(|place| place.as_ref().map_or(true, |it| is_within(&it.path, scope))).collect()
    }

    /// Returns the files whose code contains this name, with source files before tests.
    pub fn users(&self, name: &str) -> rusqlite::Result<Vec<String>> {
        let sql =
            "SELECT path FROM files WHERE EXISTS (SELECT * FROM uses WHERE file = id AND name = ?) ORDER BY role, path";
        self.connection.prepare(sql)?.query_map([name], |row| row.get(0))?.collect()
    }

    /// Returns the documents in `scope` that could not be read, each with the reason.
    pub fn faults(&self, scope: &str) -> rusqlite::Result<Vec<(String, String)>> {
        let mut statement =
            self.connection.prepare("SELECT path, fault FROM files WHERE fault NOT NULL ORDER BY path")?;
        let faults: Vec<(String, String)> = statement.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
        Ok(faults.into_iter().filter(|(path, _)| is_within(path, scope)).collect())
    }

    fn versions(&self) -> rusqlite::Result<HashMap<String, String>> {
        self.connection.prepare("SELECT path, version FROM files")?.query_map([], |row| row.try_into())?.collect()
    }

    /// Returns the passages that best match a query, best first.
    pub fn search(&self, query: &Query) -> rusqlite::Result<Vec<Hit>> {
        search::search(&self.connection, query)
    }

    /// Embeds the passages in `scope` that have no vector, until the deadline. Returns how many are left.
    pub fn embed(&mut self, model: &dyn Embedding, scope: &str, deadline: Instant) -> rusqlite::Result<usize> {
        vectors::embed(&mut self.connection, model, scope, deadline)
    }
}

fn remove(index: &Transaction, path: &str) -> rusqlite::Result<()> {
    let mut deletion = index.prepare_cached("DELETE FROM files WHERE path = ? RETURNING id")?;
    let Some(file) = deletion.query_map([path], |row| row.get::<_, i64>(0))?.next().transpose()? else { return Ok(()) };
    for sql in [
        "DELETE FROM words WHERE rowid IN (SELECT id FROM passages WHERE file = ?)",
        "DELETE FROM vectors WHERE passage IN (SELECT id FROM passages WHERE file = ?)",
        "DELETE FROM passages WHERE file = ?",
        "DELETE FROM definitions WHERE file = ?",
        "DELETE FROM uses WHERE file = ?",
    ] {
        index.prepare_cached(sql)?.execute([file])?;
    }
    Ok(())
}

fn store(index: &Transaction, listed: &Listed, text: Result<Text, ContentError>) -> rusqlite::Result<()> {
    let Listed { path, version } = listed;
    index.prepare_cached("DELETE FROM transcripts WHERE path = ? AND version != ?")?.execute([path, version])?;
    let text = match text {
        Ok(text) => Ok(transcripts::with_transcripts(index, listed, text)?),
        fault => fault,
    };
    let is_unread = text.as_ref().is_ok_and(|text| !text.unread_pages.is_empty());
    let text = text.and_then(|text| text.unless_unread(path));
    // A passage whose text is unchanged keeps its embedding.
    let sql = "SELECT text, vector FROM files JOIN passages ON file = files.id JOIN vectors ON passage = passages.id WHERE path = ?";
    let vectors: HashMap<String, Vec<u8>> =
        index.prepare_cached(sql)?.query_map([path], |row| row.try_into())?.collect::<Result<_, _>>()?;
    remove(index, path)?;
    let role = match Kind::of(path) {
        _ if is_test(path) && Kind::of(path) == Kind::Code => Role::Test,
        Kind::Code => Role::Source,
        Kind::Table(_) => Role::Data,
        Kind::Text | Kind::Document(_) | Kind::Image | Kind::Recording => Role::Prose,
    };
    let is_document = Kind::of(path).is_binary() && !Kind::of(path).needs_model();
    let fault = text.as_ref().err().filter(|_| is_document).map(ContentError::to_string);
    let mut insert =
        index.prepare_cached("INSERT INTO files (path, version, role, fault, is_unread) VALUES (?, ?, ?, ?, ?)")?;
    let file = insert.insert(params![path, version, role as u8, fault, is_unread])?;
    let Ok(text) = text else { return Ok(()) };
    let body =
        &text.body[..text.body.floor_char_boundary(if role == Role::Prose { MAX_PROSE_BYTES } else { MAX_DATA_BYTES })];
    let is_minified = role != Role::Prose && body.len() > body.lines().count() * MAX_CODE_LINE_BYTES;
    let body = if is_minified { &body[..body.floor_char_boundary(PASSAGE_BYTES)] } else { body };

    let path_terms = terms(path).join(" ");
    let parts = split(body, PASSAGE_BYTES, &text.page_starts).into_iter().filter(|part| !part.text.trim().is_empty());
    for (place, part) in (0_u32..).zip(parts) {
        let page = text.page_of(part.line).map(|page| page as u32);
        let mut insert =
            index.prepare_cached("INSERT INTO passages (file, place, line, page, text) VALUES (?, ?, ?, ?, ?)")?;
        let passage = insert.insert(params![file, place, part.line as u32, page, part.text])?;
        let mut insert = index.prepare_cached("INSERT INTO words (rowid, text, path) VALUES (?, ?, ?)")?;
        insert.execute(params![passage, terms(part.text).join(" "), path_terms])?;
        if let Some(vector) = vectors.get(part.text) {
            index.prepare_cached("INSERT INTO vectors VALUES (?, ?)")?.execute(params![passage, vector])?;
        }
    }
    if let Some(source) = Source::parse(path, body).filter(|_| !is_minified) {
        for found in source.definitions() {
            let values = params![found.name, file, found.name_line as u32, found.signature];
            index.prepare_cached("INSERT INTO definitions VALUES (?, ?, ?, ?)")?.execute(values)?;
        }
        for name in source.names().map(|(name, _)| name).collect::<BTreeSet<_>>() {
            index.prepare_cached("INSERT INTO uses VALUES (?, ?)")?.execute(params![file, name])?;
        }
    }
    Ok(())
}
