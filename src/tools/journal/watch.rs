//! Records what a program changes, by taking a snapshot before it starts and another after it ends.

use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::error::JournalError;
use super::large_files::HeldFile;
use super::lock::Lock;
use super::marker::{Program, Start};
use super::snapshot::Author;
use super::store::Store;
use super::turn::Turn;
use super::writer::Writer;
use super::{git, large_files, retention, turns};
use crate::changes::Change;
use claw_util::{FileLock, os};

/// Interval at which the marker's modification time is updated, so that it shows when a crash happened.
const HEARTBEAT: Duration = Duration::from_millis(50);

struct Watch {
    turn: Turn,
    id: i64,
    start: Start,
    /// The marker's path, open file and lock. It is `None` once the watch has ended.
    marker: Option<(PathBuf, File, Option<FileLock>)>,
    held: Vec<HeldFile>,
    _command_lock: Option<Lock>,
}

/// Awaits `work`, which runs a program, and records what changes in the meantime.
///
/// Returns the outcome of `work`, and a notice for each of the program's changes that was reverted or cannot be
/// undone.
pub async fn watch_program<T>(
    turn: &Turn,
    program: Program,
    work: impl Future<Output = T>,
) -> Result<(T, Vec<String>), JournalError> {
    let turn = turn.clone();
    let store = Store::of(turn.workspace())?;
    let lock = match program {
        Program::Command { .. } => Some(Lock::wait_for_command(&store.home, turn.workspace().root()).await?),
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

impl Watch {
    fn start(turn: Turn, program: Program, command_lock: Option<Lock>) -> Result<Self, JournalError> {
        let writer = Writer::of(turn.workspace())?;
        writer.snapshot().update(None)?;
        let id = turn.open()?;
        let last_row = turns::last_row(&writer.store, id)?;
        let files = writer.snapshot().large_files()?;
        let folder = writer.store.marker_folder();
        os::create_private_folder(&folder)?;
        let path = folder.join(format!("{id}.{:08x}", fastrand::u32(..)));
        let file = os::create_private_file(&path)?;
        let lock = os::hold(&file)?;
        let start = Start { program, time: SystemTime::now(), last_row };
        serde_json::to_writer(&file, &start).map_err(std::io::Error::other)?;
        let held = large_files::hold(files, &writer.disk(), &writer.objects);
        Ok(Self { turn, id, start, marker: Some((path, file, lock)), held, _command_lock: command_lock })
    }

    async fn beat(&self) -> std::convert::Infallible {
        loop {
            self.mark_time();
            tokio::time::sleep(HEARTBEAT).await;
        }
    }

    fn mark_time(&self) {
        self.marker.iter().for_each(|(_, file, _)| drop(file.set_modified(SystemTime::now())));
    }

    /// Takes the second snapshot, repairs git's files, and returns notices. If the snapshot fails, the marker stays
    /// behind, as after a crash.
    fn end(&mut self) -> Result<Vec<String>, JournalError> {
        self.mark_time();
        let Some((path, _file, _lock)) = self.marker.take() else { return Ok(Vec::new()) };
        let writer = Writer::lock(self.turn.workspace())?;
        writer.snapshot().update(Some(Author { turn: self.id, since: self.start.time, until: None }))?;
        let changes = Change::net(&turns::changes_after(&writer.store, self.id, self.start.last_row)?);
        let mut notices =
            large_files::release(std::mem::take(&mut self.held), &changes, &writer.disk(), &writer.objects);
        std::fs::remove_file(path)?;

        let (repairs, git_notices) = writer.repair_git(&self.turn, &self.start.program, &changes)?;
        notices.extend(git_notices);
        let lasting = Change::net(changes.iter().chain(&repairs));
        let told = lasting.iter().filter(|it| git::repository_of(&it.path).is_none() && !it.old.is_like(&it.new));
        self.turn.add_program_changes(told.map(Change::summary));
        drop(retention::tidy(&writer.store));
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

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, JournalError> + Send + 'static,
) -> Result<T, JournalError> {
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::other)?
}
