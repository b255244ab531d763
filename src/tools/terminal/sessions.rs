//! The terminal sessions of one conversation.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::session::Session;
use crate::ToolError;
use crate::sandbox::Network;
use claw_util::locked;

pub const MAX_SESSIONS: usize = 4;

/// A conversation's terminal sessions, which end when this value is dropped.
#[derive(Default)]
pub struct Sessions {
    open: BTreeMap<u64, Arc<Session>>,
    last_number: u64,
}

/// The sessions of the conversation that a workspace is serving.
#[derive(Default)]
pub struct Terminals(Mutex<Sessions>);

impl Sessions {
    pub fn is_any_running(&self) -> bool {
        self.open.values().any(|session| session.status().is_none())
    }
}

impl Terminals {
    /// Hands the workspace to the conversation that has these sessions, and returns those of the previous one.
    pub fn replace(&self, sessions: Sessions) -> Sessions {
        std::mem::replace(&mut locked(&self.0), sessions)
    }

    pub(crate) fn is_any_running(&self) -> bool {
        locked(&self.0).is_any_running()
    }

    /// Returns the private network of the sessions, which the conversation's other commands join.
    pub(crate) fn network(&self) -> Option<Arc<Network>> {
        locked(&self.0).open.values().find_map(|session| session.network.clone())
    }

    /// Fails if no further session may start. Sessions whose program has ended give up their place.
    pub(super) fn make_room(&self) -> Result<(), ToolError> {
        let open = &mut locked(&self.0).open;
        if open.len() >= MAX_SESSIONS {
            open.retain(|_, session| session.status().is_none());
        }
        let is_full = || ToolError::Other(format!("{MAX_SESSIONS} sessions are running. End one with terminal_stop."));
        (open.len() < MAX_SESSIONS).then_some(()).ok_or_else(is_full)
    }

    pub(super) fn add(&self, session: Arc<Session>) -> u64 {
        let mut sessions = locked(&self.0);
        let number = sessions.last_number + 1;
        sessions.last_number = number;
        sessions.open.insert(number, session);
        number
    }

    /// Returns the session with this number, or else the latest.
    pub(super) fn get(&self, number: Option<u64>) -> Result<(u64, Arc<Session>), ToolError> {
        let open = &locked(&self.0).open;
        let Some(&latest) = open.keys().next_back() else {
            return Err(ToolError::Other("No session is open. terminal_start opens one.".to_owned()));
        };
        let number = number.unwrap_or(latest);
        let unknown = || ToolError::Other(format!("There is no session {number}. The latest is {latest}."));
        open.get(&number).map(|session| (number, session.clone())).ok_or_else(unknown)
    }

    pub(super) fn remove(&self, number: u64) {
        locked(&self.0).open.remove(&number);
    }
}

impl std::fmt::Debug for Terminals {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_set().entries(locked(&self.0).open.keys()).finish()
    }
}
