//! Runs one task: attempts it, evaluates the result, and then ticks, retries, splits or blocks it.

use std::time::SystemTime;

use serde_json::json;

use super::agent_driver::Driver;
use super::attempt::{Attempt, Worker};
use super::checks::Checks;
use super::evaluation::{Evaluator, Finding};
use super::plan::Task;
use super::plan_file::PlanFile;
use super::planning::Planner;
use super::plugins::Plugins;
use super::sources::Sources;
use super::state::Record;
use super::{Control, FILE, LogLevel, Outcome, Plan, ProjectState, Settings, TaskStatus};
use claw_assistant::Toolbox;
use claw_tools::repair::output;
use claw_tools::{Direction, Journal, OnConflict, Snapshot, Workspace};

const TRIES: usize = 3;
/// Attempt limit for a task on one file whose check reports test counts. Such attempts are short, and every second one
/// is a repair.
const SHORT_TRIES: usize = 6;
const TRIES_OF_A_PART: usize = 2;

/// Takes one task through its attempts.
pub struct TaskRunner<'a> {
    pub settings: &'a Settings,
    pub workspace: &'a Workspace,
    pub toolbox: &'a Toolbox,
    pub state: &'a ProjectState,
    pub control: &'a Control,
    pub driver: &'a Driver<'a>,
    pub sources: &'a Sources<'a>,
    pub plugins: &'a Plugins<'a>,
    pub plan_file: &'a PlanFile<'a>,
    pub checks: &'a Checks<'a>,
    pub planner: &'a Planner<'a>,
    pub evaluator: &'a Evaluator<'a>,
    pub worker: &'a Worker<'a>,
}

