//! Failed requests to a chat service, and the delay before each retry.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use claw_background::WarnOnce;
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

/// The current error of each service, if any.
#[derive(Default)]
pub struct Faults(Mutex<BTreeMap<(&'static str, &'static str), WarnOnce>>);

impl Faults {
    pub fn of(&self, service: &str) -> Option<String> {
        let all = locked(&self.0);
        all.iter().filter(|((its, _), _)| *its == service).find_map(|(_, warn_once)| warn_once.0.clone())
    }

    pub(super) fn note<T>(
        &self,
        service: &'static str,
        work: &'static str,
        outcome: Result<T, impl std::fmt::Display>,
    ) -> Option<T> {
        locked(&self.0).entry((service, work)).or_default().about(service, outcome)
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
