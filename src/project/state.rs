//! What the home keeps for one folder: what has been trusted, how far each task has got, and the logs.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::path::PathBuf;

use anyhow::{Context, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::plan::Key;
use claw_home::{Format, Home, read_text, write_atomically};
use claw_tools::Workspace;

const PROGRESS: &str = "progress.json";
const CHECK: &str = "check.json";
const TESTS: &str = "tests.json";
const KEPT_LOGS: usize = 20;

#[derive(Clone)]
pub struct ProjectState(PathBuf);

/// What the plan's file does not say of a task. Without it, a task merely starts afresh.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// The tries that have failed, and why the last did.
    pub failures: usize,
    pub failure: Option<String>,
    /// Its work seems done, but the project's check needs later tasks too.
    pub awaits_check: bool,
    /// It came of a split, and is not split again.
    pub is_part: bool,
    /// Those that it has changed, and which of them were not there before.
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

    /// For as long as the file is open, no other run starts in this folder.
    pub fn occupy(&self) -> anyhow::Result<File> {
        let file = fs::create_dir_all(&self.0).and_then(|()| File::create(self.join("lock")));
        let file = file.with_context(|| format!("cannot write to {}; check CLAW_HOME", self.0.display()))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another `claw project` runs in this folder; end that first"),
            outcome => Ok(outcome.map(|()| file)?),
        }
    }

    /// A new one, in place of the oldest.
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

    /// The one that is `given`, or else the one that was last given for this goal.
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

    /// The tests' hashes from before a try that nobody has seen end well.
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
