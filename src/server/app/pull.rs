//! A model download that the page has started, and its progress.

use std::sync::{Arc, Mutex};

use serde::Serialize;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::events::Changes;
use super::reply::refused;
use crate::ApiError;
use crate::state::App;
use claw_engine::store::{self, Progress, PullOptions, Store};
use claw_util::locked;

/// How many times the page hears of the progress of one step.
const UPDATES_PER_STEP: u64 = 200;

pub struct Pull {
    state: Mutex<PullState>,
    changes: Changes,
    stop: CancellationToken,
    /// Cancelled once the pull has closed its connection and given up its lock.
    ended: CancellationToken,
}

#[derive(Clone, Default, Serialize)]
pub struct PullState {
    name: String,
    step: String,
    done: u64,
    total: u64,
    error: Option<String>,
    is_over: bool,
}

/// Starts to pull a model, unless that one is being pulled already.
pub fn start(app: &App, name: String) -> Result<(), ApiError> {
    let mut latest = locked(&app.state.pull);
    match latest.as_ref().map(|pull| pull.state()).filter(|state| !state.is_over) {
        Some(running) if running.name == name => return Ok(()),
        Some(running) => {
            return Err(refused(format!("{} is being downloaded; wait for it, or cancel it", running.name)));
        }
        None => {}
    }
    let state = Mutex::new(PullState { name: name.clone(), step: "starting".into(), ..PullState::default() });
    let pull = Pull {
        state,
        changes: app.state.changes.clone(),
        stop: app.stopping.child_token(),
        ended: CancellationToken::new(),
    };
    let (pull, store) = (Arc::clone(latest.insert(Arc::new(pull))), Store::new(&app.state.home));
    tokio::task::spawn_blocking(move || {
        let (_ends, options) = (pull.ended.clone().drop_guard(), PullOptions::default());
        let outcome = Handle::current().block_on(pull.stop.run_until_cancelled(store::pull(
            &store,
            &name,
            &options,
            pull.as_ref(),
        )));
        pull.update(|state| {
            state.error = outcome.and_then(Result::err).map(|error| error.to_string());
            state.is_over = true;
        });
    });
    Ok(())
}

/// Stops the pull of this model, and returns once it has ended. What has been downloaded is kept for the next pull.
pub async fn cancel(app: &App, name: &str) {
    let Some(pull) = locked(&app.state.pull).take_if(|pull| pull.state().name == name) else { return };
    pull.stop.cancel();
    pull.ended.cancelled().await;
}

impl Pull {
    pub fn state(&self) -> PullState {
        locked(&self.state).clone()
    }

    fn update(&self, change: impl FnOnce(&mut PullState)) {
        change(&mut locked(&self.state));
        self.changes.announce();
    }
}

impl Progress for Pull {
    fn begin(&self, step: &str, done: u64, total: u64) {
        self.update(|state| (state.step, state.done, state.total) = (step.to_owned(), done, total));
    }

    fn advance(&self, done: u64) {
        let PullState { done: shown, total, .. } = *locked(&self.state);
        if done.abs_diff(shown) >= total / UPDATES_PER_STEP {
            self.update(|state| state.done = done);
        }
    }

    fn note(&self, text: &str) {
        self.update(|state| text.clone_into(&mut state.step));
    }
}
