//! The stored snapshot of a workspace. Updating it reads only the files whose metadata has changed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::time::SystemTime;

use rayon::prelude::*;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::build_output::without_builds;
use super::error::JournalError;
use super::scan::{PARTS, Seen, scan};
use super::store::Store;
use super::{git, turns};
use crate::changes::{Change, Disk, Entry, Kind, Objects, hashed};
use claw_home::{HomeError, json_column};
use claw_util::now;

/// Limit on the total size of the copies of one workspace's files.
const MAX_BYTES: u64 = 2 << 30;
/// Files over this size may use only half of [`MAX_BYTES`], which leaves space for the small ones.
const SMALL_FILE_BYTES: u64 = 1 << 20;
const MAX_FILE_BYTES: u64 = 256 << 20;

/// The turn to which a snapshot's differences are attributed.
#[derive(Clone, Copy)]
pub struct Author {
    pub turn: i64,
    /// Time at which the turn's program started.
    pub since: SystemTime,
    /// Time at which the program was last known to be running, if a crash interrupted it. Later changes are attributed
    /// to someone else.
    pub until: Option<SystemTime>,
}

#[derive(Serialize, Deserialize)]
struct Known {
    version: u64,
    entry: Entry,
}

type Part = BTreeMap<String, Known>;

/// An update in progress: the snapshot parts that differ from the disk, and the changes found in them.
#[derive(Default)]
struct Update {
    parts: HashMap<usize, Part>,
    changes: Vec<Change>,
    garbage: u64,
}

/// A workspace's stored snapshot. Only the holder of the writer lock may use it.
pub struct Snapshot<'a> {
    pub store: &'a Store,
    pub objects: &'a Objects,
}

