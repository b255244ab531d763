//! The journal, which records what each turn changes in a workspace, for `claw diff`, `claw undo` and `claw redo`.
//!
//! A file tool records its changes before it applies them. A program's changes are found by taking a [`snapshot`]
//! before it starts and another after it ends. An operation that cannot be recorded is refused.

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

/// The folder in `CLAW_HOME` that has a subfolder for each workspace.
const FOLDER: &str = "undo";
const MAX_LABEL_CHARACTERS: usize = 200;

/// Where a workspace's journal is kept.
#[derive(Debug)]
pub enum Storage {
    Home(Home, Database),
    /// A temporary folder, for work that must leave no trace in `CLAW_HOME`. It is created on first use.
    Temporary(OnceLock<Result<(Home, Database, tempfile::TempDir), String>>),
    /// Nothing can be recorded, for the given reason.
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

/// A group of changes that are undone together: those of one goal, one attempt in a project, or one call over MCP.
#[derive(Debug, Clone)]
pub struct Turn {
    workspace: Workspace,
    label: String,
    state: Arc<Mutex<TurnState>>,
}

#[derive(Debug, Default)]
struct TurnState {
    /// The turn's database id. It is `None` until something is about to change.
    id: Option<i64>,
    /// Changes made by programs since the last call to [`Turn::take_program_changes`].
    unreported: Vec<PathChange>,
}

/// Exclusive permission to change a workspace. While it exists, no other process with the same `CLAW_HOME` can get one.
pub struct Writer {
    journal: Journal,
    objects: Objects,
    _lock: Lock,
}

impl Journal {
    pub fn of(workspace: &Workspace) -> Result<Journal, JournalError> {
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
        Ok(Journal { workspace: workspace.clone(), home: home.clone(), database: database.clone() })
    }

    /// Takes the writer lock, then records the changes of programs that are running or that a crash interrupted.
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
    /// Returns a turn that continues the one with this `id`, or a new turn if there is no id.
    pub fn new(workspace: &Workspace, label: &str, id: Option<i64>) -> Turn {
        if matches!(workspace.storage(), Storage::Home(..)) {
            // The error can be ignored here: if recovery fails, the turn's first change fails too.
            drop(Journal::of(workspace).and_then(|journal| journal.recover()));
        }
        Turn::without_recovery(workspace, label, id)
    }

    fn without_recovery(workspace: &Workspace, label: &str, id: Option<i64>) -> Turn {
        let state = Arc::new(Mutex::new(TurnState { id, unreported: Vec::new() }));
        Turn { workspace: workspace.clone(), label: format!("{label:.MAX_LABEL_CHARACTERS$}"), state }
    }

    pub fn id(&self) -> Option<i64> {
        locked(&self.state).id
    }

    /// Returns the id under which the turn's next changes are recorded. If the turn has been undone in the meantime,
    /// this is a new id.
    pub fn open(&self) -> Result<i64, JournalError> {
        let journal = Journal::of(&self.workspace)?;
        let mut state = locked(&self.state);
        let id = journal.open_turn(state.id, &self.label)?;
        Ok(*state.id.insert(id))
    }

    /// Returns the changes that programs have made in this turn since the last call.
    pub fn take_program_changes(&self) -> Vec<PathChange> {
        std::mem::take(&mut locked(&self.state).unreported)
    }

    pub(super) fn writer(&self) -> Result<Writer, JournalError> {
        Journal::of(&self.workspace)?.writer()
    }
}

impl Writer {
    /// Records changes and then applies them. The inner error is a disk failure, after which both the changes and their
    /// record are rolled back.
    pub(super) fn make(&self, turn: &Turn, changes: &[Change]) -> Result<Result<(), Failure>, JournalError> {
        let id = turn.open()?;
        let rows = self.journal.database.write(|database| turns::record(database, id, changes))?;
        let outcome = self.disk().apply_all(changes);
        // From here on, a journal failure must not be reported as a failure of the change.
        if outcome.is_err() {
            drop(self.journal.database.write(|database| turns::withdraw(database, rows)));
        }
        drop(self.snapshot_own_changes());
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

/// Returns the folder for a workspace's objects and locks.
fn store_of(home: &Home, workspace: &Path) -> PathBuf {
    home.join(FOLDER).join(&blake3::hash(workspace.to_string_lossy().as_bytes()).to_hex()[..32])
}
