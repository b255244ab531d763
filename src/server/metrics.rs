//! Server metrics for Prometheus, and the request log. Neither contains any text that a client wrote.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::locked;
use claw_chat::Usage;

#[derive(Default)]
pub struct Metrics {
    /// Number of requests, by route and status.
    pub(super) requests: Mutex<BTreeMap<(String, u16), u64>>,
    pub(super) replies: Mutex<Replies>,
}

#[derive(Default, Clone, Copy)]
pub(super) struct Replies {
    pub(super) open: usize,
    pub(super) abandoned: usize,
    pub(super) usage: Usage,
}

impl Metrics {
    pub fn open_reply(&self) {
        locked(&self.replies).open += 1;
    }

    /// Records the end of a reply. `usage` is `None` if the reply did not finish.
    pub fn close_reply(&self, usage: Option<Usage>) {
        let mut replies = locked(&self.replies);
        replies.open -= 1;
        match usage {
            Some(usage) => replies.usage = replies.usage + usage,
            None => replies.abandoned += 1,
        }
    }
}
