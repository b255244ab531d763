//! One step of an undo or redo.

use crate::changes::Change;

/// What an undo or redo has to do at one path.
pub(super) enum Step {
    Change(Change),
    /// The path has changed since the turn. Holds the change that would otherwise have been applied.
    Conflict(Change),
}

impl Step {
    pub(super) fn change(&self) -> &Change {
        let (Self::Change(change) | Self::Conflict(change)) = self;
        change
    }
}
