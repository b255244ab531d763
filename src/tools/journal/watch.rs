//! Records what a program changes, by taking a snapshot before it starts and another after it ends.
//!
//! While the program runs, a locked marker file in `CLAW_HOME` names its turn. After a crash the marker is still there
//! but unlocked, and the next writer takes the second snapshot.

use std::collections::HashSet;
use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::lock::Lock;
use super::snapshot::Author;
use super::{Journal, JournalError, Turn, Writer, git, store_of};
use crate::changes::{Change, Entry, shown};
use claw_util::{locked, os};

/// Interval at which the marker's modification time is updated, so that it shows when a crash happened.
const HEARTBEAT: Duration = Duration::from_millis(50);
/// How long a program may go on writing after the last heartbeat, or after it was killed.
const GRACE_TIME: Duration = Duration::from_millis(150);
/// Maximum number of large files that are held open because they cannot be linked. It is low enough for any limit on
/// open files.
const MAX_OPEN_FILES: usize = 128;

/// The kind of program whose changes are being recorded.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Program {
    /// A command from the model. The sandbox keeps the `read_only` paths from being written.
    Command { read_only: Vec<PathBuf> },
    /// A program that the user configured, and that may itself run claw: an MCP server or an external agent.
    Trusted,
}

struct Watch {
    turn: Turn,
    id: i64,
    start: Start,
    /// The marker's path and open file. It is `None` once the watch has ended.
    marker: Option<(PathBuf, File)>,
    held: Vec<HeldFile>,
    _command_lock: Option<Lock>,
}

/// The state at a program's start, which is stored in its marker file as JSON.
#[derive(Serialize, Deserialize)]
struct Start {
    program: Program,
    time: SystemTime,
    /// Id of the turn's last row in the `changes` table before the program started.
    last_row: i64,
}

/// A large file that is protected from deletion while the program runs, by a link in the object store or else by an
/// open handle.
struct HeldFile {
    path: String,
    entry: Entry,
    open: Option<File>,
}

/// The marker file of a program that is running, or that was running when claw crashed.
struct Marker {
    path: PathBuf,
    turn: i64,
    is_live: bool,
    /// The marker's content. It is `None` if claw crashed before writing it, in which case the program never started.
    start: Option<Start>,
}

impl Turn {
    /// Awaits `work`, which runs a program, and records what changes in the meantime.
    ///
    /// Returns the outcome of `work`, and a notice for each of the program's changes that was reverted or cannot be
    /// undone.
    pub async fn watch<T>(
        &self,
        program: Program,
        work: impl Future<Output = T>,
    ) -> Result<(T, Vec<String>), JournalError> {
        let (turn, journal) = (self.clone(), Journal::of(&self.workspace)?);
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
        let start = Start { program, time: SystemTime::now(), last_row };
        serde_json::to_writer(&file, &start).map_err(std::io::Error::other)?;
        let held = writer.hold(large_files);
        Ok(Self { turn, id, start, marker: Some((path, file)), held, _command_lock: command_lock })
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

    /// Takes the second snapshot, repairs git's files, and returns notices. If the snapshot fails, the marker stays
    /// behind, as after a crash.
    fn end(&mut self) -> Result<Vec<String>, JournalError> {
        self.mark_time();
        let Some((path, _held_marker)) = self.marker.take() else { return Ok(Vec::new()) };
        let journal = Journal::of(&self.turn.workspace)?;
        let writer = journal.lock()?;
        writer.snapshot(Some(Author { turn: self.id, since: self.start.time, until: None }))?;
        let changes = Change::net(&journal.changes_after(self.id, self.start.last_row)?);
        let mut notices = writer.release(std::mem::take(&mut self.held), &changes);
        std::fs::remove_file(path)?;

        let (repairs, git_notices) = writer.repair_git(&self.turn, &self.start.program, &changes)?;
        notices.extend(git_notices);
        let lasting = Change::net(changes.iter().chain(&repairs));
        let told = lasting.iter().filter(|it| git::repository_of(&it.path).is_none() && !it.old.is_like(&it.new));
        locked(&self.turn.state).unreported.extend(told.map(Change::summary));
        drop(writer.tidy());
        Ok(notices)
    }
}

impl Drop for Watch {
    /// Ends the watch if the work was cancelled, which has killed its program.
    fn drop(&mut self) {
        if self.marker.is_some() {
            std::thread::sleep(HEARTBEAT);
            drop(self.end());
        }
    }
}

impl Marker {
    fn author(&self, until: Option<SystemTime>) -> Author {
        let since = self.start.as_ref().map_or(SystemTime::UNIX_EPOCH, |start| start.time);
        Author { turn: self.turn, since, until }
    }
}

impl Journal {
    pub(super) fn has_watches(&self) -> bool {
        !self.markers().is_empty()
    }

    pub(super) fn is_running_program(&self, turn: i64) -> bool {
        self.markers().iter().any(|marker| marker.turn == turn)
    }

