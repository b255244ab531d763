//! Stores one workspace's project state in claw's home: the trusted files, each task's progress, and the logs.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::Context;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::plan::Key;
use claw_home::{Format, Home, read_text, write_atomically};
use claw_tools::Workspace;
use claw_util::FileLock;

const PROGRESS: &str = "progress.json";
const CHECK: &str = "check.json";
const TESTS: &str = "tests.json";
const KEPT_LOGS: usize = 20;

#[derive(Clone)]
pub struct ProjectState(PathBuf);

/// A task's progress beyond what the plan file records. If it is lost, the task simply starts afresh.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// Number of failed attempts. `failure` has the reason for the last one.
    pub failures: usize,
    pub failure: Option<String>,
    /// True if the task's work seems done, but the project's check cannot pass until later tasks are done too.
    pub awaits_check: bool,
    /// True if the task came from a split, in which case it is not split again.
    pub is_part: bool,
    /// The files that the task has changed. `created` lists those among them that it created, at most one per attempt.
    pub files: Vec<String>,
    pub created: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Versioned<T> {
    version: Format,
    entries: T,
}

impl ProjectState {
    pub fn of(home: &Home, workspace: &Workspace) -> Self {
        let name = workspace.root().file_name().unwrap_or_default().to_string_lossy();
        Self(
            home.join("projects")
                .join(format!("{name:.40}-{:.16}", blake3::hash(workspace.key().as_bytes()).to_hex().as_str())),
        )
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Locks the project. No other run can start in this workspace until the lock is dropped.
    pub fn occupy(&self) -> anyhow::Result<FileLock> {
        let file = fs::create_dir_all(&self.0).and_then(|()| File::create(self.join("lock")));
        let file = file.with_context(|| format!("cannot write to {}; check CLAW_HOME", self.0.display()))?;
        FileLock::try_exclusive(file)?.context("another `claw project` runs in this folder; end that first")
    }

    /// Creates a new log file, and deletes the oldest ones beyond `KEPT_LOGS`.
    pub fn open_log(&self) -> anyhow::Result<(PathBuf, File)> {
        let folder = self.join("logs");
        fs::create_dir_all(&folder)?;
        let mut old: Vec<_> = folder.read_dir()?.flatten().map(|entry| entry.path()).collect();
        old.sort();
        old.iter().rev().skip(KEPT_LOGS - 1).for_each(|path| drop(fs::remove_file(path)));
        let path = folder.join(jiff::ZonedDateTime::now().strftime("%F-%H%M%S%.3f.log").to_string());
        let file =
            claw_util::os::create_private_file(&path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok((path, file))
    }

    pub(super) fn read<T: DeserializeOwned + Default>(&self, name: &str) -> anyhow::Result<T> {
        let path = self.join(name);
        let stored =
            path.exists().then(|| anyhow::Ok(serde_json::from_str::<Versioned<T>>(&read_text(&path)?)?)).transpose();
        Ok(stored.with_context(|| format!("cannot use {}; delete it", path.display()))?.unwrap_or_default().entries)
    }

    pub(super) fn write(&self, name: &str, entries: impl Serialize) -> anyhow::Result<()> {
        Ok(write_atomically(&self.join(name), &serde_json::to_vec(&Versioned { version: Format, entries })?)?)
    }

    /// Returns the check command: `given`, which is also saved, or else the one that was last saved for this goal.
    pub fn check_for(&self, goal: &str, given: Option<String>) -> anyhow::Result<Option<String>> {
        let goal = goal.split_whitespace().collect::<Vec<_>>().join(" ");
        match given {
            Some(check) => self.write(CHECK, (goal, &check)).map(|()| Some(check)),
            None => Ok(self
                .read::<Option<(String, String)>>(CHECK)?
                .filter(|(its, _)| *its == goal)
                .map(|(_, check)| check)),
        }
    }

    /// Returns the test files' hashes from before the last attempt, or none if the tests were verified unchanged after
    /// it.
    pub(super) fn guarded_tests(&self) -> anyhow::Result<BTreeMap<String, String>> {
        self.read(TESTS)
    }

    pub(super) fn guard_tests(&self, hashes: BTreeMap<String, String>) -> anyhow::Result<()> {
        self.write(TESTS, hashes)
    }

    pub(super) fn records(&self) -> anyhow::Result<Records> {
        self.read(PROGRESS).map(Records)
    }

    pub(super) fn note(&self, key: &Key, change: impl FnOnce(&mut Record)) -> anyhow::Result<()> {
        let Records(mut records) = self.records()?;
        change(records.entry(name_of(key)).or_default());
        self.write(PROGRESS, records)
    }

    pub(super) fn forget_progress(&self) -> anyhow::Result<()> {
        self.write(PROGRESS, BTreeMap::<String, Record>::new())
    }
}

pub struct Records(BTreeMap<String, Record>);

impl Records {
    pub fn of(&self, key: &Key) -> Record {
        self.0.get(&name_of(key)).cloned().unwrap_or_default()
    }
}

fn name_of(Key { title, twins }: &Key) -> String {
    format!("{twins} {title}")
}
