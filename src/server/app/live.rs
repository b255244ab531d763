//! The live state of a conversation's job: what the queue has stored, plus what the agent's events have added since.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Instant;

use serde::Serialize;
use serde_json::Value;

use super::view::{self, Entry, TurnView};
use crate::locked;
use claw_agent::{Event, Goal, Stored};
use claw_background::{Job, State};

/// Number of recent runs whose notes and decode speed are kept after they end.
const KEPT: usize = 16;

/// The state of a running or recently finished turn, as it is sent to the page.
#[derive(Clone, Default, Serialize)]
pub struct Live {
    /// Index of the turn in its conversation.
    pub number: usize,
    pub turn: TurnView,
    pub status: String,
    pub notes: Vec<String>,
    pub question: Option<Value>,
    /// Size of the context window in tokens. `used` is the number of them in use.
    pub window: usize,
    pub used: usize,
    pub tokens_a_second: Option<f64>,
    /// The reason why the job ended without an answer, if it did.
    pub trouble: Option<String>,
    /// True once the agent has received the goal.
    pub has_begun: bool,
    pub is_over: bool,
}

/// The most recent runs, each with its job's id and the start time of its latest tool call.
#[derive(Default)]
pub struct Progress(Mutex<VecDeque<(i64, Instant, Live)>>);

impl Progress {
    pub fn begin(&self, job: &Job, goal: &Goal, window: usize) {
        let mut runs = locked(&self.0);
        runs.retain(|(id, ..)| *id != job.id);
        runs.push_front((
            job.id,
            Instant::now(),
            Live { turn: goal.into(), window, status: "Reading".into(), ..Live::default() },
        ));
        runs.truncate(KEPT);
    }

    pub fn show(&self, job: &Job, event: Event) {
        let mut runs = locked(&self.0);
        let Some((_, called, live)) = runs.iter_mut().find(|(id, ..)| *id == job.id) else { return };
        match event {
            Event::PrefillProgress { done, total } if done < total => {
                live.status = format!("Reading, {done} of {total} tokens")
            }
            Event::PrefillProgress { .. } => live.status = "Writing".to_owned(),
            Event::Drafting { name } => live.status = format!("Preparing {name}"),
            Event::Reasoning { text } => live.turn.reasoning += &text,
            Event::Answer { text } => live.turn.answer += &text,
            Event::Note { text } => live.notes.push(text),
            Event::Usage(usage) => {
                live.used = live.used.max(usage.prompt_tokens + usage.reply_tokens);
                let speed = usage.reply_tokens.saturating_sub(1) as f64 / usage.reply_seconds;
                live.tokens_a_second = Some(speed).filter(|speed| speed.is_normal()).or(live.tokens_a_second);
            }
            Event::Call { name, arguments } => {
                (live.status, *called) = (format!("Running {name}"), Instant::now());
                live.turn.log.push(Entry { name, arguments, ..Entry::default() });
            }
            Event::Result { ok, content, .. } => {
                if let Some(entry) = live.turn.log.last_mut() {
                    (entry.ok, entry.result, entry.millis) = (ok, Some(content), called.elapsed().as_millis() as u64);
                }
            }
            Event::Diff { .. } | Event::Command { .. } | Event::Outside { .. } => {}
        }
    }

    /// Restarts the timer of the current tool call, so that its duration excludes the wait for approval.
    pub fn restart_clock(&self, job: &Job) {
        locked(&self.0).iter_mut().filter(|(id, ..)| *id == job.id).for_each(|(_, called, _)| *called = Instant::now());
    }

    pub fn of(&self, job: &Job, stored: &Stored) -> Live {
        let goals = &stored.conversation.goals;
        let seen = locked(&self.0).iter().find(|(id, ..)| *id == job.id).map(|(.., live)| live.clone());
        let live = seen.unwrap_or_else(|| {
            let asked =
                TurnView { words: job.spec.words.clone(), input: job.spec.input.clone(), ..TurnView::default() };
            let answer = job.result.clone().filter(|_| job.state == State::Done).unwrap_or_default();
            let turn =
                job.goal.and_then(|number| goals.get(number)).map_or(TurnView { answer, ..asked }, TurnView::from);
            Live { turn, status: "Loading the model".into(), ..Live::default() }
        });
        let status = match job.state {
            State::Queued => "Waiting for its turn".into(),
            State::Paused => "Paused".into(),
            _ => live.status.clone(),
        };
        Live {
            number: job.goal.unwrap_or(job.spec.from.map_or(goals.len(), |from| goals.len().min(from as usize))),
            question: job.open_question().map(view::question),
            trouble: job.result.clone().filter(|_| job.state != State::Done),
            has_begun: job.goal.is_some(),
            is_over: job.is_over(),
            status,
            ..live
        }
    }
}
