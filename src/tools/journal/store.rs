//! The database and the folder in `CLAW_HOME` that hold one workspace's journal.

use std::io;
use std::path::{Path, PathBuf};

use super::error::JournalError;
use crate::Workspace;
use crate::changes::Objects;
use crate::workspace::Storage;
use claw_home::{Database, Home};

/// The folder in `CLAW_HOME` that has a subfolder for each workspace.
const FOLDER: &str = "undo";

#[derive(Debug, Clone)]
pub struct Store {
    pub workspace: Workspace,
    pub home: Home,
    pub database: Database,
}

impl Store {
    pub fn of(workspace: &Workspace) -> Result<Self, JournalError> {
        let temporary = || -> anyhow::Result<_> {
            let folder = tempfile::Builder::new().prefix("claw-journal-").tempdir()?;
            let home = Home::at(folder.path());
            Ok((home.clone(), home.database()?, folder))
        };
        let (home, database) = match workspace.storage() {
            Storage::Home(home, database) => (home, database),
            Storage::Temporary(made) => match made.get_or_init(|| temporary().map_err(|error| error.to_string())) {
                Ok((home, database, _)) => (home, database),
                Err(reason) => return Err(JournalError::Unusable(reason.clone())),
            },
            Storage::Unusable(reason) => return Err(JournalError::Unusable(reason.clone())),
        };
        Ok(Self { workspace: workspace.clone(), home: home.clone(), database: database.clone() })
    }

    /// Returns the key of the workspace in the database.
    pub fn folder(&self) -> String {
        self.workspace.key()
    }

    pub fn objects(&self) -> io::Result<Objects> {
        objects_of(&self.home, self.workspace.root())
    }

    pub fn marker_folder(&self) -> PathBuf {
        marker_folder(&self.home, self.workspace.root())
    }
}

/// Returns the folder for a workspace's objects and locks.
pub(super) fn store_of(home: &Home, workspace: &Path) -> PathBuf {
    home.join(FOLDER).join(&blake3::hash(workspace.to_string_lossy().as_bytes()).to_hex()[..32])
}

pub fn objects_of(home: &Home, workspace: &Path) -> io::Result<Objects> {
    Objects::open(store_of(home, workspace).join("objects"))
}

/// Returns the folder for the marker files of a workspace's running programs.
pub fn marker_folder(home: &Home, workspace: &Path) -> PathBuf {
    store_of(home, workspace).join("running")
}
