//! The live state of a conversation's job: what the queue has stored, plus what the agent's events have added since.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Instant;

use serde::Serialize;
use serde_json::Value;
use tokio::sync::watch;

use super::view::{self, Entry, TurnView};
use crate::locked;
use claw_agent::{Event, Goal, Stored};
use claw_background::{Job, State};

/// Number of recent runs whose notes and decode speed are kept after they end.
const KEPT: usize = 16;

/// What the agent has shown of its work on a job.
#[derive(Clone, Default, Serialize)]
pub struct Run {
    pub job: i64,
    /// Higher for a later state, so that the page can tell which of two is newer.
    pub sequence: u64,
    pub turn: TurnView,
    pub status: String,
    pub notes: Vec<String>,
    /// Size of the context window in tokens. `used` is the number of them in use.
    pub window: usize,
    pub used: usize,
    pub tokens_a_second: Option<f64>,
    /// When the latest tool call began.
    #[serde(skip)]
    called: Option<Instant>,
    /// True if the next piece of the answer is only the footnotes of the sources, which the page draws itself.
    #[serde(skip)]
    expects_footnotes: bool,
}

/// The state of a conversation's running or latest job, as it is sent to the page.
#[derive(Serialize)]
pub struct Live {
    /// Index of the job's turn in its conversation.
    pub number: usize,
    pub run: Run,
    /// What the job is waiting for, if it is not running.
    pub waiting: Option<String>,
    pub question: Option<Value>,
    /// Messages that the user has added, and the model has not read.
    pub unread: Vec<String>,
    /// The reason why the job ended without an answer, if it did.
    pub trouble: Option<String>,
    /// True once the agent has received the goal.
    pub has_begun: bool,
    pub is_over: bool,
    /// True unless the job is a person's message.
    pub is_background: bool,
}

/// The most recent runs.
#[derive(Default)]
pub struct Progress {
    runs: Mutex<VecDeque<Run>>,
    sequence: watch::Sender<u64>,
}

impl Progress {
    pub fn begin(&self, job: &Job, goal: &Goal, window: usize) {
        let mut runs = locked(&self.runs);
        runs.retain(|run| run.job != job.id);
        let (turn, sequence) = (goal.into(), self.next_in_sequence());
        runs.push_front(Run { job: job.id, sequence, turn, window, status: "Reading".into(), ..Run::default() });
        runs.truncate(KEPT);
    }

    pub fn show(&self, job: &Job, event: Event) {
        if let Some(run) = locked(&self.runs).iter_mut().find(|run| run.job == job.id) {
            run.add(event);
            run.sequence = self.next_in_sequence();
        }
    }

    /// Restarts the timer of the current tool call, so that its duration excludes the wait for approval.
    pub fn restart_clock(&self, job: &Job) {
        locked(&self.runs).iter_mut().filter(|run| run.job == job.id).for_each(|run| run.called = Some(Instant::now()));
    }

    /// Returns a receiver of the latest sequence number.
    pub fn subscribe(&self) -> watch::Receiver<u64> {
        self.sequence.subscribe()
    }

    /// Returns the runs that have changed since this sequence number.
    pub fn since(&self, sequence: u64) -> Vec<Run> {
        locked(&self.runs).iter().filter(|run| run.sequence > sequence).cloned().collect()
    }

    pub fn of(&self, job: &Job, stored: &Stored) -> Live {
        let goals = &stored.conversation.goals;
        let seen = locked(&self.runs).iter().find(|run| run.job == job.id).cloned();
        let run = seen.unwrap_or_else(|| {
            let turn = job.goal.and_then(|number| goals.get(number)).map_or_else(|| job.into(), TurnView::from);
            Run { job: job.id, turn, status: "Loading the model".into(), ..Run::default() }
        });
        // An edit that has ended before it began has replaced nothing.
        let replaced = job.spec.from.filter(|_| !job.is_over()).map(|from| goals.len().min(from as usize));
        Live {
            number: job.goal.or(replaced).unwrap_or(goals.len()),
            run,
            waiting: match job.state {
                State::Queued => Some(job.last_error.clone().unwrap_or("Waiting for its turn".into())),
                State::Paused => Some("Paused".into()),
                _ => None,
            },
            question: job.open_question().map(view::question),
            unread: job.steering.clone(),
            trouble: job.result.clone().filter(|_| job.state != State::Done),
            has_begun: job.goal.is_some(),
            is_over: job.is_over(),
            is_background: job.spec.kind != claw_background::Kind::Message,
        }
    }

    fn next_in_sequence(&self) -> u64 {
        // The numbers follow the clock, so that they also grow across a restart, which an open page outlasts.
        self.sequence.send_modify(|sequence| *sequence = (*sequence + 1).max(claw_util::now().unsigned_abs()));
        *self.sequence.borrow()
    }
}

impl Run {
    fn add(&mut self, event: Event) {
        match event {
            Event::PrefillProgress { done, total } if done < total => {
                self.status = format!("Reading, {done} of {total} tokens")
            }
            Event::PrefillProgress { .. } => self.status = "Writing".to_owned(),
            Event::Drafting { name } => self.status = format!("Preparing {name}"),
            Event::Reasoning { text } => self.turn.reasoning += &text,
            Event::Sources { sources } => (self.turn.sources, self.expects_footnotes) = (sources, true),
            Event::Answer { .. } if self.expects_footnotes => self.expects_footnotes = false,
            Event::Answer { text } => {
                self.status = "Writing".to_owned();
                self.turn.answer += &text;
            }
            Event::Note { text } => self.notes.push(text),
            Event::Usage(usage) => {
                self.used = self.used.max(usage.prompt_tokens + usage.reply_tokens);
                let speed = usage.reply_tokens.saturating_sub(1) as f64 / usage.reply_seconds;
                self.tokens_a_second = Some(speed).filter(|speed| speed.is_normal()).or(self.tokens_a_second);
            }
            Event::Call { name, arguments } => {
                self.status = format!("Running {name}");
                self.called = Some(Instant::now());
                self.turn.log.push(Entry { name, arguments, ..Entry::default() });
            }
            Event::Result { ok, content, .. } => {
                self.status = "Reading".to_owned();
                if let Some(entry) = self.turn.log.last_mut() {
                    entry.ok = ok;
                    entry.result = Some(content);
                    entry.millis = self.called.map_or(0, |called| called.elapsed().as_millis() as u64);
                }
            }
            Event::Diff { .. } | Event::Command { .. } | Event::Outside { .. } => {}
        }
    }
}
