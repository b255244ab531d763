//! Asks the model for tasks: to plan the goal, to split a large task, to cover what is still missing, and to start a
//! next phase.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};

use super::agent_driver::Driver;
use super::plan::{Task, one_line};
use super::plan_file::PlanFile;
use super::plugins::{Plugins, text};
use super::sources::Sources;
use super::{Control, LogLevel, Plan, Project, ProjectState, Settings, TaskStatus};
use claw_assistant::Toolbox;
use claw_tools::{Found, Workspace};

/// Number of tasks, counted from the end of the plan, that the model is shown.
const SHOWN_TASKS: usize = 30;

#[derive(Deserialize)]
struct Outline {
    brief: String,
    phases: Vec<Phase>,
}

#[derive(Deserialize)]
struct Phase {
    #[serde(default)]
    name: String,
    tasks: Vec<Step>,
}

#[derive(Deserialize)]
struct Step {
    file: String,
    task: String,
    /// True if the step only reads, tests or reviews.
    #[serde(default)]
    only_checks: bool,
}

#[derive(Deserialize)]
struct Review {
    is_reached: bool,
    missing: Vec<Step>,
}

/// Asks the model for tasks, and writes them into the plan.
pub struct Planner<'a> {
    settings: &'a Settings,
    workspace: &'a Workspace,
    toolbox: &'a Toolbox,
    tests: &'a BTreeSet<String>,
    state: &'a ProjectState,
    control: &'a Control,
    driver: &'a Driver<'a>,
    sources: &'a Sources<'a>,
    plugins: &'a Plugins<'a>,
    plan_file: &'a PlanFile<'a>,
}

impl<'a> Planner<'a> {
    pub fn new(
        project: &'a Project,
        driver: &'a Driver,
        sources: &'a Sources,
        plugins: &'a Plugins,
        plan_file: &'a PlanFile,
    ) -> Self {
        let Project { settings, workspace, toolbox, tests, state, control, .. } = project;
        Self { settings, workspace, toolbox, tests, state, control, driver, sources, plugins, plan_file }
    }

    /// Asks the model for a plan and writes it. An existing plan file that has a goal but no tasks keeps its text.
    pub async fn plan(&self, goal: &str) -> anyhow::Result<()> {
        self.control.log(LogLevel::Heading, "Planning");
        let context = self.plugins.tell("pre:plan", json!({"goal": goal, "notes": ""})).await;
        let (files, sources) =
            (self.toolbox.workspace.context().context_for("").files, self.sources.sources(goal, &[], true));
        let values = json!({"goal": context["goal"], "notes": context["notes"], "files": files, "sources": sources});
        let schema = object(
            json!({"brief": string(300), "phases": {"type": "array", "items": phase(1, 6), "minItems": 1, "maxItems": 4}}),
        );
        let Outline { brief, phases } = self.driver.form("project-plan.md", &values, schema).await?;

        let own = Plan::read(self.workspace)?.map(|plan| plan.text);
        let mut plan = Plan::parse(&own.unwrap_or_else(|| Plan::heading(&brief, goal)));
        for (number, (name, titles)) in self.tidy(phases, &plan).into_iter().enumerate() {
            let name = regex!(r"(?i)^phase \d+\W*").replace(&name, "");
            plan = Plan::parse(
                &plan.extended(format!("Phase {}: {name}", number + 1).trim_end_matches([':', ' ']), &titles),
            );
        }
        if plan.tasks.is_empty() {
            plan = Plan::parse(&plan.extended("Phase 1", &[goal.to_owned()]));
        }
        let written = text(&self.plugins.tell("post:plan", json!({"plan": plan.text})).await, "plan");
        self.state.forget_progress()?;
        Plan::change(self.workspace, |_| written)
    }

    /// Asks the model to split a failing task into subtasks. Returns true if subtasks were added.
    pub async fn split(&self, task: &Task, failure: &str) -> anyhow::Result<bool> {
        let values =
            json!({"task": task.words, "failure": failure, "sources": self.sources.sources(&task.words, &[], false)});
        let Phase { tasks, .. } =
            self.driver.form("project-split.md", &values, object(json!({"tasks": steps(2, 3)}))).await?;
        let titles = self.titles(tasks, &self.plan_file.read_plan()?);
        if titles.len() < 2 {
            return Ok(false);
        }
        Plan::change(self.workspace, |plan| plan.split(&task.key, &titles))?;
        let plan = self.plan_file.read_plan()?;
        for part in plan.find(&task.key).into_iter().flat_map(|task| plan.subtasks(task)) {
            self.state.note(&part.key, |record| (record.is_part, record.failure) = (true, Some(failure.to_owned())))?;
        }
        self.control.announce(LogLevel::Plain, &format!("It is split into {} tasks.", titles.len()));
        Ok(true)
    }

