//! Undo and redo of a turn. After a crash or a full disk, running either again continues where it stopped.

use std::collections::{BTreeMap, HashSet};

use super::error::JournalError;
use super::losses::settle_losses;
use super::step::Step;
use super::writer::Writer;
use super::{RecordedTurn, TurnSummary, git, turns};
use crate::changes::{Change, Disk, Entry, Kind, shown};

/// Maximum number of paths that an error message names.
const MAX_NAMED: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Direction {
    Undo,
    Redo,
}

/// What to do if a file has changed since the turn.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum OnConflict {
    Refuse,
    SkipFile,
}

/// The result of an undo or redo.
pub struct Outcome {
    pub turn: TurnSummary,
    /// The paths that were restored. A git folder counts as one path.
    pub restored: Vec<String>,
    /// The paths that were not restored, each with the reason.
    pub left: Vec<(String, String)>,
}

#[derive(Debug, thiserror::Error)]
pub enum UndoError {
    #[error("there is nothing to undo: no change to this folder is on record")]
    NothingToUndo,
    #[error("there is nothing to redo: no turn in this folder has been undone")]
    NothingToRedo,
    #[error("this folder has no turn {0} on record; `claw undo --list` shows its turns")]
    Unknown(i64),
    #[error("turn {0} has been undone already; `claw redo {0}` makes its changes again")]
    Undone(i64),
    #[error("turn {0} has not been undone")]
    Standing(i64),
    #[error("turn {0} is running a program; stop it, or wait")]
    AtWork(i64),
    #[error(
        "{paths} changed since turn {turn}, so nothing was restored; --partial restores the other files, \
        `claw diff {turn}` shows the changes, and `claw undo --list` the other turns"
    )]
    Conflict { turn: i64, paths: String },
    #[error(transparent)]
    Journal(#[from] JournalError),
}

/// Undoes or redoes a turn.
pub fn restore(
    writer: &Writer,
    turn: RecordedTurn,
    direction: Direction,
    on_conflict: OnConflict,
) -> Result<Outcome, UndoError> {
    let (disk, id) = (writer.disk(), turn.summary.id);
    let mut by_path: BTreeMap<&str, Vec<&Change>> = BTreeMap::new();
    turn.changes.iter().for_each(|change| by_path.entry(&change.path).or_default().push(change));
    by_path.keys().for_each(|path| disk.remove_temporary(path));
    let steps = by_path.values().filter_map(|history| step(history, direction, &disk)).collect();
    let (steps, moved_on) =
        git::steps_to_take(with_blocked_paths(steps, &disk), &writer.store.workspace, &disk, &writer.objects);

    let (mut changes, mut conflicts) = (Vec::new(), Vec::new());
    for step in steps {
        match step {
            Step::Change(change) => changes.push(change),
            Step::Conflict(change) => conflicts.push(shown(&change.path)),
        }
    }
    if on_conflict == OnConflict::Refuse && !conflicts.is_empty() {
        return Err(UndoError::Conflict { turn: id, paths: subject(&conflicts) });
    }
    let mut left: Vec<_> = conflicts.into_iter().map(|path| (path, "it has changed since".to_owned())).collect();
    left.extend(moved_on.iter().map(|path| (shown(path), "its history has gone on since, and stays".to_owned())));
    left.extend(turn.damaged.iter().map(|path| (shown(path), "its record is damaged".to_owned())));
    left.extend(settle_losses(&mut changes, writer.store.workspace.root(), &writer.objects));

    let failures = disk.apply(&changes);
    drop(writer.snapshot_own_changes());
    if failures.is_empty() {
        turns::set_undone(&writer.store, id, direction == Direction::Undo).map_err(JournalError::from)?;
    }
    let is_made = |change: &&Change| {
        let current = || disk.current(&change.path, [&change.new].into_iter());
        failures.is_empty() || current().is_ok_and(|current| current.is_same(&change.new))
    };
    let made = changes.iter().filter(is_made).map(|it| shown(git::repository_of(&it.path).unwrap_or(&it.path)));
    let mut restored: Vec<_> = made.collect();
    restored.dedup();
    left.extend(failures.iter().map(|it| (shown(&it.path), format!("{}; fix that and run this again", it.cause))));
    Ok(Outcome { turn: turn.summary, restored, left })
}

