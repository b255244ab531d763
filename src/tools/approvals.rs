//! The user's remembered "always" and "never" approvals for a folder. They are stored in claw's home directory, which
//! no file tool can reach.

use rusqlite::{OptionalExtension, params};

use super::{Preview, Workspace};
use claw_home::{Database, HomeError};

#[derive(Clone)]
pub struct Approvals {
    database: Database,
    folder: String,
}

impl Preview {
    /// Returns the key under which an approval is remembered: the exact command, the tool's name, web access, or the
    /// secret file. Returns `None` for a diff, whose approval is never remembered.
    ///
    /// Allowing an MCP tool holds only for the program that serves it. Forbidding it holds for any program.
    pub fn subject(&self, is_allowed: bool) -> Option<String> {
        match self {
            Self::Diff { .. } => None,
            Self::Command(command) => Some(format!("$ {}", command.trim())),
            Self::Call { name, program: Some(program), .. } if is_allowed => {
                Some(format!("{name} (program {program})"))
            }
            Self::Call { name, .. } => Some(name.clone()),
            Self::Web { .. } => Some(Approvals::WEB.to_owned()),
            Self::Secret(path) => Some(format!("sending {path} to a model on another machine")),
        }
    }
}

impl Approvals {
    pub const WEB: &str = "sending queries and URLs to the web";

    pub fn new(database: Database, workspace: &Workspace) -> Self {
        Self::in_folder(database, workspace.key())
    }

    pub fn in_folder(database: Database, folder: String) -> Self {
        Self { database, folder }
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
