//! Failed requests to a chat service, and the delay before each retry.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::Duration;

use claw_background::{QueueError, WarnOnce};
use claw_util::locked;

pub(super) const FIRST_PAUSE: Duration = Duration::from_secs(1);

/// Maximum backoff delay. Discord revokes the token of a bot that connects a thousand times in a day.
pub(super) const MAX_BACKOFF: Duration = Duration::from_secs(300);

/// A failed request to a chat service, classified by whether it can be retried.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// A temporary failure. The duration is the retry delay, if one is known.
    #[error("{0}")]
    Later(String, Option<Duration>),
    /// The request was sent but no response came, so it may or may not have taken effect.
    #[error("{0}")]
    Doubtful(String),
    #[error("{0}")]
    Refused(String),
}

impl Fault {
    /// Returns the fault for a failure of the database, which may pass.
    pub(super) fn later(error: QueueError) -> Self {
        Self::Later(error.to_string(), None)
    }
}

/// The current error of each service, if any, and which services are connected.
#[derive(Default)]
pub struct Faults {
    /// By service, and by the work that failed.
    current: Mutex<BTreeMap<(&'static str, &'static str), WarnOnce>>,
    connected: Mutex<BTreeSet<&'static str>>,
}

impl Faults {
    pub fn of(&self, service: &str) -> Option<String> {
        let all = locked(&self.current);
        all.iter().filter(|((its, _), _)| *its == service).find_map(|(_, warn_once)| warn_once.0.clone())
    }

    /// True if the service has accepted the credentials, and the connection has not failed since.
    pub fn is_connected(&self, service: &str) -> bool {
        locked(&self.connected).contains(service)
    }

    pub(super) fn set_connected(&self, service: &'static str, is_connected: bool) {
        let mut connected = locked(&self.connected);
        if is_connected {
            connected.insert(service)
        } else {
            connected.remove(service)
        };
    }

    pub(super) fn note<T>(
        &self,
        service: &'static str,
        work: &'static str,
        outcome: Result<T, impl std::fmt::Display>,
    ) -> Option<T> {
        locked(&self.current).entry((service, work)).or_default().about(service, outcome)
    }
}

/// Exponential backoff. It holds the number of consecutive failures.
#[derive(Default)]
pub(super) struct Backoff(u32);

impl Backoff {
    pub(super) fn after(&mut self, fault: &Fault) -> Duration {
        self.0 += 1;
        match fault {
            Fault::Later(_, Some(asked)) => *asked,
            _ => FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(self.0 - 1)).min(MAX_BACKOFF),
        }
    }
}
