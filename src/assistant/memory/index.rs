//! The database index of the notes, for full-text search and vector search.

use std::collections::{BTreeMap, HashMap, HashSet};

use rusqlite::{Row, Transaction, params};

use super::note::Note;
use super::{Files, embeddings};
use claw_content::index::likeness;
use claw_content::words::{query_terms, terms};
use claw_home::{Database, HomeError};

const MAX_TERMS: usize = 32;
/// Prefix of every stored file version. It holds the version of the term splitting, so a new version reindexes the notes.
const TERMS: &str = "terms 2: ";

pub struct Index(pub Database);

impl Index {
    /// Reindexes the files that have changed. Returns error messages for those that cannot be read.
    pub fn catch_up(&self, files: &Files) -> Result<Vec<String>, HomeError> {
        let known: BTreeMap<String, String> = self.0.read(|it| {
            it.prepare("SELECT path, stamp FROM note_files")?.query_map([], |row| row.try_into())?.collect()
        })?;
        let versions: BTreeMap<_, _> =
            files.versions().into_iter().map(|(path, version)| (path, format!("{TERMS}{version}"))).collect();
        let (mut faults, mut gone) =
            (Vec::new(), Vec::from_iter(known.keys().filter(|it| !versions.contains_key(*it))));
        // Each file gets its own transaction, so that other writers are not blocked for long.
        let mut write = || {
            for (path, version) in versions.iter().filter(|&(path, version)| known.get(path) != Some(version)) {
                match files.notes(path) {
                    Ok(notes) => self.0.write(|it| update(it, path, version, notes, &gone))?,
                    Err(error) => {
                        faults.push(error.to_string());
                        gone.push(path);
                    }
                }
            }
            let forget =
                |path: &&String| self.0.write(|it| it.execute("DELETE FROM note_files WHERE path = ?", [path]));
            gone.iter().try_for_each(|path| forget(path).map(drop))
        };
        let outcome = write();
        faults.extend(outcome.err().map(|error| format!("the latest notes are not found yet: {error}")));
        Ok(faults)
    }

    pub fn remove(&self, ids: &[i64]) -> Result<(), HomeError> {
        let delete = "DELETE FROM notes WHERE id IN (SELECT value FROM json_each(?))";
        self.0.write(|it| it.execute(delete, [serde_json::json!(ids).to_string()]).map(drop))
    }

    pub fn is_empty(&self) -> Result<bool, HomeError> {
        self.0.read(|it| it.query_row("SELECT NOT EXISTS (SELECT * FROM notes)", [], |row| row.get(0)))
    }

    pub fn latest(&self, most: usize) -> Result<Vec<Note>, HomeError> {
        let query = "SELECT id, path, text FROM notes ORDER BY path = ? DESC, path DESC, id DESC LIMIT ?";
        self.select(query, params![super::FACTS, limit(most)])
    }

    /// Returns the notes with these ids, in the order of `ids`.
    pub fn notes(&self, ids: &[i64]) -> Result<Vec<Note>, HomeError> {
        let query = "SELECT notes.id, notes.path, text FROM json_each(?) AS ids JOIN notes ON notes.id = value ORDER BY ids.key";
        self.select(query, [serde_json::json!(ids).to_string()])
    }

    /// Returns the best full-text matches. Each word of the query is quoted, so that none is read as FTS syntax.
    pub fn matching(&self, query: &str, most: usize) -> Result<Vec<Note>, HomeError> {
        let terms = Some(query_terms(query)).filter(|terms| !terms.is_empty()).unwrap_or_else(|| terms(query));
        let terms: Vec<_> = terms.iter().take(MAX_TERMS).map(|term| format!("\"{term}\"")).collect();
        let query = "SELECT id, path, text FROM note_words JOIN notes ON id = note_words.rowid
            WHERE note_words MATCH ? ORDER BY rank, path DESC, id DESC LIMIT ?";
        self.select(query, params![terms.join(" OR "), limit(most)])
    }

    pub fn without_vector(&self, model: &str, most: usize) -> Result<Vec<Note>, HomeError> {
        let query = "SELECT id, path, text FROM notes LEFT JOIN note_vectors ON note = id
            WHERE model IS NOT ? ORDER BY id DESC LIMIT ?";
        self.select(query, params![model, limit(most)])
    }

