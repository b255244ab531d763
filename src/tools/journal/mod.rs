//! The record of all that turns have changed in a workspace, for `claw diff`, `claw undo` and `claw redo`.
//!
//! A file tool records its changes before it makes them. What a program changes is found by a [`snapshot`] before it
//! starts and another when it has ended. Whatever cannot be recorded is not done.

mod build_output;
mod git;
mod git_index;
mod lock;
mod losses;
mod retention;
mod scan;
mod snapshot;
#[cfg(test)]
mod tests;
mod turns;
mod undo;
mod watch;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

pub use retention::{Purge, purge};
pub use turns::{RecordedTurn, TurnSummary};
pub use undo::{Direction, OnConflict, Outcome as UndoOutcome, UndoError};
pub use watch::Program;

use super::changes::{Change, Disk, Failure, Objects};
use super::{PathChange, ToolError, Workspace};
use claw_home::{Database, Home, HomeError};
use claw_util::locked;
use lock::Lock;

/// The folder in the home that has a folder for each workspace.
const FOLDER: &str = "undo";
const MAX_LABEL_CHARACTERS: usize = 200;

/// Where a workspace's journal is kept.
#[derive(Debug)]
pub enum Storage {
    Home(Home, Database),
    /// For work that leaves no trace in a home. It is made when it is first needed.
    Temporary(OnceLock<Result<(Home, Database, tempfile::TempDir), String>>),
    /// For this reason, nothing can be recorded.
    Unusable(String),
}

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error(transparent)]
    Home(#[from] HomeError),
    #[error("{0}")]
    Unusable(String),
    #[error("the copies for undo cannot be kept: {0}; check the disk that has CLAW_HOME")]
    Io(#[from] io::Error),
    #[error("another claw has been writing in this folder for {} s; try again when it is done", lock::PATIENCE.as_secs())]
    Busy,
    #[error(
        "this folder has over {} files, too many to keep for undo; start claw in a folder inside it",
        scan::MAX_ENTRIES
    )]
    TooManyFiles,
}

#[derive(Debug, Clone)]
pub struct Journal {
    workspace: Workspace,
    home: Home,
    database: Database,
}

/// The changes that belong together: those of one goal, one try of a project, or one call over MCP.
#[derive(Debug, Clone)]
pub struct Turn {
    workspace: Workspace,
    label: String,
    state: Arc<Mutex<TurnState>>,
}

#[derive(Debug, Default)]
struct TurnState {
    /// There is none until something is about to change.
    id: Option<i64>,
    /// What programs have changed since it was last asked.
    unreported: Vec<PathChange>,
}

/// The right to change a workspace. While it lives, no other process of this home has it.
pub struct Writer {
    journal: Journal,
    objects: Objects,
    _lock: Lock,
}

impl Workspace {
    pub fn journal(&self) -> Result<Journal, JournalError> {
        let temporary = || -> anyhow::Result<_> {
            let folder = tempfile::Builder::new().prefix("claw-journal-").tempdir()?;
            let home = Home::at(folder.path());
            Ok((home.clone(), home.database()?, folder))
        };
        let (home, database) = match self.storage() {
            Storage::Home(home, database) => (home, database),
            Storage::Temporary(made) => match made.get_or_init(|| temporary().map_err(|error| error.to_string())) {
                Ok((home, database, _)) => (home, database),
                Err(reason) => return Err(JournalError::Unusable(reason.clone())),
            },
            Storage::Unusable(reason) => return Err(JournalError::Unusable(reason.clone())),
        };
        Ok(Journal { workspace: self.clone(), home: home.clone(), database: database.clone() })
    }

    /// A turn that goes on with the one that has this `id`, or else a new one.
    pub fn turn(&self, label: &str, id: Option<i64>) -> Turn {
        if matches!(self.storage(), Storage::Home(..)) {
            // If this fails, so does the turn's first change.
            drop(self.journal().and_then(|journal| journal.recover()));
        }
        self.turn_as_it_is(label, id)
    }

    fn turn_as_it_is(&self, label: &str, id: Option<i64>) -> Turn {
        let state = Arc::new(Mutex::new(TurnState { id, unreported: Vec::new() }));
        Turn { workspace: self.clone(), label: format!("{label:.MAX_LABEL_CHARACTERS$}"), state }
    }
}

impl Journal {
    /// Waits for the lock, and first records what running programs, or those that a crash cut off, have changed.
    fn writer(&self) -> Result<Writer, JournalError> {
        let writer = self.lock()?;
        writer.catch_up()?;
        Ok(writer)
    }

    fn lock(&self) -> Result<Writer, JournalError> {
        let lock = Lock::wait(&self.home, self.workspace.root())?;
        let objects = Objects::open(store_of(&self.home, self.workspace.root()).join("objects"))?;
        Ok(Writer { journal: self.clone(), objects, _lock: lock })
    }

    fn folder(&self) -> String {
        self.workspace.key()
    }
}

impl Turn {
    pub fn id(&self) -> Option<i64> {
        locked(&self.state).id
    }

    /// The id that its next changes will have. If the turn has been undone meanwhile, that is a new one.
    pub fn open(&self) -> Result<i64, JournalError> {
        let journal = self.workspace.journal()?;
        let mut state = locked(&self.state);
        let id = journal.open_turn(state.id, &self.label)?;
        Ok(*state.id.insert(id))
    }

    /// What programs have changed in it since this was last called.
    pub fn take_program_changes(&self) -> Vec<PathChange> {
        std::mem::take(&mut locked(&self.state).unreported)
    }

    pub(super) fn writer(&self) -> Result<Writer, JournalError> {
        self.workspace.journal()?.writer()
    }
}

impl Writer {
    /// Records changes and then makes them. The inner error is the disk's, and leaves neither.
    pub(super) fn make(&self, turn: &Turn, changes: &[Change]) -> Result<Result<(), Failure>, JournalError> {
        let id = turn.open()?;
        let rows = self.journal.database.write(|database| turns::record(database, id, changes))?;
        let outcome = self.disk().apply_all(changes);
        // From here on, a failure of the journal must not be told as one of the change.
        if outcome.is_err() {
            drop(self.journal.database.write(|database| turns::withdraw(database, rows)));
        }
        drop(self.pass_over_own_changes());
        drop(self.tidy());
        Ok(outcome)
    }

    fn disk(&self) -> Disk<'_> {
        Disk::new(self.journal.workspace.dir(), Some(&self.objects))
    }
}

impl From<JournalError> for ToolError {
    fn from(error: JournalError) -> Self {
        Self::Other(format!("Nothing was done, because it could not be undone: {error}. Tell the user."))
    }
}

/// The folder for a workspace's objects and locks.
fn store_of(home: &Home, workspace: &Path) -> PathBuf {
    home.join(FOLDER).join(&blake3::hash(workspace.to_string_lossy().as_bytes()).to_hex()[..32])
}
