//! Implements `claw project`, which turns a goal into a plan and has the agent do its tasks one by one, each in a fresh
//! context.
//!
//! The plan file holds the state. It is read again before each step, so the user may edit it at any time.

#[macro_use]
extern crate claw_util;

mod agent_driver;
mod attempt;
mod checks;
mod control;
mod cycle;
mod evaluation;
mod external_agent;
pub mod mcp;
mod notification;
pub mod overrides;
mod plan;
mod plan_file;
mod planning;
mod plugins;
mod rate_limit;
mod rewrite;
mod sources;
mod state;
mod task;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;

use claw_tools::Snapshot;

pub use control::{Control, Line, LogLevel, Status};
pub use notification::Notifier;
pub use plan::{FILE, Plan, TaskStatus};
pub use state::ProjectState;

use claw_agent::{Advisor, ApprovalPolicy, Options};
use claw_assistant::{ToolSet, Toolbox};
use claw_chat::Model;
use claw_tools::Workspace;
pub use cycle::run;

#[derive(Clone, Default)]
pub struct Settings {
    /// The goal to plan for. `None` continues the existing plan.
    pub goal: Option<String>,
    pub check: Option<String>,
    pub executor: Option<String>,
    pub is_plan_only: bool,
    pub edits_tests: bool,
    pub commits: bool,
    pub max_tasks: Option<usize>,
    pub max_time: Option<Duration>,
}

pub struct Project {
    pub settings: Settings,
    pub model: Arc<dyn Model>,
    pub options: Options,
    pub advisor: Option<Advisor>,
    pub approval_policy: ApprovalPolicy,
    /// The unrestricted workspace, for claw's own use. The toolbox's workspace protects the plan and the tests.
    pub workspace: Workspace,
    pub toolbox: Toolbox,
    pub tool_set: ToolSet,
    /// The files that determine the check's result, which no task may change.
    pub tests: BTreeSet<String>,
    pub plugins: Vec<overrides::Plugin>,
    pub state: ProjectState,
    pub control: Arc<Control>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    Planned,
    Complete,
    /// The run stopped before the goal was reached, for the given reason.
    Unfinished(String),
    /// A change or command was not approved.
    Refused,
    Interrupted,
}

impl Outcome {
    pub fn describe(&self) -> String {
        match self {
            Self::Planned => format!("The plan is in {FILE}. Edit it as you like; `claw project` works through it."),
            Self::Complete => "The project is complete.".into(),
            Self::Unfinished(reason) => format!("The project is unfinished: {reason}."),
            Self::Refused => {
                "The project is unfinished: a step was not approved; --yes approves changes and commands.".into()
            }
            Self::Interrupted => "The project is interrupted; `claw project` goes on with it.".into(),
        }
    }
}

/// Returns the workspace's files that look like tests, plus the script that the `check` command runs, if any.
pub fn tests_in(workspace: &Workspace, check: &str) -> BTreeSet<String> {
    let script =
        regex!(r"(?i)^\s*(?:\./|(?:ba)?sh +)(\S+)").captures(check).map(|it| it[1].trim_start_matches("./").to_owned());
    Snapshot::of(workspace)
        .paths()
        .filter(|&path| claw_content::code::is_test(path) || script.as_ref() == Some(path))
        .cloned()
        .collect()
}

/// Fails if the project cannot start or has nothing to do, which is worth knowing before a model is loaded.
pub fn check_start(workspace: &Workspace, settings: &Settings) -> anyhow::Result<()> {
    if settings.commits && !workspace.root().join(".git").is_dir() {
        anyhow::bail!("--commit needs this folder to be the top of a git repository; run `git init`, or go there");
    }
    let same = |one: &str, other: &str| one.split_whitespace().eq(other.split_whitespace());
    match (Plan::read(workspace)?, &settings.goal) {
        (Some(plan), Some(goal)) if !plan.goal.is_empty() && !same(&plan.goal, goal) => {
            anyhow::bail!("{FILE} has another goal; run `claw project` alone to go on with that, or move the file away")
        }
        (Some(plan), None) if plan.tasks.is_empty() && plan.goal.is_empty() => {
            anyhow::bail!("{FILE} has no task; write each as `- [ ] what to do`, or give a goal")
        }
        (None, goal) => goal
            .as_ref()
            .map(drop)
            .with_context(|| format!("there is no {FILE}; give a goal, as in `claw project \"Write a parser\"`")),
        _ => Ok(()),
    }
}
