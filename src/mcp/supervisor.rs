//! Keeps a server available: one that has died, hung or lost its connection is started again for the next tool call.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{CallToolRequestParams, CallToolResult};
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::session::Session;
use crate::{Fault, ServerEntry};
use claw_home::Home;

/// After this many restarts without a result, there is at most one in each [`RESTART_PAUSE`].
const MAX_RESTARTS: u32 = 3;
const RESTART_PAUSE: Duration = Duration::from_secs(60);

pub(crate) struct Supervisor {
    pub name: String,
    /// The entry with its variables filled in.
    entry: ServerEntry,
    home: Home,
    state: Mutex<State>,
}

struct State {
    session: Option<Arc<Session>>,
    /// Number of restarts since the last call that had a result.
    restarts: u32,
    /// True if the last call timed out.
    was_late: bool,
    last_start: Instant,
    last_fault: Fault,
}

pub(crate) struct CallFailure {
    pub fault: Fault,
    /// True if the call was sent and no answer came.
    pub may_have_run: bool,
}

impl Supervisor {
    pub fn new(name: &str, entry: ServerEntry, home: &Home, session: Session) -> Self {
        let session = Some(Arc::new(session));
        let state =
            State { session, restarts: 0, was_late: false, last_start: Instant::now(), last_fault: Fault::closed() };
        Self { name: name.to_owned(), entry, home: home.clone(), state: Mutex::new(state) }
    }

    /// Sends a call once. It is never repeated, since it may have had an effect before the server failed.
    pub async fn call_tool(&self, request: CallToolRequestParams) -> Result<CallToolResult, CallFailure> {
        let session = self.session().await.map_err(|fault| CallFailure { fault, may_have_run: false })?;
        let outcome = session.call_tool(request).await;
        let mut state = self.state.lock().await;
        let is_late = outcome.as_ref().is_err_and(|fault| matches!(fault.cause(), Fault::Timeout(_)));
        // One timeout may be a slow tool, and two in a row are taken for a hung server.
        state.was_late = is_late && !state.was_late;
        match &outcome {
            Ok(_) => state.restarts = 0,
            Err(fault) if state.was_late || matches!(fault.cause(), Fault::Rejected(_)) => {}
            Err(fault) => {
                state.session.take_if(|current| Arc::ptr_eq(current, &session));
                state.last_fault = fault.clone();
            }
        }
        outcome.map_err(|fault| {
            let may_have_run = matches!(fault.cause(), Fault::Disconnected(_) | Fault::Timeout(_));
            CallFailure { fault, may_have_run }
        })
    }

    /// Returns the open session, or else a new one.
    async fn session(&self) -> Result<Arc<Session>, Fault> {
        let mut state = self.state.lock().await;
        state.session.take_if(|session| !session.is_open());
        if let Some(session) = &state.session {
            return Ok(session.clone());
        }
        // The user may have logged in just now, so a missing login is no reason to wait.
        let is_failing = state.restarts >= MAX_RESTARTS && !matches!(state.last_fault, Fault::LoginNeeded);
        if is_failing && state.last_start.elapsed() < RESTART_PAUSE {
            let (seconds, last) = (RESTART_PAUSE.as_secs(), state.last_fault.explain(&self.name));
            let text = format!("it keeps failing, so claw restarts it only every {seconds} s. The last time, {last}");
            return Err(Fault::Unusable(text));
        }
        state.restarts = state.restarts.saturating_add(1);
        state.last_start = Instant::now();
        let session = Session::open(&self.name, &self.entry, &self.home).await;
        let session = session.inspect_err(|fault| state.last_fault = fault.clone())?;
        Ok(state.session.insert(Arc::new(session)).clone())
    }
}
