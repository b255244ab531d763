//! The project's main loop: make a plan, work through its tasks in order, and finally review what is still missing.

use anyhow::Context;
use serde_json::json;

use super::agent_driver::Driver;
use super::attempt::Worker;
use super::checks::Checks;
use super::evaluation::Evaluator;
use super::external_agent::ExternalAgent;
use super::plan_file::PlanFile;
use super::planning::Planner;
use super::plugins::Plugins;
use super::sources::Sources;
use super::task::TaskRunner;
use super::{Control, FILE, LogLevel, Outcome, Plan, Project, ProjectState, Settings, TaskStatus};
use claw_assistant::Toolbox;
use claw_tools::{Snapshot, Workspace};

/// Maximum number of reviews that may add missing tasks, for the goal or for each further phase.
const MAX_REVIEWS: usize = 2;
/// Default task limit, which ends a run however many tasks a plugin or an executor adds.
const MAX_TASKS: usize = 1000;

#[derive(Default)]
struct Tally {
    tasks: usize,
    reviews: usize,
    /// Snapshot of the workspace from when perpetual mode last added a phase.
    phase_start: Option<claw_tools::Snapshot>,
}

/// Runs the project until it is complete, cannot go on, or is stopped.
pub async fn run(project: &Project) -> anyhow::Result<Outcome> {
    let driver = Driver::new(project);
    let sources = Sources::new(project);
    let plugins = Plugins::new(project, &driver);
    let plan_file = PlanFile::new(project);
    let checks = Checks::new(project, &driver, &sources);
    let planner = Planner::new(project, &driver, &sources, &plugins, &plan_file);
    let evaluator = Evaluator::new(project, &plugins, &checks);
    let external_agent = ExternalAgent::new(project, &driver);
    let worker = Worker::new(project, &driver, &sources, &plugins, &external_agent);
    let tasks = TaskRunner {
        settings: &project.settings,
        workspace: &project.workspace,
        toolbox: &project.toolbox,
        state: &project.state,
        control: &project.control,
        driver: &driver,
        sources: &sources,
        plugins: &plugins,
        plan_file: &plan_file,
        checks: &checks,
        planner: &planner,
        evaluator: &evaluator,
        worker: &worker,
    };
    let cycle = Cycle::new(project, &plugins, &plan_file, &checks, &planner, &evaluator, &tasks);
    cycle.run().await
}

/// Works through the plan.
struct Cycle<'a> {
    settings: &'a Settings,
    workspace: &'a Workspace,
    toolbox: &'a Toolbox,
    state: &'a ProjectState,
    control: &'a Control,
    plugins: &'a Plugins<'a>,
    plan_file: &'a PlanFile<'a>,
    checks: &'a Checks<'a>,
    planner: &'a Planner<'a>,
    evaluator: &'a Evaluator<'a>,
    tasks: &'a TaskRunner<'a>,
}

impl<'a> Cycle<'a> {
    pub fn new(
        project: &'a Project,
        plugins: &'a Plugins,
        plan_file: &'a PlanFile,
        checks: &'a Checks,
        planner: &'a Planner,
        evaluator: &'a Evaluator,
        tasks: &'a TaskRunner,
    ) -> Self {
        let Project { settings, workspace, toolbox, state, control, .. } = project;
        Self { settings, workspace, toolbox, state, control, plugins, plan_file, checks, planner, evaluator, tasks }
    }

    async fn run(&self) -> anyhow::Result<Outcome> {
        let deadline = async {
            match self.settings.max_time {
                Some(time) => tokio::time::sleep(time).await,
                None => std::future::pending().await,
            }
        };
        let outcome = tokio::select! {
            outcome = self.work() => outcome,
            () = deadline => Ok(Outcome::Unfinished("its time is up; `claw project` goes on with it".into())),
            () = self.control.quit.cancelled() => Ok(Outcome::Interrupted),
        };
        // Save queued prompts as tasks for the next run, but only if there is a plan, or they would be mistaken for
        // one.
        drop(self.plan_file.read_plan().and_then(|_| self.take_prompts()));
        self.control.update(|status| (status.task, status.question, status.activity) = (None, None, "over".into()));
        match &outcome {
            Ok(outcome @ (Outcome::Complete | Outcome::Planned)) => {
                self.control.announce(LogLevel::Good, &outcome.describe())
            }
            Ok(Outcome::Interrupted) => self.control.log(LogLevel::Plain, &Outcome::Interrupted.describe()),
            Ok(outcome) => self.control.announce(LogLevel::Bad, &outcome.describe()),
            Err(error) => self.control.announce(LogLevel::Bad, &format!("The project has failed: {error:#}")),
        }
        outcome
    }

