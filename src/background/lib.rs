//! Background work: a durable job queue, the scheduler and tools that add to it, and the worker that runs the jobs.
//!
//! The database is the only source of truth. Any process may change it, and the one server that runs jobs sees the
//! change within a second.

#[macro_use]
extern crate claw_util;

mod error;
mod host;
mod inbox;
mod job;
mod job_frontend;
mod kept_terminals;
mod outbox;
mod queue_tx;
mod repair_commands;
mod replies;
mod rows;
mod schedule;
mod scheduler;
#[cfg(test)]
mod tests;
mod time_fields;
mod time_reading;
mod timing;
mod tool_cache;
pub mod tools;
mod worker;

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use claw_assistant::AgentPermissions;
use claw_home::{Config, Database, Home, HomeError, expanded};
use claw_util::FileLock;
pub use claw_util::now;
pub use error::QueueError;
use error::Result;
pub use host::Host;
pub use job::{Answer, Job, JobSpec, Kind, Question, State};
pub use outbox::{DeliveryState, Outbox, OutgoingMessage, channel_fault, check_chat, split_topic};
pub use queue_tx::QueueTx;
pub use repair_commands::{Decision, RepairCommand};
pub use replies::{answer_question, queue_message, route_message};
pub use schedule::{Schedule, Schedules};
pub use scheduler::{ROUTINES, Scheduler, active_hours};
pub use time_reading::TimeReading;
pub use timing::{Timing, local_time, zone_named};
pub use worker::Worker;

const LOCK: &str = "queue.lock";
/// Polling interval, which bounds how soon a change by another process is seen.
const POLL: Duration = Duration::from_millis(500);

/// A handle to a home's job queue, schedules and outbox.
#[derive(Clone)]
pub struct Queue {
    pub home: Home,
    pub database: Database,
    changed: Arc<watch::Sender<()>>,
}

impl Queue {
    pub fn of(home: &Home) -> Result<Self, HomeError> {
        Ok(Self::over(home, home.database()?))
    }

    pub fn over(home: &Home, database: Database) -> Self {
        Self { home: home.clone(), database, changed: Arc::default() }
    }

    pub fn read<T>(&self, work: impl FnOnce(&QueueTx) -> Result<T>) -> Result<T> {
        self.database.read(|transaction| Ok(work(&QueueTx::new(transaction, now()))))?
    }

    /// Runs `work` in a write transaction. If it fails, none of its changes are stored.
    pub fn change<T>(&self, work: impl FnOnce(&QueueTx) -> Result<T>) -> Result<T> {
        self.change_at(now(), work)
    }

    fn change_at<T>(&self, now: i64, work: impl FnOnce(&QueueTx) -> Result<T>) -> Result<T> {
        self.database.write(|transaction| {
            let before = transaction.total_changes();
            transaction.execute_batch("SAVEPOINT work")?;
            let outcome = work(&QueueTx::new(transaction, now));
            match outcome {
                Err(QueueError::Database(cause)) => return Err(cause),
                Err(_) => transaction.execute_batch("ROLLBACK TO work")?,
                // A woken task has to wait for the database connection, so it sees the change after the commit.
                Ok(_) if transaction.total_changes() > before => self.changed.send_replace(()),
                Ok(_) => {}
            }
            Ok(outcome)
        })?
    }

    /// Takes the lock that a process has to hold to run jobs. It lasts until it is dropped or the process ends.
    /// Returns `None` if another process holds it.
    pub fn claim(&self) -> std::io::Result<Option<FileLock>> {
        FileLock::try_exclusive(File::create(self.home.join(LOCK))?)
    }

    /// True if a server holds the lock and so is running jobs.
    pub fn is_served(&self) -> bool {
        claw_util::os::is_held(&self.home.join(LOCK)).unwrap_or(false)
    }

    /// Returns a future that completes once the queue may have changed since this call.
    pub fn news(&self) -> impl Future<Output = ()> + use<> {
        let mut receiver = self.changed.subscribe();
        async move { drop(tokio::time::timeout(POLL, receiver.changed()).await) }
    }
}

/// Returns the default folder for an agent that has no workspace of its own. The current directory is not used if it is
/// or contains the user's home, where a service starts and commands cannot be sandboxed, or if it overlaps claw's home.
pub fn usual_folder(home: &Home, config: &Config) -> PathBuf {
    let (own, claws) = (std::env::home_dir().unwrap_or_default(), home.join(""));
    let is_fit = |here: &PathBuf| !(own.starts_with(here) || claws.starts_with(here) || here.starts_with(&claws));
    let here = || std::env::current_dir().ok().filter(is_fit).unwrap_or_else(|| own.join("claw"));
    config.serve.workspace.as_deref().map_or_else(here, expanded)
}

/// Returns the folder for a new conversation of this agent. The default folder is created if it is needed.
pub fn folder_for(home: &Home, config: &Config, agents: &[String]) -> Result<String> {
    let (permissions, usual) = (AgentPermissions::of(config, agents)?, usual_folder(home, config));
    if permissions.agent().workspace.is_none() {
        // An error is ignored here, since opening the folder below reports it.
        drop(std::fs::create_dir_all(&usual));
    }
    Ok(permissions.folder(&usual)?)
}

/// Warns about an error in repeated work only once for as long as the same error persists.
#[derive(Default)]
pub struct WarnOnce(pub Option<String>);

impl WarnOnce {
    pub fn about<T>(&mut self, subject: &str, outcome: Result<T, impl std::fmt::Display>) -> Option<T> {
        let fault = outcome.as_ref().err().map(ToString::to_string);
        if let Some(fault) = fault.as_ref().filter(|_| fault != self.0) {
            claw_home::log::warn(&format!("{subject}: {}", fault.replace(char::is_control, " ")));
        }
        self.0 = fault;
        outcome.ok()
    }
}
