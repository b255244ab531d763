//! Keeps each conversation's terminal sessions between its jobs, while the worker serves others.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::{Kind, Queue};
use claw_tools::{Sessions, Workspace};

/// A conversation on the page or in a chat has no end, so its sessions end once it has been idle for this long.
const IDLE_TIME: Duration = Duration::from_secs(3600);

/// The sessions by conversation, each with its folder and the time of its last use.
#[derive(Default)]
pub struct KeptTerminals(HashMap<i64, (Sessions, String, Instant)>);

/// Takes the sessions back from the workspace when it is dropped, however the job has ended.
pub struct Loan<'a> {
    kept: &'a mut KeptTerminals,
    conversation: i64,
    workspace: Workspace,
}

impl KeptTerminals {
    pub fn lend(&mut self, conversation: i64, workspace: &Workspace) -> Loan<'_> {
        let kept = self.0.remove(&conversation).filter(|(_, folder, _)| *folder == workspace.key());
        workspace.terminals().replace(kept.map(|(sessions, ..)| sessions).unwrap_or_default());
        Loan { kept: self, conversation, workspace: workspace.clone() }
    }

    /// Ends the sessions of a conversation that is idle or deleted, and of a background job that is over.
    pub fn end_unused(&mut self, queue: &Queue) {
        self.0.retain(|&conversation, (.., used)| {
            let job = queue.read(|tx| tx.current_in(conversation)).ok().flatten();
            job.is_some_and(|job| !job.is_over() || job.spec.kind == Kind::Message) && used.elapsed() < IDLE_TIME
        });
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let sessions = self.workspace.terminals().replace(Sessions::default());
        if sessions.is_any_running() {
            self.kept.0.insert(self.conversation, (sessions, self.workspace.key(), Instant::now()));
        }
    }
}
