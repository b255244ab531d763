//! The progress of a model download that the page has started.

use std::sync::Mutex;

use serde::Serialize;
use tokio_util::sync::CancellationToken;

use claw_engine::store::Progress;
use claw_util::locked;

/// A model download that was started from the page.
pub struct Pull {
    pub(super) state: Mutex<PullState>,
    pub(super) stop: CancellationToken,
}

#[derive(Clone, Default, Serialize)]
pub(super) struct PullState {
    pub(super) name: String,
    pub(super) step: String,
    pub(super) done: u64,
    pub(super) total: u64,
    pub(super) error: Option<String>,
    pub(super) is_over: bool,
}

impl Progress for Pull {
    fn begin(&self, step: &str, done: u64, total: u64) {
        let mut state = locked(&self.state);
        (state.step, state.done, state.total) = (step.to_owned(), done, total);
    }

    fn advance(&self, done: u64) {
        locked(&self.state).done = done;
    }

    fn note(&self, text: &str) {
        locked(&self.state).step = text.to_owned();
    }
}
