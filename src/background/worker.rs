//! The worker, which runs queued jobs through the agent one at a time, since they share a browser and a small machine.

use std::cell::Cell;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use anyhow::{Context, bail};
use futures_util::FutureExt;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::error::Result;
use super::host::Host;
use super::job_frontend::{BlockedReason, JobFrontend, RunStatus};
use super::kept_terminals::KeptTerminals;
use super::tool_cache::ToolCache;
use super::{Answer, Job, JobSpec, Kind, Queue, QueueTx, State, WarnOnce, tools};
use claw_agent::{Agent, ApprovalPolicy, Event, Frontend, History, Intent, Options, StopReason, Stored};
use claw_assistant::{AgentPermissions, Assistant};
use claw_home::{Config, log};
use claw_prompts::PlainModel;
use claw_tools::{Approvals, Effect};

const TASK_STEPS: usize = 25;
/// Prefix of a scheduled goal whose text is sent as a reminder, without running the model.
const REMINDER: &str = "Remind me:";
/// A job fails once it has stalled this many times.
const MAX_STALLS: u8 = 2;
/// Number of times that a background job is retried when its model is unavailable. The delay starts at a minute and
/// doubles each time.
const MAX_DELAYS: u8 = 6;
/// Maximum number of background job reports that are added to a goal in the conversation that they belong to.
const MAX_REPORTS: usize = 3;

pub struct Worker {
    pub queue: Queue,
    pub host: Arc<dyn Host>,
    pub stopping: CancellationToken,
}

enum Outcome {
    Ended(Result<String, String>),
    /// The job is waiting, paused or cancelled, or has to give way to a person's message or a shutdown.
    SetAside,
    Stuck,
    /// The model failed for this reason, and may be available again later.
    Unserved(String),
}

impl Worker {
    /// Runs jobs until the worker is stopped. Only one worker may run for a home.
    pub async fn run(&self) {
        let (mut tool_cache, mut warn_once) = (None, WarnOnce::default());
        let mut terminals = KeptTerminals::default();
        while !self.stopping.is_cancelled() {
            terminals.end_unused(&self.queue);
            let news = self.queue.news();
            let claim = |tx: &QueueTx| {
                tx.recover()?;
                tx.next()?.map(|job| tx.save(Job { state: State::Running, last_error: None, ..job })).transpose()
            };
            // An invalid config delays the jobs but does not fail them.
            let claimed: Result<Option<(Job, Config)>> = self
                .queue
                .home
                .config()
                .map_err(Into::into)
                .and_then(|config| Ok(self.queue.change(claim)?.zip(Some(config))));
            match warn_once.about("the queue", claimed).flatten() {
                Some((job, config)) => {
                    log::info(&format!("{} {} is running", job.spec.kind, job.id));
                    let outcome = self.attend(&job, &config, &mut tool_cache, &mut terminals).await;
                    match &outcome {
                        Outcome::Ended(Ok(_)) => log::info(&format!("{} {} is done", job.spec.kind, job.id)),
                        Outcome::Ended(Err(reason)) | Outcome::Unserved(reason) => {
                            log::error(&format!("{} {} has failed: {reason}", job.spec.kind, job.id));
                        }
                        Outcome::Stuck => log::error(&format!("{} {} shows no sign of life", job.spec.kind, job.id)),
                        Outcome::SetAside => {}
                    }
                    warn_once.about("the queue", self.queue.change(|tx| settle(tx, job.id, outcome)));
                }
                None => drop(self.stopping.run_until_cancelled(news).await),
            }
        }
    }

    async fn attend(
        &self,
        job: &Job,
        config: &Config,
        tool_cache: &mut Option<ToolCache>,
        terminals: &mut KeptTerminals,
    ) -> Outcome {
        let run_status = RunStatus { last_sign: Cell::new(Instant::now()), is_acting: Cell::new(false) };
        tokio::select! {
            outcome = AssertUnwindSafe(self.work(job, config, tool_cache, terminals, &run_status)).catch_unwind() => match outcome {
                Ok(outcome) => outcome.unwrap_or_else(|error| Outcome::Ended(Err(format!("{error:#}")))),
                Err(_) => Outcome::Ended(Err("claw broke off; try again".into())),
            },
            outcome = self.oversee(job, config, &run_status) => outcome,
        }
    }

