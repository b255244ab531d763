//! Stores turns and their changes in the database.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use rusqlite::{OptionalExtension, Row, Transaction, params};
use serde_json::json;

use super::store::Store;
use crate::changes::{Change, Entry};
use claw_home::{HomeError, json_column};
use claw_util::now;
const COLUMNS: &str =
    "path, old_kind, old_mode, old_bytes, old_attributes, new_kind, new_mode, new_bytes, new_attributes";
const WITH_CHANGES: &str = "SELECT id, label, time, undone FROM turns
    WHERE folder = ? AND EXISTS (SELECT * FROM changes WHERE turn = turns.id)";

#[derive(Debug, Clone, PartialEq)]
pub struct TurnSummary {
    pub id: i64,
    pub label: String,
    /// Time at which the turn was opened, in milliseconds since the Unix epoch.
    pub time: Option<i64>,
    /// Position in the order of undos, higher for a turn that was undone later. `None` if the turn is not undone.
    pub undone: Option<i64>,
}

pub struct RecordedTurn {
    pub summary: TurnSummary,
    /// The turn's changes, in the order in which they were made.
    pub(super) changes: Vec<Change>,
    /// The paths whose rows cannot be read.
    pub(super) damaged: Vec<String>,
}

/// Returns the workspace's turns that changed something, latest first.
pub fn list(store: &Store) -> Result<Vec<TurnSummary>, HomeError> {
    let summary =
        |row: &Row| Ok(TurnSummary { id: row.get(0)?, label: row.get(1)?, time: row.get(2)?, undone: row.get(3)? });
    let query = format!("{WITH_CHANGES} ORDER BY id DESC");
    store.database.read(|database| database.prepare(&query)?.query_map([store.folder()], summary)?.collect())
}

pub fn open(store: &Store, id: Option<i64>, label: &str) -> Result<i64, HomeError> {
    store.database.write(|database| {
        let standing = "SELECT id FROM turns WHERE id = ? AND folder = ? AND undone IS NULL";
        match database.query_row(standing, params![id, store.folder()], |row| row.get(0)).optional()? {
            Some(id) => Ok(id),
            None => database.prepare("INSERT INTO turns (folder, label, time) VALUES (?, ?, ?)")?.insert(params![
                store.folder(),
                label,
                now()
            ]),
        }
    })
}

/// Returns a turn's changes whose row id is greater than `row`.
pub fn changes_after(store: &Store, turn: i64, row: i64) -> Result<Vec<Change>, HomeError> {
    Ok(rows_after(store, turn, row)?.into_iter().flatten().collect())
}

/// Reads a turn's rows whose id is greater than `row`. A damaged row yields an `Err` with its path.
fn rows_after(store: &Store, turn: i64, row: i64) -> Result<Vec<Result<Change, String>>, HomeError> {
    let query = format!("SELECT {COLUMNS} FROM changes WHERE turn = ? AND id > ? ORDER BY id");
    let read = |row: &Row| Ok(change(row).map_err(|_| row.get(0).unwrap_or_default()));
    store.database.read(|database| database.prepare(&query)?.query_map([turn, row], read)?.collect())
}

/// Drops the changes that are already recorded for a workspace above or below this one.
pub fn without_those_of_nested_folders(store: &Store, mut changes: Vec<Change>) -> Result<Vec<Change>, HomeError> {
    let latest = "SELECT folder || '/' || path, max(changes.id) FROM turns CROSS JOIN changes ON turn = turns.id
        WHERE undone IS NULL AND (instr(folder, ?1 || '/') = 1 OR instr(?1, folder || '/') = 1) GROUP BY 1";
    let folder = store.folder();
    store.database.read(|database| {
        let rows: HashMap<String, i64> =
            database.prepare(latest)?.query_map([&folder], |row| row.try_into())?.collect::<Result<_, _>>()?;
        let mut query = database.prepare(&format!("SELECT {COLUMNS} FROM changes WHERE id = ?"))?;
        changes.retain(|own| {
            let other = rows.get(&format!("{folder}/{}", own.path)).and_then(|id| query.query_row([id], change).ok());
            other.is_none_or(|other| !other.new.is_like(&own.new))
        });
        Ok(changes)
    })
}

pub fn last_row(store: &Store, turn: i64) -> Result<i64, HomeError> {
    let query = "SELECT coalesce(max(id), 0) FROM changes WHERE turn = ?";
    store.database.read(|database| database.query_row(query, [turn], |row| row.get(0)))
}

pub fn set_undone(store: &Store, turn: i64, is_undone: bool) -> Result<(), HomeError> {
    let update =
        "UPDATE turns SET undone = iif(?, (SELECT coalesce(max(undone), 0) + 1 FROM turns), NULL) WHERE id = ?";
    store.database.write(|database| database.execute(update, params![is_undone, turn]).map(drop))
}

/// Inserts a turn's changes, and returns the ids of the new rows.
pub fn record(database: &Transaction, turn: i64, changes: &[Change]) -> rusqlite::Result<RangeInclusive<i64>> {
    let mut insert = database.prepare(
        "INSERT INTO changes (turn, path, old_kind, old_mode, old_bytes, old_attributes, new_kind, new_mode, new_bytes, new_attributes)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    )?;
    let (mut bytes, mut large_bytes) = (0, 0);
    for Change { path, old, new } in changes {
        let [old_kind, new_kind] = [old, new].map(|entry| json!(entry.kind));
        let [old_attributes, new_attributes] = [old, new].map(|entry| json!(entry.attributes).to_string());
        insert.execute(params![
            turn,
            path,
            old_kind.as_str(),
            old.mode,
            old.bytes,
            old_attributes,
            new_kind.as_str(),
            new.mode,
            new.bytes,
            new_attributes
        ])?;
        for entry in [old, new] {
            *if entry.large_object().is_some() { &mut large_bytes } else { &mut bytes } += entry.size().cast_signed();
        }
    }
    let last = database.last_insert_rowid();
    let update = "UPDATE turns SET bytes = bytes + ?, large_bytes = large_bytes + ? WHERE id = ?";
    database.execute(update, [bytes, large_bytes, turn])?;
    Ok(last + 1 - changes.len() as i64..=last)
}

/// Deletes the rows of changes that were recorded but could not be applied.
pub fn withdraw(database: &Transaction, rows: RangeInclusive<i64>) -> rusqlite::Result<usize> {
    database.execute("DELETE FROM changes WHERE id BETWEEN ? AND ?", [rows.start(), rows.end()])
}

fn change(row: &Row) -> rusqlite::Result<Change> {
    Ok(Change { path: row.get(0)?, old: entry(row, 1)?, new: entry(row, 5)? })
}

fn entry(row: &Row, column: usize) -> rusqlite::Result<Entry> {
    let kind = serde_json::from_value(json!(row.get::<_, String>(column)?));
    Ok(Entry {
        kind: kind.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?,
        mode: row.get(column + 1)?,
        bytes: row.get(column + 2)?,
        attributes: json_column(row, column + 3)?,
    })
}

pub fn load(store: &Store, summary: TurnSummary) -> Result<RecordedTurn, HomeError> {
    let rows = rows_after(store, summary.id, 0)?;
    let damaged: Vec<_> = rows.iter().filter_map(|row| row.as_ref().err().cloned()).collect();
    let changes = rows.into_iter().flatten().filter(|change| !damaged.contains(&change.path)).collect();
    Ok(RecordedTurn { changes, damaged, summary })
}
