//! The user's remembered "always" and "never" approvals for a folder. They are stored in claw's home directory, which
//! no file tool can reach.

use rusqlite::{OptionalExtension, params};

use super::Workspace;
use super::preview::Preview;
use claw_home::{Database, HomeError};

#[derive(Clone)]
pub struct Approvals {
    database: Database,
    folder: String,
}

impl Approvals {
    pub const WEB: &str = "sending queries and URLs to the web";

    pub fn new(database: Database, workspace: &Workspace) -> Self {
        Self::in_folder(database, workspace.key())
    }

    pub fn in_folder(database: Database, folder: String) -> Self {
        Self { database, folder }
    }

    /// Returns the folders for which anything is remembered.
    pub fn folders(database: &Database) -> Result<Vec<String>, HomeError> {
        let query = "SELECT DISTINCT folder FROM approvals ORDER BY folder";
        database.read(|it| it.prepare(query)?.query_map([], |row| row.get(0))?.collect())
    }

    /// Returns `Some(true)` if the action is always allowed, `Some(false)` if it is never allowed, and `None` if the
    /// user has said neither.
    pub fn of(&self, preview: &Preview) -> Result<Option<bool>, HomeError> {
        let query =
            "SELECT is_allowed FROM approvals WHERE folder = ? AND subject = iif(is_allowed, ?, ?) ORDER BY is_allowed";
        let values = params![self.folder, preview.subject(true), preview.subject(false)];
        self.database.read(|it| it.query_row(query, values, |row| row.get(0)).optional())
    }

    pub fn remember(&self, subject: &str, is_allowed: bool) -> Result<(), HomeError> {
        self.database.write(|it| {
            it.execute("REPLACE INTO approvals VALUES (?, ?, ?)", params![self.folder, subject, is_allowed]).map(drop)
        })
    }

    pub fn all(&self) -> Result<Vec<(String, bool)>, HomeError> {
        let query = "SELECT subject, is_allowed FROM approvals WHERE folder = ? ORDER BY subject";
        self.database
            .read(|it| it.prepare(query)?.query_map([&self.folder], |row| Ok((row.get(0)?, row.get(1)?)))?.collect())
    }

    pub fn forget(&self, subject: &str) -> Result<(), HomeError> {
        self.database.write(|it| {
            it.execute("DELETE FROM approvals WHERE folder = ? AND subject = ?", [&self.folder, subject]).map(drop)
        })
    }
}