    /// Watches a run, and returns when it has to stop because the job was cancelled, has to give way, or has stalled.
    async fn oversee(&self, job: &Job, config: &Config, run_status: &RunStatus) -> Outcome {
        loop {
            let news = self.queue.news();
            let Ok((state, next)) = self.queue.read(|it| Ok((it.job(job.id)?.state, it.next()?))) else {
                return Outcome::SetAside;
            };
            let is_overtaken = job.spec.kind != Kind::Message && next.is_some_and(|it| it.spec.kind == Kind::Message);
            let gives_way = state != State::Running || is_overtaken || self.stopping.is_cancelled();
            if state == State::Cancelled || gives_way && !run_status.is_acting.get() {
                return Outcome::SetAside;
            } else if run_status.last_sign.get().elapsed() > config.tasks.watchdog.duration() {
                return Outcome::Stuck;
            }
            if self.stopping.is_cancelled() {
                news.await
            } else {
                self.stopping.run_until_cancelled(news).await.unwrap_or(())
            }
        }
    }

    async fn work(
        &self,
        job: &Job,
        config: &Config,
        tool_cache: &mut Option<ToolCache>,
        terminals: &mut KeptTerminals,
        run_status: &RunStatus,
    ) -> anyhow::Result<Outcome> {
        let (Queue { home, database, .. }, JobSpec { kind, words, .. }) = (&self.queue, &job.spec);
        let Stored { folder, conversation, model: chosen, .. } = self.stored(job)?;
        let begun = job
            .goal
            .and_then(|number| conversation.goals.get(number))
            .filter(|goal| goal.words == *words || goal.input.as_ref() == Some(words));
        let marked = words.split_at_checked(REMINDER.len()).filter(|(start, _)| start.eq_ignore_ascii_case(REMINDER));
        let reminder = marked.filter(|_| *kind == Kind::Schedule).map(|(_, text)| format!("Reminder: {}", text.trim()));
        if let Some(answer) = reminder.or(begun.and_then(|it| it.answer.clone())) {
            return Ok(Outcome::Ended(Ok(answer)));
        } else if begun.is_some() && job.goal != conversation.goals.len().checked_sub(1) {
            bail!("its conversation was continued elsewhere; ask again");
        }
        // A conversation that began in a terminal has no earlier job that names its agent, so its goals are consulted.
        let agents = if job.spec.agents.is_empty() { conversation.agents() } else { job.spec.agents.clone() };
        let permissions = AgentPermissions::of(config, &agents)?;
        let folder = permissions.confined(folder)?;
        let model_name = chosen.as_deref().or(permissions.model());
        let (model, capabilities) = match self.host.open(model_name).await {
            Ok(opened) => opened,
            Err(error) => return Ok(self.unserved(model_name, format!("{error:#}"))),
        };
        let options = permissions.options(home, config)?.suited_to(capabilities);
        if *kind == Kind::Schedule && begun.is_none() {
            let mut plain =
                PlainModel::new(model.as_ref(), &options.prompts, |_| run_status.last_sign.set(Instant::now()));
            if plain.answers("reminder", "is_reminder", words).await {
                return Ok(Outcome::Ended(Ok(format!("Reminder: {words}"))));
            }
        }
        let own_limit = permissions
            .max_steps()
            .or(config.tasks.max_steps.map(usize::from))
            .unwrap_or(Options { max_steps: None, ..options.clone() }.step_limit().max(TASK_STEPS));
        let limit = if *kind == Kind::Message { options.step_limit() } else { own_limit };
        let taken =
            begun.map_or(0, |goal| goal.steps.iter().filter(|it| it.outcome != claw_agent::Outcome::NotRun).count());
        let options = Options { max_steps: Some(limit.saturating_sub(taken)), ..options };

        // Tools that failed to load may work on a retry. They are rebuilt only for a new conversation, since one that
        // is under way needs to keep its browser.
        tool_cache.take_if(|tool_cache| !tool_cache.tool_set.warnings.is_empty() && conversation.goals.is_empty());
        let renewed = ToolCache::renewed(tool_cache.take(), home, config, &folder, model.window()).await?;
        let ToolCache { toolbox, tool_set, .. } = tool_cache.insert(renewed.handed_to(job.conversation).await);
        let _loan = terminals.lend(job.conversation, &toolbox.workspace);
        // The `yes` setting applies only to a user who is watching in the web UI.
        let is_watched = *kind == Kind::Message && job.spec.chat.is_none() && permissions.ids().len() == 1;
        let approved = if is_watched && config.yes == Some(true) { Effect::Run } else { permissions.approved() };
        let approval_policy = |folder: &String| ApprovalPolicy {
            approved,
            has_web: permissions.has_web(),
            approvals: Some(Approvals::in_folder(database.clone(), folder.clone())),
        };
        let (approval_policies, answered) = (
            [&folder].into_iter().chain(&job.spec.above).map(approval_policy).collect(),
            job.question.clone().zip(job.answer.clone()),
        );
        let mut frontend = JobFrontend {
            queue: &self.queue,
            host: self.host.as_ref(),
            stopping: &self.stopping,
            job,
            run_status,
            approval_policies,
            answered,
            words: Arc::default(),
            blocked_reason: None,
        };

        let (mut registry, mut assistant) = (tool_set.registry.clone(), tool_set.assistant.clone());
        let origin = job.spec.origin.or(Some(job.conversation));
        let caller = tools::Caller {
            queue: self.queue.clone(),
            permissions: permissions.clone(),
            folder,
            above: job.spec.above.clone(),
            origin,
            chat: job.spec.chat.clone(),
            zone: job.spec.zone.clone(),
        };
        tools::register(caller, *kind, &frontend.words, &mut registry);
        assistant.act_as(&permissions, &toolbox.workspace, &mut registry);
        if let Some(from) = job.spec.from.filter(|_| begun.is_none()) {
            History(database.clone()).rewind(job.conversation, from)?;
        }
        let advisor = claw_assistant::advisor(config, self.host.clone(), Some(database.clone()));
        let mut agent = toolbox.agent(registry, options, model.window(), Some(self.stored(job)?)).advised_by(advisor);
        self.hand_over(&mut agent, begun.is_some(), &assistant, model.window(), &mut frontend).await?;
        self.host.note_tools(&tool_set.warnings);
        tool_set.warnings.iter().for_each(|warning| frontend.show(Event::Note { text: format!("warning: {warning}") }));

        let stop_reason = match agent.run(model.as_ref(), &mut frontend).await {
            Err(claw_chat::Error::Failed(reason)) => return Ok(self.unserved(model_name, reason)),
            stop_reason => stop_reason?,
        };
        self.host.note_model(model_name, None);
        let (is_foreign, changes) = (agent.has_untrusted_text(), agent.goal().change_summary());
        let note = |job: &mut Job| {
            job.spec.is_foreign |= is_foreign;
            job.changes = changes;
        };
        self.queue.change(|tx| tx.edit(job.id, note))?;
        if let (StopReason::OutOfTokens, Some(answer)) = (&stop_reason, &agent.goal().answer) {
            return Ok(Outcome::Ended(Ok(format!("{answer}\n\n(This is cut off at the limit of tokens.)"))));
        }
        Ok(Outcome::Ended(match (stop_reason, frontend.blocked_reason) {
            (StopReason::Refused, Some(BlockedReason::Unanswered)) => return Ok(Outcome::SetAside),
            (StopReason::Refused, Some(BlockedReason::Never)) => Err(ApprovalPolicy::NEVER.into()),
            (StopReason::Refused, Some(BlockedReason::Fault(fault))) => Err(fault),
            (StopReason::OutOfSteps, _) => {
                Err(format!("its {limit} steps are used up; raise max_steps, or split the goal"))
            }
            (StopReason::Answered { answer }, _) => Ok(answer),
            (StopReason::Unfinished { reason, .. }, _) => Err(format!("unfinished: {reason}")),
            (stop_reason, _) => Err(stop_reason.error_message().unwrap_or_default().into()),
        }))
    }

