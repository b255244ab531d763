//! Recording what a program changes: a snapshot before it starts, and another when it has ended.
//!
//! While it runs, a locked file in the home names its turn. After a crash that file is still there, without its lock,
//! and the next writer takes the second snapshot.

use std::collections::HashSet;
use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::lock::Lock;
use super::snapshot::Author;
use super::{Journal, JournalError, Turn, Writer, git, store_of};
use crate::basics::locked;
use crate::os;
use crate::tools::changes::{Change, Entry};

/// The file's date is renewed this often, and so tells when a crash came.
const HEARTBEAT: Duration = Duration::from_millis(50);
/// How long a program may go on writing after the last heartbeat, or after it was killed.
const AFTERMATH: Duration = Duration::from_millis(150);
/// This many large files are held open where they cannot be linked, which leaves room under any limit of open files.
const MAX_OPEN_FILES: usize = 128;

#[derive(Debug, Clone)]
pub enum Program {
    /// A command of the model's, to which the kernel keeps these paths read-only.
    Command { read_only: Vec<PathBuf> },
    /// One that the user has set up, and that may itself run claw: an MCP server or an executor.
    Trusted,
}

struct Watch {
    turn: Turn,
    program: Program,
    id: i64,
    /// The turn's last row before the program started.
    last_row: i64,
    /// There is none once the watch has ended.
    marker: Option<(PathBuf, File)>,
    held: Vec<HeldFile>,
    _command_lock: Option<Lock>,
}

/// A large file that is kept against deletion while the program runs: by a link in the store, or else by being open.
struct HeldFile {
    entry: Entry,
    open: Option<File>,
}

/// A program that is running, or was when a crash came.
struct Marker {
    path: PathBuf,
    turn: i64,
    is_live: bool,
}

impl Turn {
    /// Does `work`, which runs a program, and records what changes meanwhile.
    ///
    /// With the outcome come notices, each of something that the program did and that does not stand.
    pub async fn watch<T>(
        &self,
        program: Program,
        work: impl Future<Output = T>,
    ) -> Result<(T, Vec<String>), JournalError> {
        let (turn, journal) = (self.clone(), self.workspace.journal()?);
        let lock = match program {
            Program::Command { .. } => Some(Lock::wait_for_command(&journal.home, self.workspace.root()).await?),
            Program::Trusted => None,
        };
        let mut watch = blocking(move || Watch::start(turn, program, lock)).await?;
        let outcome = tokio::select! {
            outcome = work => outcome,
            never = watch.beat() => match never {},
        };
        let notices = blocking(move || watch.end()).await;
        Ok((outcome, notices.unwrap_or_else(|error| vec![format!("Its changes are not on record yet: {error}.")])))
    }
}

impl Watch {
    fn start(turn: Turn, program: Program, command_lock: Option<Lock>) -> Result<Self, JournalError> {
        let writer = turn.writer()?;
        writer.snapshot(None)?;
        let id = turn.open()?;
        let (last_row, large_files) = (writer.journal.last_row(id)?, writer.large_files()?);
        let folder = writer.journal.marker_folder();
        os::create_private_folder(&folder)?;
        let path = folder.join(format!("{id}.{:08x}", fastrand::u32(..)));
        let file = os::create_private_file(&path)?;
        os::hold(&file)?;
        let held = writer.hold(large_files);
        Ok(Self { turn, program, id, last_row, marker: Some((path, file)), held, _command_lock: command_lock })
    }

    async fn beat(&self) -> std::convert::Infallible {
        loop {
            self.mark_time();
            tokio::time::sleep(HEARTBEAT).await;
        }
    }

    fn mark_time(&self) {
        self.marker.iter().for_each(|(_, file)| drop(file.set_modified(SystemTime::now())));
    }

    /// If this fails, the marker stays behind, as after a crash.
    fn end(&mut self) -> Result<Vec<String>, JournalError> {
        self.mark_time();
        let Some((path, _held_marker)) = self.marker.take() else { return Ok(Vec::new()) };
        let journal = self.turn.workspace.journal()?;
        let writer = journal.writer_as(self.id)?;
        let changes = Change::net(&journal.changes_after(self.id, self.last_row)?);
        writer.release(std::mem::take(&mut self.held), &changes);
        std::fs::remove_file(path)?;

        let (repairs, notices) = git::repairs(&changes, &self.program, &journal.workspace, &writer.objects);
        if !repairs.is_empty() {
            writer.make(&self.turn, &repairs)?.map_err(|failure| failure.cause)?;
        }
        let lasting = Change::net(changes.iter().chain(&repairs));
        let told = lasting.iter().filter(|it| git::repository_of(&it.path).is_none() && !it.old.is_like(&it.new));
        locked(&self.turn.state).unreported.extend(told.map(Change::summary));
        drop(writer.tidy());
        Ok(notices)
    }
}

