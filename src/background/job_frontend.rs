//! The frontend of a background job. It forwards the run's events, and stores its questions until they are answered.

use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::error::Result;
use super::host::Host;
use super::replies::ask_person;
use super::{Answer, Job, Question, Queue, State, tools};
use claw_agent::{Approval, ApprovalPolicy, Event, Frontend, Need};
use claw_tools::Preview;
use claw_util::locked;

/// How long a run stays alive while it waits for an answer. After that, the job is set aside and the model may be
/// unloaded.
const LINGER: Duration = Duration::from_secs(300);

/// The state of a run that the worker watches, to detect a stall and to know when it may interrupt.
pub struct RunStatus {
    pub last_sign: Cell<Instant>,
    /// True while a tool call is running, which must not be interrupted for another job.
    pub is_acting: Cell<bool>,
}

pub struct JobFrontend<'a> {
    pub queue: &'a Queue,
    pub host: &'a dyn Host,
    pub stopping: &'a CancellationToken,
    pub job: &'a Job,
    pub run_status: &'a RunStatus,
    /// The policy of the job's own folder, followed by those of the agents that spawned its agent.
    pub approval_policies: Vec<ApprovalPolicy>,
    /// The question that was answered while the job was set aside. The answer applies only to the first tool call.
    pub answered: Option<(Question, Answer)>,
    /// The user's answer, which `ask_user` returns as its result.
    pub words: Arc<Mutex<String>>,
    /// The reason that the last tool call was not run.
    pub blocked_reason: Option<BlockedReason>,
}

pub enum BlockedReason {
    /// The job is paused or still needs an answer, and continues later.
    Unanswered,
    Never,
    Fault(String),
}

impl Frontend for JobFrontend<'_> {
    fn show(&mut self, event: Event) {
        self.run_status.last_sign.set(Instant::now());
        match event {
            Event::Call { .. } => self.run_status.is_acting.set(true),
            Event::Result { .. } => {
                self.run_status.is_acting.set(false);
                self.answered = None;
                // A failed write is ignored, since at worst a question is asked again.
                drop(self.edit(|job| (job.stalls, job.crashes, job.question, job.answer) = (0, 0, None, None)));
            }
            _ => {}
        }
        self.host.show(self.job, event);
    }

    async fn approve(&mut self, preview: &Preview, need: Need) -> Approval {
        let question = match tools::question_in(preview) {
            Some(text) => Question { id: 0, text, preview: None, can_remember: false },
            None => {
                let given: Vec<_> =
                    self.approval_policies.iter().map(|approval_policy| approval_policy.given(preview, need)).collect();
                if let Some(is_allowed) =
                    if given.contains(&Some(false)) { Some(false) } else { given.into_iter().min().flatten() }
                {
                    self.blocked_reason = (!is_allowed).then_some(BlockedReason::Never);
                    return is_allowed.into();
                }
                let (text, can_remember) = (
                    ApprovalPolicy::question(preview, need).into(),
                    self.approval_policies[0].can_remember(preview, need),
                );
                Question { id: 0, text, preview: Some(preview.clone()), can_remember }
            }
        };
        let is_allowed = self.ask(question).await.unwrap_or_else(|error| {
            self.blocked_reason = Some(BlockedReason::Fault(error.to_string()));
            false
        });
        is_allowed.into()
    }

    fn may_act(&mut self) -> bool {
        let job = self.queue.read(|tx| tx.job(self.job.id));
        let is_running = job.is_ok_and(|job| job.state == State::Running);
        if !is_running {
            self.blocked_reason = Some(BlockedReason::Unanswered);
        }
        is_running
    }

    fn steering(&mut self) -> Option<String> {
        let mut words = Vec::new();
        self.edit(|job| words = std::mem::take(&mut job.steering)).ok()?;
        (!words.is_empty()).then(|| words.join("\n"))
    }
}

impl JobFrontend<'_> {
    fn edit(&self, change: impl FnOnce(&mut Job)) -> Result<Job> {
        self.queue.change(|tx| tx.edit(self.job.id, change))
    }

    async fn ask(&mut self, question: Question) -> Result<bool> {
        let answer = match self.answered.take().filter(|(asked, _)| Question { id: 0, ..asked.clone() } == question) {
            Some((_, answer)) => Some(answer),
            None => self.wait(&Question { id: fastrand::u32(1..), ..question.clone() }).await?,
        };
        match (answer, &question.preview) {
            (Some(Answer::Words(words)), None) => *locked(&self.words) = words,
            // A text reply to an approval request is meant for the model, which gets it when the job continues.
            (None | Some(Answer::Words(_)), _) => {
                self.blocked_reason = Some(BlockedReason::Unanswered);
                return Ok(false);
            }
            (Some(Answer::No), _) | (_, None) => return Ok(false),
            (Some(answer), Some(preview)) => {
                // The approval is cleared before the call runs, so that a crash cannot make it count twice.
                self.edit(|job| (job.question, job.answer) = (None, None))?;
                if answer == Answer::Always && question.can_remember {
                    self.approval_policies[0].remember(preview, true)?;
                }
            }
        }
        Ok(true)
    }

    /// Stores the question and waits for its answer. Returns `None` if another job is ready, `LINGER` has passed, the
    /// job is paused or cancelled, or the worker is stopping.
    async fn wait(&self, question: &Question) -> Result<Option<Answer>> {
        let (queue, id, started) = (self.queue, self.job.id, Instant::now());
        queue.change(|tx| ask_person(tx, id, question))?;
        loop {
            let news = queue.news();
            let (job, next) = queue.read(|tx| Ok((tx.job(id)?, tx.next()?)))?;
            self.run_status.last_sign.set(Instant::now());
            if job.state == State::Queued {
                let job =
                    self.edit(|job| job.state = if job.state == State::Queued { State::Running } else { job.state })?;
                return Ok(job.answer.filter(|_| job.state == State::Running));
            }
            let is_needless = next.is_some() || started.elapsed() > LINGER || self.stopping.is_cancelled();
            if job.state != State::Waiting || is_needless {
                return Ok(None);
            }
            self.stopping.run_until_cancelled(news).await;
        }
    }
}
