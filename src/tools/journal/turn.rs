//! A turn: the group of changes that are undone together.

use std::sync::{Arc, Mutex};

use super::error::JournalError;
use super::store::Store;
use super::turns;
use crate::{PathChange, Workspace};
use claw_util::locked;

const MAX_LABEL_CHARACTERS: usize = 200;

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

impl Turn {
    /// Returns a turn that continues the one with this `id`, or a new turn if there is no id.
    pub fn new(workspace: &Workspace, label: &str, id: Option<i64>) -> Turn {
        let state = Arc::new(Mutex::new(TurnState { id, unreported: Vec::new() }));
        Turn { workspace: workspace.clone(), label: format!("{label:.MAX_LABEL_CHARACTERS$}"), state }
    }

    pub fn id(&self) -> Option<i64> {
        locked(&self.state).id
    }

    /// Returns the id under which the turn's next changes are recorded. If the turn has been undone in the meantime,
    /// this is a new id.
    pub fn open(&self) -> Result<i64, JournalError> {
        let store = Store::of(&self.workspace)?;
        let mut state = locked(&self.state);
        let id = turns::open(&store, state.id, &self.label)?;
        Ok(*state.id.insert(id))
    }

    /// Returns the changes that programs have made in this turn since the last call.
    pub fn take_program_changes(&self) -> Vec<PathChange> {
        std::mem::take(&mut locked(&self.state).unreported)
    }

    pub(super) fn add_program_changes(&self, changes: impl IntoIterator<Item = PathChange>) {
        locked(&self.state).unreported.extend(changes);
    }

    pub(crate) fn workspace(&self) -> &Workspace {
        &self.workspace
    }
}
