//! Keeps what a model has read from scans, images and recordings, since reading them again would take minutes.

use rusqlite::{Connection, params};

use super::files::is_within;
use super::{Index, Listed};
use crate::text::Text;

impl Index {
    /// Stores the text of a 1-based page, and marks the file for indexing.
    pub fn keep_transcript(&mut self, file: &Listed, page: usize, text: &str) -> rusqlite::Result<()> {
        let transaction = self.connection.transaction()?;
        let values = params![file.path, page as u32, file.version, text];
        transaction.execute("INSERT OR REPLACE INTO transcripts VALUES (?, ?, ?, ?)", values)?;
        let sql = "INSERT INTO files (path, version, role) VALUES (?, '', 0) ON CONFLICT DO UPDATE SET version = ''";
        transaction.execute(sql, [&file.path])?;
        transaction.commit()
    }

    /// Fills the unread pages of `text` with the transcripts of this version of the file.
    pub fn with_transcripts(&self, file: &Listed, text: Text) -> rusqlite::Result<Text> {
        with_transcripts(&self.connection, file, text)
    }

    /// True if a model has read text from this file.
    pub fn has_transcript(&self, path: &str) -> rusqlite::Result<bool> {
        self.connection.prepare("SELECT * FROM transcripts WHERE path = ? AND text != ''")?.exists([path])
    }

    /// Returns the files in `scope` with pages that only a model can read, and that none has read yet.
    pub fn unread(&self, scope: &str) -> rusqlite::Result<Vec<String>> {
        let mut statement = self.connection.prepare("SELECT path FROM files WHERE is_unread ORDER BY path")?;
        let paths: Vec<String> = statement.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        Ok(paths.into_iter().filter(|path| is_within(path, scope)).collect())
    }
}

pub(super) fn with_transcripts(index: &Connection, file: &Listed, text: Text) -> rusqlite::Result<Text> {
    if text.unread_pages.is_empty() {
        return Ok(text);
    }
    let mut statement = index.prepare_cached("SELECT page, text FROM transcripts WHERE path = ? AND version = ?")?;
    let page = |row: &rusqlite::Row| Ok((row.get::<_, u32>(0)? as usize, row.get(1)?));
    Ok(text.with_pages(statement.query_map([&file.path, &file.version], page)?.collect::<Result<_, _>>()?))
}
