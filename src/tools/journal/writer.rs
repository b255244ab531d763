//! The writer, which holds the lock on a workspace and records each change before it is made.

use std::time::{Duration, SystemTime};

use super::error::JournalError;
use super::lock::Lock;
use super::marker::{Marker, Program};
use super::snapshot::{Author, Snapshot};
use super::store::Store;
use super::turn::Turn;
use super::{git, retention, turns};
use crate::Workspace;
use crate::changes::{Change, Disk, Failure, Objects};

/// How long a program may go on writing after the last heartbeat, or after it was killed.
const GRACE_TIME: Duration = Duration::from_millis(150);

/// Exclusive permission to change a workspace. While it exists, no other process with the same `CLAW_HOME` can get one.
pub struct Writer {
    pub(super) store: Store,
    pub(super) objects: Objects,
    _lock: Lock,
}

impl Writer {
    /// Takes the writer lock, then records the changes of programs that are running or that a crash interrupted.
    pub fn of(workspace: &Workspace) -> Result<Self, JournalError> {
        let writer = Self::lock(workspace)?;
        writer.catch_up()?;
        Ok(writer)
    }

    /// Takes the writer lock, and records nothing.
    pub(super) fn lock(workspace: &Workspace) -> Result<Self, JournalError> {
        let store = Store::of(workspace)?;
        let lock = Lock::wait(&store.home, workspace.root())?;
        Ok(Self { objects: store.objects()?, store, _lock: lock })
    }

    /// Records changes and then applies them. The inner error is a disk failure, after which both the changes and their
    /// record are rolled back.
    pub fn make(&self, turn: &Turn, changes: &[Change]) -> Result<Result<(), Failure>, JournalError> {
        let id = turn.open()?;
        let rows = self.store.database.write(|database| turns::record(database, id, changes))?;
        let outcome = self.disk().apply_all(changes);
        // From here on, a journal failure must not be reported as a failure of the change.
        if outcome.is_err() {
            drop(self.store.database.write(|database| turns::withdraw(database, rows)));
        }
        drop(self.snapshot_own_changes());
        drop(retention::tidy(&self.store));
        Ok(outcome)
    }

    pub(super) fn snapshot(&self) -> Snapshot<'_> {
        Snapshot { store: &self.store, objects: &self.objects }
    }

    pub(super) fn disk(&self) -> Disk<'_> {
        Disk::new(self.store.workspace.dir(), Some(&self.objects))
    }

    /// Records the changes made so far by programs that are running or that a crash interrupted.
    fn catch_up(&self) -> Result<(), JournalError> {
        let (live, dead): (Vec<_>, Vec<_>) = Marker::all_in(&self.store).into_iter().partition(|marker| marker.is_live);
        if let Some(latest) = live.iter().max_by_key(|marker| marker.turn) {
            self.snapshot().update(Some(author_of(latest, None)))?;
        }
        for marker in &dead {
            self.snapshot().update(Some(author_of(marker, Some(marker.path.metadata()?.modified()? + GRACE_TIME))))?;
            std::fs::remove_file(&marker.path)?;
            if let Some(start) = &marker.start {
                let changes = Change::net(&turns::changes_after(&self.store, marker.turn, start.last_row)?);
                let turn = Turn::new(&self.store.workspace, "a command", Some(marker.turn));
                self.repair_git(&turn, &start.program, &changes)?;
            }
        }
        if !dead.is_empty() {
            // The interrupted programs' links to large files are still in the object store.
            retention::sweep_own(&self.store)?;
        }
        Ok(())
    }

    /// Updates the snapshot so that this writer's changes are not attributed to a running program.
    pub(super) fn snapshot_own_changes(&self) -> Result<(), JournalError> {
        if Marker::all_in(&self.store).is_empty() { Ok(()) } else { self.snapshot().update(None) }
    }

    /// Reverts a program's forbidden changes to a repository. Returns the reverting changes, and notices for the model.
    pub(super) fn repair_git(
        &self,
        turn: &Turn,
        program: &Program,
        changes: &[Change],
    ) -> Result<(Vec<Change>, Vec<String>), JournalError> {
        let (repairs, notices) = git::repairs(changes, program, &self.store.workspace, &self.objects);
        if !repairs.is_empty() {
            self.make(turn, &repairs)?.map_err(|failure| failure.cause)?;
        }
        Ok((repairs, notices))
    }
}

fn author_of(marker: &Marker, until: Option<SystemTime>) -> Author {
    let since = marker.start.as_ref().map_or(SystemTime::UNIX_EPOCH, |start| start.time);
    Author { turn: marker.turn, since, until }
}
