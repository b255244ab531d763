//! How the latest use or test of each provider, MCP server and webhook went, since the server started.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde::Serialize;

use claw_home::keys;
use claw_util::{locked, now};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Connection {
    Provider,
    McpServer,
    Webhook,
}

#[derive(Clone, Serialize)]
pub struct LatestUse {
    time: i64,
    error: Option<String>,
}

#[derive(Default)]
pub struct ConnectionStates(Mutex<BTreeMap<(Connection, String), LatestUse>>);

impl ConnectionStates {
    /// Keeps the outcome of a use. Returns true if it differs from the one before.
    pub fn note(&self, kind: Connection, name: &str, error: Option<&str>) -> bool {
        let latest = LatestUse { time: now(), error: error.map(keys::masked) };
        locked(&self.0)
            .insert((kind, name.to_lowercase()), latest.clone())
            .is_none_or(|before| before.error != latest.error)
    }

    pub fn of(&self, kind: Connection, name: &str) -> Option<LatestUse> {
        locked(&self.0).get(&(kind, name.to_lowercase())).cloned()
    }

    /// Drops what is known of a connection, which no longer holds once its settings have changed.
    pub fn forget(&self, kind: Connection, name: &str) {
        locked(&self.0).remove(&(kind, name.to_lowercase()));
    }
}
