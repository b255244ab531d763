//! The state of the web app.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use super::events::Changes;
use super::idempotency::Replies;
use super::live;
use super::manage::ConnectionStates;
use super::pull::Pull;
use crate::ApiError;
use claw_agent::History;
use claw_background::Queue;
use claw_channels::Faults;
use claw_home::Home;
use claw_util::locked;

/// State that the web app keeps between requests.
pub struct AppState {
    pub home: Home,
    pub token: String,
    /// The model chosen on the page. It takes precedence over the one that the server was started with.
    pub(super) chosen: Mutex<Option<String>>,
    /// The job queue, which is opened on first use.
    pub(super) queue: Mutex<Option<Queue>>,
    /// True if this server is the one that processes the queue for its home directory.
    pub runs_queue: AtomicBool,
    pub progress: live::Progress,
    pub changes: Changes,
    pub(super) replies: Replies,
    pub faults: Faults,
    pub connections: ConnectionStates,
    pub(super) pull: Mutex<Option<Arc<Pull>>>,
}

impl AppState {
    pub fn new(home: &Home, token: String) -> Self {
        Self {
            home: home.clone(),
            token,
            chosen: Mutex::default(),
            queue: Mutex::default(),
            runs_queue: AtomicBool::default(),
            progress: live::Progress::default(),
            changes: Changes::default(),
            replies: Replies::default(),
            faults: Faults::default(),
            connections: ConnectionStates::default(),
            pull: Mutex::default(),
        }
    }

    pub fn queue(&self) -> Result<Queue, ApiError> {
        let mut kept = locked(&self.queue);
        let queue = kept.take().map_or_else(|| Queue::of(&self.home), Ok).map_err(ApiError::internal)?;
        Ok(kept.insert(queue).clone())
    }

    pub(super) fn history(&self) -> Result<History, ApiError> {
        Ok(History(self.queue()?.database))
    }
}
