//! Which of a conversation's changes the user has undone, and how the model is told of it.

use rusqlite::Row;
use serde_json::json;

use super::{Goal, History};
use claw_home::HomeError;
use claw_tools::{Journal, Workspace};

/// Returns the journal's turns, out of those of `goals`, that are undone now.
pub fn turns(goals: &[Goal], workspace: &Workspace) -> Vec<i64> {
    let own: Vec<_> = goals.iter().flat_map(|goal| goal.turns.iter().copied()).collect();
    if own.is_empty() {
        return own;
    }
    let recorded = Journal::of(workspace).ok().and_then(|journal| journal.stored_turns().ok()).unwrap_or_default();
    // A turn that has left the journal stays as it was last seen.
    let was_undone = |id: &i64| goals.last().is_some_and(|goal| goal.undone.contains(id));
    let is_undone = |id: &i64| recorded.iter().find(|it| it.id == *id).map_or(was_undone(id), |it| it.undone.is_some());
    own.into_iter().filter(is_undone).collect()
}

/// Describes how the undone turns `now` differ from those that the model has been `told` of, if they do.
pub fn news(goals: &[Goal], told: &[i64], now: &[i64]) -> Option<String> {
    if told == now {
        return None;
    }
    let line = |goal: &Goal| {
        let is_among = |undone: &[i64]| goal.turns.last().is_some_and(|turn| undone.contains(turn));
        let lead = match (is_among(told), is_among(now)) {
            (false, true) => "The user has undone this, so the files are as they were before it",
            (true, false) => "The user has redone this",
            _ => return None,
        };
        Some(format!("{lead}: {}", goal.change_summary()?))
    };
    goals.iter().filter_map(line).reduce(|all, next| format!("{all}\n{next}"))
}

/// A turn of the undo journal that has changes on record.
#[derive(Debug, Clone)]
pub struct JournalTurn {
    pub id: i64,
    /// The folder that it changed. A conversation may have moved to another since.
    pub folder: String,
    pub is_undone: bool,
}

impl History {
    /// Returns the turns of the journal that hold this goal's changes, oldest first.
    pub fn journal_turns(&self, goal: &Goal) -> Result<Vec<JournalTurn>, HomeError> {
        let query = "SELECT id, folder, undone IS NOT NULL FROM turns
            WHERE id IN (SELECT value FROM json_each(?)) AND EXISTS (SELECT * FROM changes WHERE turn = turns.id)
            ORDER BY id";
        let turn = |row: &Row| Ok(JournalTurn { id: row.get(0)?, folder: row.get(1)?, is_undone: row.get(2)? });
        let ids = json!(goal.turns).to_string();
        self.0.read(|database| database.prepare_cached(query)?.query_map([ids], turn)?.collect())
    }
}
