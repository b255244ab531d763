//! The journal, which records what each turn changes in a workspace, for `claw diff`, `claw undo` and `claw redo`.
//!
//! A file tool records its changes before it applies them. A program's changes are found by taking a [`snapshot`]
//! before it starts and another after it ends. An operation that cannot be recorded is refused.

mod build_output;
mod error;
mod git;
mod git_index;
mod large_files;
mod lock;
mod losses;
mod marker;
mod retention;
mod scan;
mod snapshot;
mod step;
mod store;
#[cfg(test)]
mod tests;
mod turn;
mod turns;
mod undo;
mod watch;
mod writer;

use std::collections::BTreeSet;
use std::io::Read;

use super::changes::{Change, Entry, shown};
use super::{ToolError, Workspace};
use crate::workspace::Storage;
use claw_home::HomeError;
pub use error::JournalError;
use marker::Marker;
pub use marker::Program;
pub use retention::{Purge, purge};
use store::Store;
pub use turn::Turn;
pub use turns::{RecordedTurn, TurnSummary};
pub use undo::{Direction, OnConflict, Outcome as UndoOutcome, UndoError};
pub use watch::watch_program;
pub use writer::Writer;

impl From<JournalError> for ToolError {
    fn from(error: JournalError) -> Self {
        Self::tell_user(format!("Nothing was done, because it could not be undone: {error}."))
    }
}

/// If a program changed a file larger than this, the diff has only a one-line description of it.
const MAX_DIFFED_BYTES: u64 = 4 << 20;

/// The recorded turns of one workspace.
#[derive(Debug, Clone)]
pub struct Journal {
    store: Store,
}

impl Journal {
    pub fn of(workspace: &Workspace) -> Result<Self, JournalError> {
        Ok(Self { store: Store::of(workspace)? })
    }

    /// Records and repairs the changes of any program that a crash interrupted. Call it where a run starts.
    ///
    /// An error is ignored, since the run's first change then fails with the same one.
    pub fn recover(workspace: &Workspace) {
        let has_crashed = |store: Store| Marker::all_in(&store).iter().any(|marker| !marker.is_live);
        if matches!(workspace.storage(), Storage::Home(..)) && Store::of(workspace).is_ok_and(has_crashed) {
            drop(Writer::of(workspace));
        }
    }

    /// Returns this workspace's turns that changed something, latest first.
    pub fn turns(&self) -> Result<Vec<TurnSummary>, JournalError> {
        if !Marker::all_in(&self.store).is_empty() {
            Writer::of(&self.store.workspace)?;
        }
        Ok(self.stored_turns()?)
    }

    /// Returns the turns like [`Self::turns`], but does not wait for the writer lock, and so misses the changes of a
    /// program that has not ended.
    pub fn stored_turns(&self) -> Result<Vec<TurnSummary>, HomeError> {
        turns::list(&self.store)
    }

    pub fn load(&self, summary: TurnSummary) -> Result<RecordedTurn, HomeError> {
        turns::load(&self.store, summary)
    }

    /// Returns the paths that a turn changed. A git folder counts as one path.
    pub fn paths(&self, turn: &RecordedTurn) -> Vec<String> {
        let changes = Change::net(&turn.changes);
        let paths = changes.iter().map(|change| git::repository_of(&change.path).unwrap_or(&change.path));
        paths.collect::<BTreeSet<_>>().into_iter().map(shown).collect()
    }

    pub fn diff(&self, turn: &RecordedTurn) -> String {
        let objects = self.store.objects().ok();
        let load = |entry: &mut Entry| {
            let object = entry.copied_object().filter(|object| object.bytes <= MAX_DIFFED_BYTES);
            let file = object.zip(objects.as_ref()).and_then(|(object, objects)| objects.read(object).ok());
            if file.is_some_and(|mut file| file.read_to_end(&mut entry.bytes).is_ok()) {
                entry.attributes.object = None;
            }
        };
        let (mut diff, mut repositories) = (String::new(), BTreeSet::new());
        for mut change in Change::net(&turn.changes) {
            if let Some(repository) = git::repository_of(&change.path) {
                repositories.insert(format!("changed git's own files in {}\n", shown(repository)));
                continue;
            }
            load(&mut change.old);
            load(&mut change.new);
            diff += &change.diff();
        }
        diff + &String::from_iter(repositories)
    }

    /// Returns the turn with this id or, without an id, the next turn to undo or redo.
    pub fn choose(&self, id: Option<i64>, direction: Direction) -> Result<TurnSummary, UndoError> {
        undo::choose(self.turns()?, id, direction)
    }

    /// Undoes or redoes the turn that [`Self::choose`] selects.
    pub fn restore(
        &self,
        id: Option<i64>,
        direction: Direction,
        on_conflict: OnConflict,
    ) -> Result<UndoOutcome, UndoError> {
        let writer = Writer::of(&self.store.workspace)?;
        let turn = undo::choose(self.stored_turns().map_err(JournalError::from)?, id, direction)?;
        match (direction, turn.undone) {
            (Direction::Undo, Some(_)) => Err(UndoError::Undone(turn.id)),
            (Direction::Redo, None) => Err(UndoError::Standing(turn.id)),
            _ if Marker::all_in(&self.store).iter().any(|marker| marker.turn == turn.id) => {
                Err(UndoError::AtWork(turn.id))
            }
            _ => undo::restore(&writer, self.load(turn).map_err(JournalError::from)?, direction, on_conflict),
        }
    }
}