    /// Gives the agent the job's goal, or resumes that goal if it has already begun.
    async fn hand_over(
        &self,
        agent: &mut Agent,
        has_begun: bool,
        assistant: &Assistant,
        window: usize,
        frontend: &mut JobFrontend<'_>,
    ) -> Result<()> {
        let job @ Job { spec, .. } = frontend.job;
        if has_begun {
            agent.resume();
            match &frontend.answered {
                Some((question, Answer::Words(words))) if question.preview.is_some() => agent.decline(words.clone()),
                _ => agent.retry(),
            }
            frontend
                .answered
                .take_if(|(question, answer)| question.preview.is_some() && matches!(answer, Answer::Words(_)));
            self.host.begin(job, agent.goal(), window);
            return Ok(());
        }
        agent.ask_as_typed(&spec.words, spec.input.as_deref());
        agent.attach(spec.images.clone());
        let number = agent.conversation().goals.len() - 1;
        self.queue.change(|tx| tx.edit(job.id, |job| job.goal = Some(number)))?;
        self.host.begin(job, agent.goal(), window);
        assistant.brief(agent, frontend).await;
        let chat = spec.chat.as_deref();
        let mut reports = self.queue.read(|tx| tx.reporting_to(job.conversation, chat, spec.is_owners))?;
        reports.retain(|it| spec.kind == Kind::Message && (it.result.is_some() || !it.is_over()));
        reports.truncate(MAX_REPORTS);
        let tasks = reports.iter().map(report).reduce(|newer, older| format!("{older}\n{newer}"));
        let is_news = agent.conversation().goals.iter().all(|goal| goal.brief.tasks != tasks);
        let goal = agent.goal();
        goal.is_foreign = spec.is_foreign || is_news && reports.iter().any(|it| it.spec.is_foreign);
        goal.is_delegated = spec.is_delegated;
        goal.tools.extend((spec.kind == Kind::Task).then(|| tools::ASK.to_owned()));
        goal.brief.tasks = tasks;
        // Classification is skipped, since a checklist is not a text to reply about and may well require no change.
        if matches!(spec.kind, Kind::Heartbeat | Kind::Boot) {
            goal.intent = Some(Intent::default());
        }
        Ok(())
    }