impl TaskRunner<'_> {
    /// Attempts the task until it is done, split or blocked. Returns an outcome only if the whole run must end.
    pub async fn settle(&self, task: &Task) -> anyhow::Result<Option<Outcome>> {
        loop {
            let (plan, record) = (self.plan_file.read_plan()?, self.state.records()?.of(&task.key));
            // The user may have ticked, blocked or removed the task in the meantime.
            let Some(task) = plan.find(&task.key).filter(|task| task.status == TaskStatus::Open) else {
                return Ok(None);
            };
            let reason = match self.try_once(task, &plan, &record).await? {
                Finding::Passed => return self.pass(task).await.map(|()| None),
                Finding::AwaitsCheck => {
                    self.control.announce(
                        LogLevel::Plain,
                        &format!("Done, and ticked once the check passes: {}", task.key.title),
                    );
                    return self.state.note(&task.key, |record| record.awaits_check = true).map(|()| None);
                }
                Finding::Ends(outcome) => return Ok(Some(outcome)),
                Finding::Failed(reason) => reason,
            };
            self.control.log(
                LogLevel::Bad,
                &format!("Not passed: {}", reason.lines().next().unwrap_or_default().trim_end_matches(':')),
            );
            self.state.note(&task.key, |it| (it.failures, it.failure) = (record.failures + 1, Some(reason.clone())))?;
            let is_short = self.settings.executor.is_none()
                && output::passes(&reason).is_some()
                && self.worker.target(&task.words).await.is_some();
            if record.failures + 1
                < if record.is_part {
                    TRIES_OF_A_PART
                } else if is_short {
                    SHORT_TRIES
                } else {
                    TRIES
                }
            {
                continue;
            }
            let may_split = !record.is_part && plan.subtasks(task).next().is_none();
            if !(may_split && self.planner.split(task, &reason).await?) {
                self.block(task, reason.lines().next().unwrap_or_default().trim_end_matches(':'))?;
            }
            // Reset the count, so that the task gets all its attempts if it is taken up again.
            return self.state.note(&task.key, |record| record.failures = 0).map(|()| None);
        }
    }

    async fn try_once(&self, task: &Task, plan: &Plan, record: &Record) -> anyhow::Result<Finding> {
        let before = Snapshot::of(&self.toolbox.workspace);
        self.driver.begin_turn(&task.words);
        self.state.guard_tests(self.evaluator.test_hashes())?;
        // The subtasks may have done all the work, so the first attempt only evaluates their result.
        let is_sum = plan.subtasks(task).next().is_some() && record.failures == 0;
        let attempt = if is_sum { self.sum_up(task, plan)? } else { self.worker.execute(task, plan, record).await? };
        let changes = before.changes(&Snapshot::of(&self.toolbox.workspace));
        if attempt.output.is_some() {
            self.untick_since(plan)?;
        }
        if let Some(outcome) = self.evaluator.tampering()? {
            return Ok(Finding::Ends(outcome));
        }
        self.state.note(&task.key, |it| {
            it.files.extend(changes.keys().filter(|path| !record.files.contains(path)).cloned());
            it.created.extend(changes.keys().filter(|path| before.paths().all(|old| old != *path)).take(1).cloned());
        })?;
        if attempt.is_refused {
            return Ok(Finding::Ends(Outcome::Refused));
        }
        self.plugins
            .tell(
                "post:exec",
                json!({"task": task.words, "answer": attempt.answer, "files": Vec::from_iter(changes.keys())}),
            )
            .await;

        let passed_before = self.checks.passed_last_time();
        let finding = self.evaluator.evaluate(task, plan, &changes, &attempt).await?;
        if passed_before && !self.checks.passed_last_time() && !changes.is_empty() && self.undo().is_some() {
            self.control.log(LogLevel::Plain, "That made things worse, so it is taken back.");
            drop(self.checks.check().await?);
        }
        Ok(finding)
    }

    /// Presents the work of a task's subtasks as an attempt at the task itself, so that it can be evaluated.
    fn sum_up(&self, task: &Task, plan: &Plan) -> anyhow::Result<Attempt> {
        let records = self.state.records()?;
        let files: Vec<_> = plan.subtasks(task).flat_map(|part| records.of(&part.key).files).collect();
        let done: String = plan.subtasks(task).map(|part| format!("- {}\n", part.key.title)).collect();
        Ok(Attempt {
            output: Some(format!("{}These parts are done:\n{done}", self.sources.sources("", &files, false))),
            ..Attempt::default()
        })
    }

    /// Unticks the tasks that were ticked since `before`. A command can write to the plan, but that does not make a
    /// task pass.
    fn untick_since(&self, before: &Plan) -> anyhow::Result<()> {
        let now = self.plan_file.read_plan()?;
        let is_new = |task: &&Task| before.find(&task.key).is_none_or(|old| old.status != TaskStatus::Done);
        for task in now.tasks.iter().filter(|task| task.status == TaskStatus::Done).filter(is_new) {
            self.control
                .log(LogLevel::Plain, &format!("Ticked while a command ran, and so open again: {}", task.key.title));
            Plan::change(self.workspace, |plan| plan.ticked(&task.key, false))?;
        }
        Ok(())
    }

    /// Ticks `task`. If the check passes, it also ticks the tasks that were waiting for the check.
    async fn pass(&self, task: &Task) -> anyhow::Result<()> {
        if self.checks.passed_last_time() {
            self.tick_waiting().await?;
        }
        self.tick(task).await
    }

    pub async fn tick_waiting(&self) -> anyhow::Result<bool> {
        let (plan, records) = (self.plan_file.read_plan()?, self.state.records()?);
        let waiting: Vec<_> = plan.ready().filter(|task| records.of(&task.key).awaits_check).collect();
        for task in &waiting {
            self.tick(task).await?;
        }
        Ok(!waiting.is_empty())
    }

    async fn tick(&self, task: &Task) -> anyhow::Result<()> {
        Plan::change(self.workspace, |plan| plan.ticked(&task.key, true))?;
        let files = self.state.records()?.of(&task.key).files;
        self.state.note(&task.key, |record| {
            *record = Record { files: files.clone(), is_part: record.is_part, ..Record::default() }
        })?;
        if self.plan_file.read_plan()?.find(&task.key).is_none() {
            self.control.log(LogLevel::Plain, &format!("It is no longer in {FILE}, so nothing is ticked."));
        }
        self.control.announce(LogLevel::Good, &format!("Passed: {}", task.key.title));
        if self.settings.commits
            && let Err(error) = self.checks.commit(&task.key.title, &files).await
        {
            self.control.announce(LogLevel::Bad, &format!("It is not committed: {error:#}"));
        }
        Ok(())
    }

    pub fn block(&self, task: &Task, reason: &str) -> anyhow::Result<()> {
        self.control.announce(LogLevel::Bad, &format!("Blocked: {}", task.key.title));
        Plan::change(self.workspace, |plan| Plan::parse(&plan.ticked(&task.key, false)).blocked(&task.key, reason))
    }

    /// Undoes the current attempt, except in files that someone else has changed since. Returns `None` if nothing was
    /// restored.
    fn undo(&self) -> Option<()> {
        let journal = Journal::of(&self.toolbox.workspace).ok()?;
        let outcome = journal.restore(Some(self.driver.turn().id()?), Direction::Undo, OnConflict::SkipFile).ok()?;
        for (path, reason) in &outcome.left {
            self.control.log(LogLevel::Bad, &format!("{path} is not taken back: {reason}."));
        }
        // Update the modification times, or a build tool would consider its output from the attempt up to date.
        for file in outcome.restored.iter().filter_map(|path| self.workspace.open_as_named(path).ok()) {
            drop(file.into_std().set_modified(SystemTime::now()));
        }
        (!outcome.restored.is_empty()).then_some(())
    }
}