impl Drop for Watch {
    /// The work has been cancelled, and its program killed.
    fn drop(&mut self) {
        if self.marker.is_some() {
            std::thread::sleep(HEARTBEAT);
            drop(self.end());
        }
    }
}

impl Journal {
    pub(super) fn has_watches(&self) -> bool {
        !self.markers().is_empty()
    }

    pub(super) fn is_at_work(&self, turn: i64) -> bool {
        self.markers().iter().any(|marker| marker.turn == turn)
    }

    /// A writer for which all that has changed since the last snapshot is this turn's.
    fn writer_as(&self, turn: i64) -> Result<Writer, JournalError> {
        let writer = self.lock()?;
        writer.snapshot(Some(Author { turn, until: None }))?;
        Ok(writer)
    }

    fn markers(&self) -> Vec<Marker> {
        let marker = |path: PathBuf| {
            let turn = path.file_stem()?.to_str()?.parse().ok()?;
            Some(Marker { is_live: os::is_held(&path).ok()?, path, turn })
        };
        self.marker_folder().read_dir().into_iter().flatten().flatten().filter_map(|it| marker(it.path())).collect()
    }

    fn marker_folder(&self) -> PathBuf {
        marker_folder(&self.home, self.workspace.root())
    }
}

impl Writer {
    /// Records what running programs, and those that a crash has cut off, have changed so far.
    pub(super) fn catch_up(&self) -> Result<(), JournalError> {
        let (live, dead): (Vec<_>, Vec<_>) = self.journal.markers().into_iter().partition(|marker| marker.is_live);
        if let Some(turn) = live.iter().map(|marker| marker.turn).max() {
            self.snapshot(Some(Author { turn, until: None }))?;
        }
        for Marker { path, turn, .. } in &dead {
            let until = path.metadata()?.modified()? + AFTERMATH;
            self.snapshot(Some(Author { turn: *turn, until: Some(until) }))?;
            std::fs::remove_file(path)?;
        }
        if !dead.is_empty() {
            // Their links to large files are still in the store.
            self.sweep()?;
        }
        Ok(())
    }

    /// Keeps this writer's changes from being taken for those of a program that is running.
    pub(super) fn pass_over_own_changes(&self) -> Result<(), JournalError> {
        if self.journal.has_watches() { self.snapshot(None) } else { Ok(()) }
    }

    fn hold(&self, mut files: Vec<(String, Entry)>) -> Vec<HeldFile> {
        let (disk, mut held, mut open_files) = (self.disk(), Vec::new(), 0);
        files.sort_by_key(|(_, entry)| std::cmp::Reverse(entry.size()));
        for (path, entry) in files.into_iter().filter(|(_, entry)| !self.objects.has(entry)) {
            if disk.locate(&path).and_then(|(dir, path)| self.objects.link(&entry, dir, &path)).is_ok() {
                held.push(HeldFile { entry, open: None });
            } else if let Some(Ok(file)) = (open_files < MAX_OPEN_FILES).then(|| disk.open(&path)) {
                open_files += 1;
                held.push(HeldFile { entry, open: Some(file) });
            }
        }
        held
    }

    /// Keeps those of the files that have left the workspace, and lets go of the others.
    fn release(&self, held: Vec<HeldFile>, changes: &[Change]) {
        let names = |side: fn(&Change) -> &Entry| -> HashSet<_> {
            changes.iter().filter_map(|change| Some(&side(change).large_object()?.name)).collect()
        };
        let (before, after) = (names(|change| &change.old), names(|change| &change.new));
        for HeldFile { entry, open } in held {
            let Some(name) = entry.large_object().map(|object| &object.name) else { continue };
            let has_left = before.contains(name) && !after.contains(name);
            let is_unchanged =
                |file: &File| file.metadata().is_ok_and(|it| it.modified().ok() == entry.attributes.modified);
            if let Some(file) = open.filter(|file| has_left && is_unchanged(file)) {
                // If this fails, undo names the file.
                drop(self.objects.copy(&entry, &file));
            }
            if !has_left || !self.objects.has(&entry) {
                self.objects.remove(name);
            }
        }
    }
}

pub fn marker_folder(home: &crate::home::Home, workspace: &std::path::Path) -> PathBuf {
    store_of(home, workspace).join("running")
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, JournalError> + Send + 'static,
) -> Result<T, JournalError> {
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::other)?
}