    pub fn keep_vectors(&self, model: &str, vectors: impl Iterator<Item = (i64, Vec<u8>)>) -> Result<(), HomeError> {
        // A note may have been forgotten meanwhile.
        let insertion = "REPLACE INTO note_vectors SELECT id, ?, ? FROM notes WHERE id = ?";
        self.0.write(|it| {
            { vectors }.try_for_each(|(id, vector)| it.execute(insertion, params![model, vector, id]).map(drop))
        })
    }

    pub fn nearest(&self, model: &str, wanted: &[u8], most: usize) -> Result<Vec<Note>, HomeError> {
        let scored = |row: &Row| Ok((likeness(row.get_ref(1)?.as_blob()?, wanted), row.get::<_, i64>(0)?));
        let query = "SELECT note, vector FROM note_vectors WHERE model = ?";
        let mut all: Vec<_> = self.0.read(|it| it.prepare(query)?.query_map([model], scored)?.collect())?;
        all.retain(|&(likeness, _)| likeness >= embeddings::RELATED);
        all.sort_by(|one, other| other.0.total_cmp(&one.0));
        self.notes(&all.into_iter().take(most).map(|(_, id)| id).collect::<Vec<_>>())
    }

    fn select(&self, query: &str, parameters: impl rusqlite::Params) -> Result<Vec<Note>, HomeError> {
        let note = |row: &Row| Ok(Note { id: row.get(0)?, path: row.get(1)?, text: row.get(2)? });
        self.0.read(|it| it.prepare(query)?.query_map(parameters, note)?.collect())
    }
}

/// Updates the index for one file. A note that is unchanged, or has moved here from a file in `gone`, keeps its id, its
/// terms and its vector.
fn update(
    database: &Transaction,
    path: &str,
    version: &str,
    notes: Vec<String>,
    gone: &[&String],
) -> rusqlite::Result<()> {
    let has_other_terms =
        !database.prepare("SELECT * FROM note_files WHERE path = ? AND stamp LIKE ? || '%'")?.exists([path, TERMS])?;
    database.execute("INSERT INTO note_files VALUES (?1, ?2) ON CONFLICT DO UPDATE SET stamp = ?2", [path, version])?;
    let mut query = database.prepare_cached("SELECT id, text FROM notes WHERE path = ?")?;
    let old: Vec<(i64, String)> = query.query_map([path], |row| row.try_into())?.collect::<Result<_, _>>()?;
    old.iter().filter(|_| has_other_terms).try_for_each(|(id, text)| store_words(database, *id, text))?;
    let mut new: HashSet<_> = notes.iter().collect();
    for (id, _) in old.iter().filter(|(_, text)| !new.remove(text)) {
        database.execute("DELETE FROM notes WHERE id = ?", [id])?;
    }
    let mut query = database.prepare_cached(
        "SELECT text, id FROM notes JOIN note_files USING (path)
        WHERE path IN (SELECT value FROM json_each(?)) AND stamp LIKE ? || '%'",
    )?;
    let orphans: HashMap<String, i64> = query
        .query_map([&serde_json::json!(gone).to_string(), TERMS], |row| row.try_into())?
        .collect::<Result<_, _>>()?;
    for text in notes.iter().filter(|text| new.remove(text)) {
        if let Some(id) = orphans.get(text) {
            database.prepare_cached("UPDATE notes SET path = ? WHERE id = ?")?.execute(params![path, id])?;
            continue;
        }
        let id = database.prepare_cached("INSERT INTO notes (path, text) VALUES (?, ?)")?.insert([path, text])?;
        store_words(database, id, text)?;
    }
    Ok(())
}

fn store_words(database: &Transaction, id: i64, text: &str) -> rusqlite::Result<()> {
    database.prepare_cached("DELETE FROM note_words WHERE rowid = ?")?.execute([id])?;
    let mut insert = database.prepare_cached("INSERT INTO note_words (rowid, words) VALUES (?, ?)")?;
    insert.execute(params![id, terms(text).join(" ")]).map(drop)
}

fn limit(most: usize) -> i64 {
    most.try_into().unwrap_or(i64::MAX)
}
