//! The web app's routes for the file changes of a conversation's turns: showing, undoing and redoing them.

use axum::extract::{Path, State};
use serde_json::{Value, json};

use super::conversations::{idle, stored};
use super::reply::{Reply, conflict, refused, reply};
use super::turns::moved_on;
use crate::ApiError;
use crate::state::App;
use claw_agent::{Goal, History, JournalTurn, Stored};
use claw_tools::{Direction, Journal, OnConflict, UndoError, Workspace};

/// Describes what the goal with this key has changed, if anything. `state` is null once the journal has dropped it.
pub fn changes_of(history: &History, key: i64, goal: &Goal) -> Option<Value> {
    let turns = if goal.turns.is_empty() { Vec::new() } else { history.journal_turns(goal).unwrap_or_default() };
    let summary = goal.change_summary().or_else(|| (!turns.is_empty()).then(|| "Changed files.".to_owned()))?;
    let state = (!turns.is_empty()).then(|| if turns.iter().all(|turn| turn.is_undone) { "undone" } else { "made" });
    Some(json!({"key": key, "words": format!("{:.200}", goal.words), "summary": summary, "state": state}))
}

/// Lists the changes of all turns, in all branches, latest first.
pub async fn list(State(app): State<App>, Path(id): Path<i64>) -> Reply {
    reply(app, move |app| {
        let (stored, history) = (stored(app, id)?, app.state.history()?);
        let mut goals: Vec<_> = stored.all_goals().collect();
        goals.sort_by_key(|(key, _)| -key);
        Ok(goals.into_iter().filter_map(|(key, goal)| changes_of(&history, key, goal)).collect())
    })
    .await
}

pub async fn diff(State(app): State<App>, Path((id, key)): Path<(i64, i64)>) -> Reply {
    reply(app, move |app| {
        let turns = journal_turns(app, &stored(app, id)?, key)?;
        let is_undone = turns.iter().all(|turn| turn.is_undone);
        let mut diff = String::new();
        for turn in turns.iter().filter(|turn| turn.is_undone == is_undone) {
            let journal = journal(app, turn)?;
            let summary = journal.choose(Some(turn.id), Direction::Undo).map_err(refused)?;
            diff += &journal.diff(&journal.load(summary).map_err(refused)?);
        }
        Ok(json!({"diff": diff}))
    })
    .await
}

pub async fn undo(State(app): State<App>, Path((id, key)): Path<(i64, i64)>) -> Reply {
    reply(app, move |app| restore(app, id, key, Direction::Undo)).await
}

pub async fn redo(State(app): State<App>, Path((id, key)): Path<(i64, i64)>) -> Reply {
    reply(app, move |app| restore(app, id, key, Direction::Redo)).await
}

/// Undoes or redoes all of a goal's changes, or none. What is in that state already stays so.
fn restore(app: &App, id: i64, key: i64, direction: Direction) -> Result<Value, ApiError> {
    let mut turns = journal_turns(app, &idle(app, id)?, key)?;
    turns.retain(|turn| turn.is_undone == (direction == Direction::Redo));
    let back = match direction {
        Direction::Undo => {
            turns.reverse();
            Direction::Redo
        }
        Direction::Redo => Direction::Undo,
    };
    for (done, turn) in turns.iter().enumerate() {
        if let Err(error) = restore_turn(app, turn, direction) {
            turns[..done].iter().rev().try_for_each(|turn| restore_turn(app, turn, back))?;
            return Err(error);
        }
    }
    Ok(json!({}))
}

fn restore_turn(app: &App, turn: &JournalTurn, direction: Direction) -> Result<(), ApiError> {
    let left = match journal(app, turn)?.restore(Some(turn.id), direction, OnConflict::Refuse) {
        Ok(outcome) => outcome.left,
        Err(UndoError::Undone(_) | UndoError::Standing(_)) => Vec::new(),
        Err(UndoError::Conflict { paths, .. }) => {
            return Err(conflict(format!(
                "{paths} changed since, so nothing was restored; undo the later changes first"
            )));
        }
        Err(error) => return Err(refused(error)),
    };
    let left: Vec<_> = left.iter().map(|(path, reason)| format!("{path}: {reason}")).collect();
    if left.is_empty() { Ok(()) } else { Err(refused(format!("this is not restored: {:.1000}", left.join("; ")))) }
}

fn journal_turns(app: &App, stored: &Stored, key: i64) -> Result<Vec<JournalTurn>, ApiError> {
    let turns = app.state.history()?.journal_turns(stored.goal(key).ok_or_else(moved_on)?);
    let turns = Some(turns.map_err(ApiError::internal)?).filter(|turns| !turns.is_empty());
    turns.ok_or_else(|| refused("no change of that turn is on record"))
}

fn journal(app: &App, turn: &JournalTurn) -> Result<Journal, ApiError> {
    let (home, workspace) = (&app.state.home, Workspace::open(turn.folder.as_ref()).map_err(refused)?);
    Journal::of(&workspace.excluding_home(home).journaled(home, Ok(&app.state.history()?.0))).map_err(refused)
}