    /// Asks the model which tasks the goal still needs, once the check passes. The inner error means that there is no
    /// check, and the model finds the goal not reached but can name no task.
    pub async fn missing(&self, plan: &Plan) -> anyhow::Result<Result<Vec<String>, String>> {
        let records = self.state.records()?;
        let made: Vec<_> = plan.tasks.iter().rev().flat_map(|task| records.of(&task.key).files).collect();
        let sources = self.sources.sources(&plan.goal, &made, false);
        let values =
            json!({"goal": plan.goal, "tasks": listed(plan), "sources": sources, "check": self.settings.check});
        let schema = object(json!({"is_reached": {"type": "boolean"}, "missing": steps(0, 3)}));
        let Review { is_reached, missing } = self.driver.form("project-review.md", &values, schema).await?;
        let titles = if is_reached { Vec::new() } else { self.titles(missing, plan) };
        let is_lost = !is_reached && titles.is_empty() && self.settings.check.is_none();
        Ok(if is_lost {
            Err("the model says that the goal is not reached, but suggests no further task".into())
        } else {
            Ok(titles)
        })
    }

    pub async fn next_phase(&self, plan: &Plan) -> anyhow::Result<(String, Vec<String>)> {
        let values = json!({"goal": plan.goal, "tasks": listed(plan), "files": self.toolbox.workspace.context().context_for("").files});
        let Phase { name, tasks } = self.driver.form("project-next.md", &values, phase(0, 3)).await?;
        Ok((name, self.titles(tasks, plan)))
    }

    /// Converts phases to their names and task titles. Tasks for a file that does not exist yet are merged, because a
    /// new file is written in one go.
    fn tidy(&self, phases: Vec<Phase>, plan: &Plan) -> Vec<(String, Vec<String>)> {
        let mut kept: Vec<Phase> = Vec::new();
        for Phase { name, tasks } in phases {
            kept.push(Phase { name, tasks: Vec::new() });
            for step in tasks.into_iter().filter(|step| !self.is_idle(step)) {
                let is_new = matches!(self.workspace.find(&step.file), Ok(Found::Missing(_)));
                match kept.iter_mut().flat_map(|phase| &mut phase.tasks).find(|it| is_new && it.file == step.file) {
                    Some(first) if first.task.len() + step.task.len() > 300 => {}
                    Some(first) => first.task = format!("{}. {}", first.task.trim_end_matches('.'), step.task),
                    None => kept.last_mut().map_or((), |phase| phase.tasks.push(step)),
                }
            }
        }
        kept.into_iter()
            .map(|phase| (phase.name, self.titles(phase.tasks, plan)))
            .filter(|(_, titles)| !titles.is_empty())
            .collect()
    }

    /// True if a step should be dropped, because it is empty, only reads or checks, or would change a test.
    fn is_idle(&self, Step { file, task, only_checks }: &Step) -> bool {
        let is_test = matches!(self.workspace.find(file), Ok(Found::File(it) | Found::SameNameElsewhere(it)) if self.tests.contains(&it));
        is_test || *only_checks || task.trim().is_empty()
    }

    /// Converts steps to task titles that name their file, and drops those that the plan already has.
    fn titles(&self, steps: Vec<Step>, plan: &Plan) -> Vec<String> {
        let summary_line = |title: &str| claw_content::words::keywords(title).into_iter().collect::<BTreeSet<_>>();
        let mut known: BTreeSet<_> = plan.tasks.iter().map(|task| summary_line(&task.key.title)).collect();
        let titles = steps.into_iter().filter(|step| !self.is_idle(step)).map(|Step { file, task, .. }| {
            let file = file.trim().trim_matches('`');
            let is_file = regex!(r"^[\w./-]+$").is_match(file) && file.contains('.')
                || self.workspace.file_version(file).is_some();
            one_line(&if is_file && !task.contains(file) { format!("In {file}: {task}") } else { task })
        });
        titles.filter(|title| known.insert(summary_line(title))).collect()
    }
}

fn listed(plan: &Plan) -> String {
    let line =
        |task: &Task| format!("- [{}] {}", if task.status == TaskStatus::Done { 'x' } else { ' ' }, task.key.title);
    plan.tasks[plan.tasks.len().saturating_sub(SHOWN_TASKS)..].iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Builds the schema of an object whose `properties` are all required, in the order given.
pub fn object(properties: Value) -> Value {
    let names: Vec<_> = properties.as_object().into_iter().flat_map(|it| it.keys().cloned()).collect();
    json!({"type": "object", "properties": properties, "required": names, "additionalProperties": false})
}

pub fn string(characters: usize) -> Value {
    json!({"type": "string", "maxLength": characters})
}

fn steps(least: usize, most: usize) -> Value {
    json!({"type": "array", "items": object(json!({"file": string(80), "task": string(240), "only_checks": {"type": "boolean"}})), "minItems": least, "maxItems": most})
}

fn phase(least: usize, most: usize) -> Value {
    object(json!({"name": string(60), "tasks": steps(least, most)}))
}