    /// Records and repairs the changes of any program that a crash interrupted.
    pub(super) fn recover(&self) -> Result<(), JournalError> {
        if self.markers().iter().any(|marker| !marker.is_live) {
            self.writer()?;
        }
        Ok(())
    }

    fn markers(&self) -> Vec<Marker> {
        let marker = |path: PathBuf| {
            let turn = path.file_stem()?.to_str()?.parse().ok()?;
            let start = std::fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
            Some(Marker { is_live: os::is_held(&path).ok()?, path, turn, start })
        };
        self.marker_folder().read_dir().into_iter().flatten().flatten().filter_map(|it| marker(it.path())).collect()
    }

    fn marker_folder(&self) -> PathBuf {
        marker_folder(&self.home, self.workspace.root())
    }
}

impl Writer {
    /// Records the changes made so far by programs that are running or that a crash interrupted.
    pub(super) fn catch_up(&self) -> Result<(), JournalError> {
        let (live, dead): (Vec<_>, Vec<_>) = self.journal.markers().into_iter().partition(|marker| marker.is_live);
        if let Some(latest) = live.iter().max_by_key(|marker| marker.turn) {
            self.snapshot(Some(latest.author(None)))?;
        }
        for marker in &dead {
            self.snapshot(Some(marker.author(Some(marker.path.metadata()?.modified()? + GRACE_TIME))))?;
            std::fs::remove_file(&marker.path)?;
            if let Some(start) = &marker.start {
                let changes = Change::net(&self.journal.changes_after(marker.turn, start.last_row)?);
                let turn = Turn::without_recovery(&self.journal.workspace, "a command", Some(marker.turn));
                self.repair_git(&turn, &start.program, &changes)?;
            }
        }
        if !dead.is_empty() {
            // The interrupted programs' links to large files are still in the object store.
            self.sweep()?;
        }
        Ok(())
    }

    /// Updates the snapshot so that this writer's changes are not attributed to a running program.
    pub(super) fn snapshot_own_changes(&self) -> Result<(), JournalError> {
        if self.journal.has_watches() { self.snapshot(None) } else { Ok(()) }
    }

    /// Reverts a program's forbidden changes to a repository. Returns the reverting changes, and notices for the model.
    fn repair_git(
        &self,
        turn: &Turn,
        program: &Program,
        changes: &[Change],
    ) -> Result<(Vec<Change>, Vec<String>), JournalError> {
        let (repairs, notices) = git::repairs(changes, program, &self.journal.workspace, &self.objects);
        if !repairs.is_empty() {
            self.make(turn, &repairs)?.map_err(|failure| failure.cause)?;
        }
        Ok((repairs, notices))
    }

    fn hold(&self, mut files: Vec<(String, Entry)>) -> Vec<HeldFile> {
        let (disk, mut held, mut open_files) = (self.disk(), Vec::new(), 0);
        files.sort_by_key(|(_, entry)| std::cmp::Reverse(entry.size()));
        for (path, entry) in files.into_iter().filter(|(_, entry)| !self.objects.has(entry)) {
            if disk.locate(&path).and_then(|(dir, path)| self.objects.link(&entry, dir, &path)).is_ok() {
                held.push(HeldFile { path, entry, open: None });
            } else if let Some(Ok(file)) = (open_files < MAX_OPEN_FILES).then(|| disk.open(&path)) {
                open_files += 1;
                held.push(HeldFile { path, entry, open: Some(file) });
            }
        }
        held
    }

    /// Keeps the held files that have left the workspace in the object store, and releases the others. Returns a notice
    /// for each file that could not be kept.
    fn release(&self, held: Vec<HeldFile>, changes: &[Change]) -> Vec<String> {
        let before: HashSet<_> = changes.iter().filter_map(|it| Some(&it.old.large_object()?.name)).collect();
        let after: HashSet<_> = changes.iter().filter_map(|change| change.new.attributes.inode).collect();
        let mut notices = Vec::new();
        for HeldFile { path, entry, open } in held {
            let Some(name) = entry.large_object().map(|object| &object.name) else { continue };
            let is_still_here = entry.attributes.inode.is_some_and(|inode| after.contains(&inode));
            let was_only_moved = || changes.iter().any(|it| it.new.large_object().is_some_and(|it| it.name == *name));
            // A reflink still has the old content of a file that was written to, but a hard link does not.
            if !before.contains(name) || is_still_here && (was_only_moved() || !self.objects.has(&entry)) {
                self.objects.remove(name);
            } else if let Some(file) = open.filter(|file| self.objects.copy(&entry, file).is_err()) {
                let outcome = match self.disk().put_back(&path, &entry, &file) {
                    Ok(()) => "has been put back",
                    Err(_) => "is lost. Tell the user",
                };
                notices.push(format!("There is no room to keep {} for undo, so it {outcome}.", shown(&path)));
            }
        }
        notices
    }
}

pub fn marker_folder(home: &claw_home::Home, workspace: &std::path::Path) -> PathBuf {
    store_of(home, workspace).join("running")
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, JournalError> + Send + 'static,
) -> Result<T, JournalError> {
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::other)?
}