impl Snapshot<'_> {
    /// Brings the snapshot up to date. Without an `author`, the differences count as the user's and are not recorded.
    pub fn update(&self, author: Option<Author>) -> Result<(), JournalError> {
        let started = SystemTime::now();
        let seen = scan(&self.store.workspace)?;
        let mut digests = vec![0_u64; PARTS];
        seen.iter().for_each(|it| digests[it.part] = digests[it.part].wrapping_add(it.version));
        let (known_digests, copied_bytes) = self.part_digests()?;
        let stale = (0..PARTS).filter(|&number| digests[number] != known_digests[number]);
        let mut update = Update { parts: self.load_parts(stale)?, ..Update::default() };

        let seen: Vec<_> = seen.iter().filter(|it| update.parts.contains_key(&it.part)).collect();
        let in_build_folders = seen.iter().filter(|it| it.is_in_build_folder).map(|it| it.path.as_str()).collect();
        let disk = Disk::new(self.store.workspace.dir(), Some(self.objects));
        update.remove_missing(&seen, &disk);
        let is_new = |it: &&Seen| update.parts[&it.part].get(&it.path).is_none_or(|known| known.version != it.version);
        let planned = update.within_budget(seen.into_iter().filter(is_new).collect(), copied_bytes);
        let read = |&(seen, may_copy): &(&Seen, bool)| {
            let old = update.parts[&seen.part].get(&seen.path).map(|known| &known.entry);
            let version = if seen.is_racy(started) { seen.outdated_version() } else { seen.version };
            match self.read(seen, old, may_copy, &disk) {
                // Undo needs only the old content, so the change is recorded even if a full disk prevents a new copy.
                Err(_) if author.is_some() => {
                    Ok(self.read(seen, old, false, &disk)?.map(|entry| (seen.outdated_version(), entry)))
                }
                entry => Ok(entry?.map(|entry| (version, entry))),
            }
        };
        let entries = planned.par_iter().map(read).collect::<io::Result<Vec<_>>>()?;
        self.objects.flush(&entries.iter().flatten().filter_map(|(_, it)| it.copied_object()).collect::<Vec<_>>())?;
        for ((seen, _), read) in planned.into_iter().zip(entries) {
            let author = author.filter(|author| author.until.is_none_or(|until| seen.changed <= until));
            if let Some((version, entry)) = read {
                update.put(seen, Known { version, entry }, author);
            }
        }
        if author.is_some() {
            let changes = without_builds(std::mem::take(&mut update.changes), &in_build_folders);
            update.changes =
                turns::without_those_of_nested_folders(self.store, git::without_noise(changes, self.objects))?;
        }
        Ok(self.save(update, author)?)
    }

    /// Returns the files of which the snapshot has no copy.
    pub fn large_files(&self) -> Result<Vec<(String, Entry)>, HomeError> {
        let parts = self.parts_where("has_large_files")?.into_iter().flatten();
        Ok(parts.map(|(path, known)| (path, known.entry)).filter(|(_, it)| it.large_object().is_some()).collect())
    }

    /// Reads the entry for a scanned path, and stores its content if `may_copy` is set. Returns `None` if the path has
    /// disappeared since the scan or cannot be inspected.
    fn read(&self, seen: &Seen, old: Option<&Entry>, may_copy: bool, disk: &Disk) -> io::Result<Option<Entry>> {
        let Some(mut entry) = disk.describe(&seen.path).ok().filter(|it| it.kind != Kind::Absent) else {
            return Ok(None);
        };
        entry.attributes.is_build_output = seen.is_build_output;
        if let Some(Ok(file)) = (entry.kind == Kind::File && may_copy).then(|| disk.open(&seen.path)) {
            let same_size = old.and_then(Entry::copied_object).filter(|object| object.bytes == entry.size());
            let unchanged = same_size.filter(|&object| hashed(&file).is_ok_and(|found| found == *object));
            entry.attributes.object = Some(unchanged.cloned().map_or_else(|| self.objects.add(&file), Ok)?);
        }
        Ok(Some(entry))
    }

    /// Returns the stored digest of each part, and the total size of the copies in all parts.
    fn part_digests(&self) -> Result<(Vec<u64>, u64), HomeError> {
        self.store.database.read(|database| {
            let (mut digests, mut copied_bytes) = (vec![0; PARTS], 0);
            let mut query =
                database.prepare("SELECT number, digest, copied_bytes FROM snapshot_parts WHERE folder = ?")?;
            for row in query.query_map([self.store.folder()], |row| <(u16, i64, i64)>::try_from(row))? {
                let (number, digest, bytes) = row?;
                digests[usize::from(number) % PARTS] = digest.cast_unsigned();
                copied_bytes += bytes.cast_unsigned();
            }
            Ok((digests, copied_bytes))
        })
    }

    /// Loads the given parts. A damaged part counts as empty, so its files are read from the disk again.
    fn load_parts(&self, numbers: impl Iterator<Item = usize>) -> Result<HashMap<usize, Part>, HomeError> {
        self.store.database.read(|database| {
            let mut query = database.prepare("SELECT entries FROM snapshot_parts WHERE folder = ? AND number = ?")?;
            let mut load = |number: usize| {
                let mut rows = query.query(params![self.store.folder(), number as i64])?;
                Ok((number, rows.next()?.and_then(|row| json_column(row, 0).ok()).unwrap_or_default()))
            };
            numbers.map(&mut load).collect()
        })
    }

    fn parts_where(&self, condition: &str) -> Result<Vec<Part>, HomeError> {
        let query = format!("SELECT entries FROM snapshot_parts WHERE folder = ? AND {condition}");
        let part = |row: &rusqlite::Row| Ok(json_column(row, 0).unwrap_or_default());
        self.store.database.read(|it| it.prepare(&query)?.query_map([self.store.folder()], part)?.collect())
    }

    /// Stores the parts and the changes in one transaction, so that a crash can neither duplicate nor lose a change.
    fn save(&self, Update { parts, changes, garbage }: Update, author: Option<Author>) -> Result<(), HomeError> {
        let folder = self.store.folder();
        let row = |(&number, part): (&usize, &Part)| {
            let digest = part.values().fold(0_u64, |sum, known| sum.wrapping_add(known.version));
            let copied: u64 = part.values().map(|known| copied_bytes(&known.entry)).sum();
            let has_large_files = part.values().any(|known| known.entry.large_object().is_some());
            let entries = serde_json::to_string(part).unwrap_or_default();
            (number as i64, digest.cast_signed(), copied.cast_signed(), has_large_files, entries)
        };
        let rows: Vec<_> = parts.par_iter().map(row).collect();
        self.store.database.write(|database| {
            let mut replace = database.prepare("REPLACE INTO snapshot_parts VALUES (?, ?, ?, ?, ?, ?)")?;
            for (number, digest, copied, has_large_files, entries) in rows {
                replace.execute(params![folder, number, digest, copied, has_large_files, entries])?;
            }
            database.execute(
                "INSERT INTO object_stores VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET used = ?2, garbage = garbage + ?3",
                params![folder, now(), garbage.cast_signed()],
            )?;
            if let Some(Author { turn, .. }) = author.filter(|_| !changes.is_empty()) {
                // A turn without changes may have been pruned since a crash.
                let insert = "INSERT OR IGNORE INTO turns (id, folder, label, time) VALUES (?, ?, 'a command', ?)";
                database.execute(insert, params![turn, folder, now()])?;
                turns::record(database, turn, &changes)?;
            }
            Ok(())
        })
    }
}