/// Returns the turn with this id or, without an id, the next turn to undo or redo.
pub fn choose(turns: Vec<TurnSummary>, id: Option<i64>, direction: Direction) -> Result<TurnSummary, UndoError> {
    let mut turns = turns.into_iter();
    match (id, direction) {
        (Some(id), _) => turns.find(|turn| turn.id == id).ok_or(UndoError::Unknown(id)),
        (None, Direction::Undo) => turns.find(|turn| turn.undone.is_none()).ok_or(UndoError::NothingToUndo),
        (None, Direction::Redo) => {
            turns.filter(|turn| turn.undone.is_some()).max_by_key(|turn| turn.undone).ok_or(UndoError::NothingToRedo)
        }
    }
}

/// Returns the step that brings one path to its state before or after `history`, or `None` if it is already in that
/// state.
fn step(history: &[&Change], direction: Direction, disk: &Disk) -> Option<Step> {
    let (first, last) = (history.first()?, history.last()?);
    let (from, to) = if direction == Direction::Undo { (&last.new, &first.old) } else { (&first.old, &last.new) };
    let path = &first.path;
    let change = |old: &Entry| Change { path: path.clone(), old: old.clone(), new: to.clone() };
    if from.is_same(to) {
        return None;
    }
    let states = || history.iter().flat_map(|change| [&change.old, &change.new]);
    let Ok(current) = disk.current(path, states()) else {
        // If the turn made the folder inaccessible, nobody can have changed the path since.
        return Some(if is_closed(path, disk) { Step::Change(change(from)) } else { Step::Conflict(change(from)) });
    };
    // Someone else may have edited the path between two of the turn's changes. The later state then includes that edit.
    let is_foreign = |(at, later): (usize, &&Change)| at > 0 && !states().take(2 * at).any(|it| it.is_like(&later.old));
    let is_interleaved = history.iter().enumerate().any(is_foreign);
    // A crash may have happened between two changes, or between removing a file and creating a folder in its place.
    let known = std::iter::once(from).chain(states()).find(|state| state.is_like(&current));
    let is_halfway = current.kind == Kind::Absent && (from.kind == Kind::Folder) != (to.kind == Kind::Folder);
    match known {
        _ if current.is_like(to) && (current.is_same(to) || !from.is_like(to)) => None,
        Some(state) if !is_interleaved => Some(Step::Change(change(state))),
        _ if is_halfway => Some(Step::Change(change(&current))),
        _ => Some(Step::Conflict(change(from))),
    }
}

fn is_closed(path: &str, disk: &Disk) -> bool {
    disk.describe(path).is_err_and(|cause| cause.kind() == std::io::ErrorKind::PermissionDenied)
}

/// Turns a step into a conflict if a file or symlink has replaced one of its path's ancestor folders, and no step
/// restores that folder.
fn with_blocked_paths(steps: Vec<Step>, disk: &Disk) -> Vec<Step> {
    let becomes_folder = |step: &Step| match step {
        Step::Change(change) if change.new.kind == Kind::Folder => Some(change.path.clone()),
        _ => None,
    };
    let folders: HashSet<_> = steps.iter().filter_map(becomes_folder).collect();
    let checked = |step| match step {
        Step::Change(change) if disk.obstacle_above(&change.path).is_some_and(|it| !folders.contains(it)) => {
            Step::Conflict(change)
        }
        step => step,
    };
    steps.into_iter().map(checked).collect()
}

/// Formats paths as the subject of a sentence, followed by "has" or "have".
fn subject(paths: &[String]) -> String {
    let named = paths[..paths.len().min(MAX_NAMED)].join(", ");
    match paths.len() {
        1 => format!("{named} has"),
        2..=MAX_NAMED => format!("{named} have"),
        count => format!("{named} and {} more have", count - MAX_NAMED),
    }
}