    async fn work(&self) -> anyhow::Result<Outcome> {
        let known = Plan::read(self.workspace)?.unwrap_or_default();
        if known.tasks.is_empty() {
            self.planner.plan(self.settings.goal.as_deref().unwrap_or(&known.goal)).await?;
        }
        let plan = self.plan_file.read_plan()?;
        plan.tasks
            .iter()
            .filter(|_| known.tasks.is_empty())
            .for_each(|it| self.control.log(LogLevel::Plain, &format!("- {}", it.key.title)));
        if plan.near_misses > 0 {
            self.control.log(
                LogLevel::Bad,
                &format!("{} items are not tasks, because a checkbox has to be [ ] or [x].", plan.near_misses),
            );
        }
        if self.settings.is_plan_only {
            return Ok(Outcome::Planned);
        }
        if let Some(outcome) = self.evaluator.tampering()? {
            return Ok(outcome);
        }
        drop(self.checks.check().await?);
        let mut tally = Tally::default();
        loop {
            self.control.unpaused().await;
            self.take_prompts()?;
            let (plan, records) = (self.plan_file.read_plan()?, self.state.records()?);
            let is_spent = tally.tasks >= self.settings.max_tasks.unwrap_or(MAX_TASKS);
            let Some(task) = plan.ready().find(|task| !records.of(&task.key).awaits_check) else {
                match self.complete(&mut tally, is_spent).await? {
                    Some(outcome) if self.control.status().prompts.is_empty() => return Ok(outcome),
                    _ => continue,
                }
            };
            // A task whose subtasks are done only needs ticking, so it does not count towards the limit.
            let is_work = plan.subtasks(task).next().is_none();
            if is_spent && is_work {
                return Ok(Outcome::Unfinished(format!(
                    "{} tasks are done, which is the limit; `claw project` goes on",
                    tally.tasks
                )));
            }
            tally.tasks += usize::from(is_work);
            self.control.log(LogLevel::Heading, &format!("Task: {}", task.key.title));
            self.control.update(|status| status.task = Some((task.key.title.clone(), task.key.twins)));
            let outcome = self.control.begin_task().run_until_cancelled(self.tasks.settle(task)).await;
            self.control.update(|status| (status.task, status.question) = (None, None));
            match outcome.transpose()? {
                Some(Some(outcome)) => return Ok(outcome),
                Some(None) => {}
                None => {
                    self.tasks.block(task, "cancelled")?;
                    if let Some(outcome) = self.evaluator.tampering()? {
                        return Ok(outcome);
                    }
                }
            }
        }
    }

    /// Decides the outcome once no task is ready, by running the check and comparing the result with the goal. Returns
    /// `None` if there is more work to do.
    async fn complete(&self, tally: &mut Tally, is_spent: bool) -> anyhow::Result<Option<Outcome>> {
        let check = self.checks.check().await?;
        if check.is_ok() && self.tasks.tick_waiting().await? {
            return Ok(None);
        }
        let (plan, unfinished) = (self.plan_file.read_plan()?, |reason: String| Ok(Some(Outcome::Unfinished(reason))));
        if let blocked @ 1.. = plan.count(TaskStatus::Blocked) {
            return unfinished(format!(
                "{blocked} of {} tasks are blocked; take \"(blocked: …)\" out of {FILE} to try one again",
                plan.tasks.len()
            ));
        }
        if plan.near_misses > 0 {
            return unfinished(format!("{FILE} has items that look like tasks; write each as `- [ ] what to do`"));
        }
        self.control.log(LogLevel::Heading, "Comparing the result with the goal");
        let goal = self.settings.goal.clone().filter(|_| plan.goal.is_empty()).unwrap_or(plan.goal.clone());
        let goal = super::plugins::text(&self.plugins.tell("pre:complete", json!({"goal": goal})).await, "goal");
        let missing = match &check {
            Err(_) => vec!["Make the check pass".to_owned()],
            Ok(()) if goal.is_empty() => Vec::new(),
            Ok(()) => match self.planner.missing(&Plan { goal: goal.clone(), ..plan.clone() }).await? {
                Ok(missing) => missing,
                Err(reason) => return unfinished(reason),
            },
        };
        let told = self.plugins.tell("post:complete", json!({"goal": goal, "missing": missing})).await;
        let missing: Vec<_> =
            told["missing"].as_array().into_iter().flatten().filter_map(|it| Some(it.as_str()?.to_owned())).collect();
        if let Some(first) = missing.first() {
            tally.reviews += 1;
            if tally.reviews > MAX_REVIEWS {
                return unfinished(format!("something is missing still: {first}"));
            }
            self.add("What was missing", &missing)?;
            let added = self.plan_file.read_plan()?.tasks.pop().context("the plan has been emptied")?;
            return self.state.note(&added.key, |record| record.failure = check.err()).map(|()| None);
        } else if check.is_err() {
            return unfinished("the check fails".into());
        }
        self.go_further(&plan, tally, is_spent).await
    }

    /// Adds another phase if the run is perpetual and still makes progress. Returns `None` if it added one.
    async fn go_further(&self, plan: &Plan, tally: &mut Tally, is_spent: bool) -> anyhow::Result<Option<Outcome>> {
        if !self.control.status().is_perpetual || is_spent {
            return Ok(Some(Outcome::Complete));
        }
        let now = Snapshot::of(&self.toolbox.workspace);
        let is_stalled = tally.phase_start.as_ref().is_some_and(|start| start.changes(&now).is_empty());
        let (name, titles) = if is_stalled { Default::default() } else { self.planner.next_phase(plan).await? };
        if titles.is_empty() {
            self.control.log(LogLevel::Plain, "There is no more progress, so no phase is added.");
            return Ok(Some(Outcome::Complete));
        }
        (tally.phase_start, tally.reviews) = (Some(now), 0);
        self.add(if name.trim().is_empty() { "Further work" } else { &name }, &titles).map(|()| None)
    }

    fn add(&self, phase: &str, titles: &[String]) -> anyhow::Result<()> {
        self.control.announce(LogLevel::Plain, &format!("Added: {}", titles.join("; ")));
        Plan::change(self.workspace, |plan| plan.extended(phase, titles))
    }

    /// Moves the queued prompts into the plan as the next tasks, in their order.
    fn take_prompts(&self) -> anyhow::Result<()> {
        let (prompts, records) = (self.control.status().prompts.clone(), self.state.records()?);
        for prompt in prompts.iter().rev() {
            Plan::change(self.workspace, |plan| {
                plan.ahead_of(plan.ready().map(|task| &task.key).find(|key| !records.of(key).awaits_check), prompt)
            })?;
            self.control.announce(LogLevel::Plain, &format!("Added: {prompt}"));
        }
        self.control.update(|status| drop(status.prompts.drain(..prompts.len())));
        Ok(())
    }
}