impl Update {
    /// Removes the paths that no longer exist. A path that the scan skipped, for example in an unreadable folder, stays
    /// unless it is known to be gone.
    fn remove_missing(&mut self, seen: &[&Seen], disk: &Disk) {
        let present: HashSet<_> = seen.iter().map(|it| it.path.as_str()).collect();
        let is_gone = |path: &str| {
            !present.contains(path)
                && match disk.current(path, std::iter::empty()) {
                    Ok(entry) => entry.kind == Kind::Absent,
                    Err(cause) => cause.kind() == io::ErrorKind::Unsupported,
                }
        };
        for part in self.parts.values_mut() {
            for (path, known) in part.extract_if(.., |path, _| is_gone(path)) {
                self.garbage += copied_bytes(&known.entry);
                self.changes.push(Change { path, old: known.entry, new: Entry::default() });
            }
        }
    }

    /// Pairs each path with whether a copy of it fits the size limits. Small files get priority.
    fn within_budget<'a>(&self, mut new: Vec<&'a Seen>, copied: u64) -> Vec<(&'a Seen, bool)> {
        let replaced = new.iter().filter_map(|seen| self.parts[&seen.part].get(&seen.path));
        let mut used = copied.saturating_sub(self.garbage + replaced.map(|it| copied_bytes(&it.entry)).sum::<u64>());
        new.sort_by_key(|seen| seen.bytes);
        let plan = |seen: &'a Seen| {
            let budget = if seen.bytes <= SMALL_FILE_BYTES { MAX_BYTES } else { MAX_BYTES / 2 };
            let fits = seen.bytes <= MAX_FILE_BYTES && used + seen.bytes <= budget;
            used += if fits { seen.bytes } else { 0 };
            (seen, fits)
        };
        new.into_iter().map(plan).collect()
    }

    fn put(&mut self, seen: &Seen, known: Known, author: Option<Author>) {
        let mut new = known.entry.clone();
        let old = self.parts.entry(seen.part).or_default().insert(seen.path.clone(), known);
        let old = old.map(|known| known.entry).unwrap_or_default();
        if old.attributes.object != new.attributes.object {
            self.garbage += copied_bytes(&old);
        }
        if let Some(author) = author.filter(|_| !old.is_same(&new)) {
            new.attributes.predates_turn = seen.predates(author.since);
            new.attributes.recorded = seen.is_build_output.then(SystemTime::now);
            self.changes.push(Change { path: seen.path.clone(), old, new });
        }
    }
}

/// Returns the names of the objects that a stored part refers to.
pub fn object_names(entries: &str) -> impl Iterator<Item = String> + use<> {
    let part: Part = serde_json::from_str(entries).unwrap_or_default();
    part.into_values().filter_map(|known| known.entry.copied_object().map(|object| object.name.clone()))
}

fn copied_bytes(entry: &Entry) -> u64 {
    entry.copied_object().map_or(0, |object| object.bytes)
}