    fn unserved(&self, model: Option<&str>, reason: String) -> Outcome {
        self.host.note_model(model, Some(&reason));
        Outcome::Unserved(reason)
    }

    fn stored(&self, job: &Job) -> anyhow::Result<Stored> {
        History(self.queue.database.clone()).get(job.conversation)?.context("its conversation has been deleted")
    }
}

fn report(job: &Job) -> String {
    let result = job.result.as_deref().unwrap_or_default().replace('\n', " ");
    format!("- Task {} ({}) is {}. {result:.400}", job.id, job.summary_line(), job.state)
}

fn settle(tx: &QueueTx, id: i64, outcome: Outcome) -> Result<()> {
    // The job may have been deleted with its conversation.
    let Ok(job) = tx.job(id) else { return Ok(()) };
    match outcome {
        Outcome::Ended(outcome) => tx.finish(id, outcome),
        Outcome::Stuck if job.stalls + 1 >= MAX_STALLS => {
            tx.finish(id, Err("it showed no sign of life, twice; raise tasks.watchdog if it is only slow".into()))
        }
        Outcome::Unserved(reason) if job.spec.kind == Kind::Message || job.delays >= MAX_DELAYS => {
            tx.finish(id, Err(reason))
        }
        _ if job.state != State::Running => Ok(()),
        Outcome::Unserved(reason) => {
            log::warn(&format!("task {id} is tried again later: {reason}"));
            let (delays, not_before) = (job.delays + 1, tx.now + (60_000 << job.delays));
            tx.save(Job { state: State::Queued, delays, not_before, last_error: Some(reason), ..job }).map(drop)
        }
        outcome => {
            let stalls = job.stalls + u8::from(matches!(outcome, Outcome::Stuck));
            tx.save(Job { state: State::Queued, stalls, ..job }).map(drop)
        }
    }
}
