//! Limits how often each webhook may be called.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use claw_home::WebhookConfig;
use claw_util::locked;

const PER_MINUTE: usize = 30;

/// The times of each webhook's calls in the last minute, for rate limiting.
#[derive(Default)]
pub struct Rates(Mutex<HashMap<String, VecDeque<Instant>>>);

impl Rates {
    pub(super) fn admits(&self, hook: &WebhookConfig) -> bool {
        let mut all = locked(&self.0);
        let times = all.entry(hook.id.clone()).or_default();
        times.retain(|time| time.elapsed() < Duration::from_secs(60));
        let has_capacity = times.len() < hook.per_minute.map_or(PER_MINUTE, |limit| limit.get() as usize);
        times.extend(has_capacity.then(Instant::now));
        has_capacity
    }
}
