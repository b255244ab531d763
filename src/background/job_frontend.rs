//! Stands in for the person at a job's run: passes its events on, and keeps its questions until they are answered.

use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use super::{Answer, Job, Question, Result, State, Worker, tools};
use claw_agent::{Approval, ApprovalPolicy, Event, Frontend, Need};
use claw_tools::Preview;
use claw_util::locked;

/// An answer that comes this soon finds the run as it was. After that, the model may be unloaded.
const LINGER: Duration = Duration::from_secs(300);

/// What the worker knows of a run from outside.
pub struct RunStatus {
    pub last_sign: Cell<Instant>,
    /// A call is under way, which must not be cut off for another job.
    pub is_acting: Cell<bool>,
}

pub struct JobFrontend<'a> {
    pub worker: &'a Worker,
    pub job: &'a Job,
    pub run_status: &'a RunStatus,
    /// That of its own folder, and those of the agents before it.
    pub approval_policies: Vec<ApprovalPolicy>,
    /// What was answered while the job was set aside. It holds for the first call alone.
    pub answered: Option<(Question, Answer)>,
    /// Where `ask_user` finds its result.
    pub words: Arc<Mutex<String>>,
    /// Why the last call was not made.
    pub blocked_reason: Option<BlockedReason>,
}

pub enum BlockedReason {
    /// The job goes on later.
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
                // At worst, a question is asked again.
                drop(self.edit(|job| (job.stalls, job.falls, job.question, job.answer) = (0, 0, None, None)));
            }
            _ => {}
        }
        self.worker.host.show(self.job, event);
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
        let job = self.worker.queue.read(|tx| tx.job(self.job.id));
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
        self.worker.queue.change(|tx| tx.edit(self.job.id, change))
    }

    async fn ask(&mut self, question: Question) -> Result<bool> {
        let answer = match self.answered.take().filter(|(asked, _)| Question { id: 0, ..asked.clone() } == question) {
            Some((_, answer)) => Some(answer),
            None => self.wait(&Question { id: fastrand::u32(1..), ..question.clone() }).await?,
        };
        match (answer, &question.preview) {
            (Some(Answer::Words(words)), None) => *locked(&self.words) = words,
            // Words in place of an approval are for the model, which gets them when the job goes on.
            (None | Some(Answer::Words(_)), _) => {
                self.blocked_reason = Some(BlockedReason::Unanswered);
                return Ok(false);
            }
            (Some(Answer::No), _) | (_, None) => return Ok(false),
            (Some(answer), Some(preview)) => {
                // It is spent before the call is made, so that no crash can make it count twice.
                self.edit(|job| (job.question, job.answer) = (None, None))?;
                if answer == Answer::Always && question.can_remember {
                    self.approval_policies[0].remember(preview, true)?;
                }
            }
        }
        Ok(true)
    }

    /// For as long as nothing else is to be done.
    async fn wait(&self, question: &Question) -> Result<Option<Answer>> {
        let (queue, id, started) = (&self.worker.queue, self.job.id, Instant::now());
        queue.change(|tx| tx.ask(id, question))?;
        loop {
            let news = queue.news();
            let (job, next) = queue.read(|tx| Ok((tx.job(id)?, tx.next()?)))?;
            self.run_status.last_sign.set(Instant::now());
            if job.state == State::Queued {
                let job =
                    self.edit(|job| job.state = if job.state == State::Queued { State::Running } else { job.state })?;
                return Ok(job.answer.filter(|_| job.state == State::Running));
            }
            let is_needless = next.is_some() || started.elapsed() > LINGER || self.worker.stopping.is_cancelled();
            if job.state != State::Waiting || is_needless {
                return Ok(None);
            }
            self.worker.stopping.run_until_cancelled(news).await;
        }
    }
}
