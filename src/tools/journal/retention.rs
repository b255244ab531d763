//! The journal's retention limits, and permanent deletion of turns.

use std::collections::HashSet;
use std::path::Path;

use rusqlite::{Transaction, params};
use serde_json::json;

use super::error::JournalError;
use super::lock::Lock;
use super::snapshot;
use super::store::{Store, marker_folder, objects_of};
use crate::changes::Attributes;
use claw_home::{Database, Home, json_column};
use claw_util::now;

/// Limits on the turns kept across all workspaces. Older turns are deleted, but the latest always stays.
const MAX_TURNS: i64 = 1000;
const MAX_TURN_BYTES: i64 = 2 << 30;
/// For this long, a deleted large file does not count towards the size limit, since keeping it takes no more disk space
/// than it used before.
const LARGE_FILE_MILLISECONDS: i64 = 7 * DAY_MILLISECONDS;
const DAY_MILLISECONDS: i64 = 24 * 3600 * 1000;
/// Past these limits, the snapshots of the least recently used workspaces are dropped. A snapshot is taken again when
/// it is needed.
const MAX_SNAPSHOTS: i64 = 20;
const MAX_SNAPSHOT_BYTES: i64 = 4 << 30;
/// An object store is garbage-collected once it holds about this many unreferenced bytes.
const MAX_GARBAGE_BYTES: i64 = 64 << 20;

/// Selects the turns that [`purge`] deletes.
#[derive(Default)]
pub struct Purge {
    pub turns: Vec<i64>,
    /// Pairs of folder and goal text. They select old turns whose ids were not stored with their goal.
    pub labels: Vec<(String, String)>,
    /// True to delete every turn and every snapshot.
    pub is_everything: bool,
}

/// Deletes turns, and also the snapshots of their workspaces, which hold copies of the same files.
pub fn purge(home: &Home, database: &Database, purge: &Purge) -> Result<(), JournalError> {
    let folders = database.write(|database| {
        let delete = "DELETE FROM turns WHERE ?1 OR id IN (SELECT value FROM json_each(?2))
            OR time IS NULL AND (folder, label) IN (SELECT value ->> 0, substr(value ->> 1, 1, 200) FROM json_each(?3))
            RETURNING folder";
        let values = params![purge.is_everything, json!(purge.turns).to_string(), json!(purge.labels).to_string()];
        let mut folders: HashSet<String> =
            database.prepare(delete)?.query_map(values, |row| row.get(0))?.collect::<Result<_, _>>()?;
        folders.extend(texts(database, "SELECT folder FROM object_stores WHERE ?", [purge.is_everything])?);
        Ok(folders)
    })?;
    for folder in folders {
        let _lock = Lock::wait(home, Path::new(&folder))?;
        sweep(home, database, &folder, true)?;
    }
    Ok(())
}

/// Deletes the turns, snapshots and objects that exceed the limits. The objects of a workspace that another writer
/// has locked are left for later.
pub fn tidy(store: &Store) -> Result<(), JournalError> {
    let (home, database, own) = (&store.home, &store.database, store.folder());
    let (untidy, unused) = database.write(|database| {
        prune_turns(database)?;
        let untidy = texts(database, "SELECT folder FROM object_stores WHERE garbage > ?", [MAX_GARBAGE_BYTES])?;
        let unused = "SELECT folder FROM (
            SELECT folder, count(*) OVER latest AS count, sum(bytes) OVER latest AS total
            FROM object_stores JOIN (SELECT folder, sum(copied_bytes) AS bytes FROM snapshot_parts GROUP BY folder) USING (folder)
            WINDOW latest AS (ORDER BY used DESC)
        ) WHERE count > ? OR total > ?";
        Ok((untidy, texts(database, unused, [MAX_SNAPSHOTS, MAX_SNAPSHOT_BYTES])?))
    })?;
    for folder in untidy.iter().chain(&unused) {
        if *folder == own {
            sweep_own(store)?;
        } else if let Some(_lock) = Lock::try_take(home, Path::new(folder))? {
            sweep(home, database, folder, unused.contains(folder))?;
        }
    }
    Ok(())
}

/// Deletes the unreferenced objects of the workspace whose lock the caller holds.
pub fn sweep_own(store: &Store) -> Result<(), JournalError> {
    sweep(&store.home, &store.database, &store.folder(), false)
}

fn prune_turns(database: &Transaction) -> rusqlite::Result<()> {
    let has_changes = "EXISTS (SELECT * FROM changes WHERE turn = turns.id)";
    database.execute(&format!("DELETE FROM turns WHERE time < ? AND NOT {has_changes}"), [now() - DAY_MILLISECONDS])?;
    let delete = format!(
        "DELETE FROM turns WHERE id IN (SELECT id FROM (
            SELECT id, count(*) OVER latest AS count, sum(bytes + iif(time > ?, 0, large_bytes)) OVER latest AS total
            FROM turns WHERE {has_changes} WINDOW latest AS (ORDER BY id DESC)
        ) WHERE count > 1 AND (count > ? OR total > ?)) RETURNING folder, bytes + large_bytes"
    );
    let limits = [now() - LARGE_FILE_MILLISECONDS, MAX_TURNS, MAX_TURN_BYTES];
    let pruned: Vec<(String, i64)> =
        database.prepare(&delete)?.query_map(limits, |row| row.try_into())?.collect::<Result<_, _>>()?;
    let update = "UPDATE object_stores SET garbage = garbage + ? WHERE folder = ?";
    pruned.iter().try_for_each(|(folder, bytes)| database.execute(update, params![bytes, folder]).map(drop))
}

/// Deletes a workspace's unreferenced objects. The caller must hold that workspace's lock.
fn sweep(home: &Home, database: &Database, folder: &str, drops_snapshot: bool) -> Result<(), JournalError> {
    // A program that is running, or that a crash interrupted, still needs the snapshot from before it started.
    if marker_folder(home, Path::new(folder)).read_dir().is_ok_and(|mut markers| markers.next().is_some()) {
        let update = "UPDATE object_stores SET garbage = ? WHERE folder = ?";
        return Ok(database.write(|it| it.execute(update, params![MAX_GARBAGE_BYTES + 1, folder]).map(drop))?);
    }
    database.write(|database| {
        database.execute("DELETE FROM snapshot_parts WHERE folder = ? AND ?", params![folder, drops_snapshot])?;
        database.execute("UPDATE object_stores SET garbage = 0 WHERE folder = ?", [folder])
    })?;
    let names = database.read(|database| {
        let parts = texts(database, "SELECT entries FROM snapshot_parts WHERE folder = ?", [folder])?;
        let mut names: HashSet<_> = parts.iter().flat_map(|entries| snapshot::object_names(entries)).collect();
        let mut query = database.prepare(
            "SELECT old_attributes, new_attributes FROM changes JOIN turns ON turn = turns.id WHERE folder = ?",
        )?;
        let mut rows = query.query([folder])?;
        while let Some(row) = rows.next()? {
            let objects = [0, 1].into_iter().filter_map(|column| json_column::<Attributes>(row, column).ok()?.object);
            names.extend(objects.map(|object| object.name));
        }
        Ok(names)
    })?;
    Ok(objects_of(home, Path::new(folder))?.retain(&names)?)
}

fn texts(database: &Transaction, query: &str, parameters: impl rusqlite::Params) -> rusqlite::Result<Vec<String>> {
    database.prepare(query)?.query_map(parameters, |row| row.get(0))?.collect()
}
