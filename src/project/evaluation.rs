//! Decides whether an attempt has passed, and detects changes to the tests that would invalidate the check.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::attempt::Attempt;
use super::checks::{Checks, Verdict};
use super::plan::Task;
use super::plugins::{Plugins, text};
use super::{Outcome, Plan, Project, ProjectState, Settings};
use claw_tools::Workspace;

/// The result of evaluating an attempt.
pub enum Finding {
    Passed,
    /// The work seems done, but the project's check failed before it and still fails. Later tasks should fix that.
    AwaitsCheck,
    Failed(String),
    Ends(Outcome),
}

/// Decides whether an attempt has passed.
pub struct Evaluator<'a> {
    settings: &'a Settings,
    workspace: &'a Workspace,
    tests: &'a BTreeSet<String>,
    state: &'a ProjectState,
    plugins: &'a Plugins<'a>,
    checks: &'a Checks<'a>,
}

impl<'a> Evaluator<'a> {
    pub fn new(project: &'a Project, plugins: &'a Plugins, checks: &'a Checks) -> Self {
        let Project { settings, workspace, tests, state, .. } = project;
        Self { settings, workspace, tests, state, plugins, checks }
    }

    pub async fn evaluate(
        &self,
        task: &Task,
        plan: &Plan,
        changes: &BTreeMap<String, String>,
        Attempt { output, trouble, .. }: &Attempt,
    ) -> anyhow::Result<Finding> {
        let told = self
            .plugins
            .tell("pre:eval", json!({"task": task.words, "check": task.check.as_deref().unwrap_or_default()}))
            .await;
        let (own_check, records) = (text(&told, "check"), self.state.records()?);
        let was_split = plan.subtasks(task).any(|part| records.of(&part.key).is_part);
        let passed_before = self.checks.passed_last_time();
        let whole = self.checks.check().await?;
        let mut awaits_check = false;
        let verdict: Verdict = match (whole, trouble.clone()) {
            (Err(reason), _) if passed_before => Err(reason),
            // Trouble fails the task only if the check already passed. A check that starts to pass is evidence of
            // success, however the agent ended.
            (Ok(()), Some(trouble)) if passed_before => Err(trouble),
            _ if !own_check.is_empty() => match self.checks.own_check(&own_check).await? {
                Some(verdict) => verdict,
                None => return Ok(Finding::Ends(Outcome::Refused)),
            },
            // A check that already passed proves nothing about a task that changed nothing.
            (Ok(()), _) if was_split || self.settings.check.is_some() && !(passed_before && changes.is_empty()) => {
                Ok(())
            }
            (Err(reason), trouble) if trouble.is_some() || !self.has_later(task, plan)? => Err(reason),
            (whole, _) => {
                awaits_check = whole.is_err();
                if was_split {
                    Ok(())
                } else {
                    self.checks.judge(task, changes, output.as_deref().unwrap_or_default()).await?
                }
            }
        };
        let reason = verdict.clone().err().unwrap_or_default();
        let told = self
            .plugins
            .tell("post:eval", json!({"task": task.words, "passed": verdict.is_ok(), "reason": reason}))
            .await;
        // A plugin can fail a task, but cannot make a failed one pass.
        Ok(match verdict.is_ok() && told["passed"] == true {
            true if awaits_check => Finding::AwaitsCheck,
            true => Finding::Passed,
            false => Finding::Failed(
                Some(text(&told, "reason")).filter(|it| !it.is_empty()).unwrap_or("a plugin has failed it".into()),
            ),
        })
    }

    /// True if another task is still to be worked on.
    fn has_later(&self, task: &Task, plan: &Plan) -> anyhow::Result<bool> {
        let records = self.state.records()?;
        Ok(plan.ready().any(|other| other.key != task.key && !records.of(&other.key).awaits_check))
    }

    pub fn test_hashes(&self) -> BTreeMap<String, String> {
        let hash = |path: &str| {
            Some(blake3::Hasher::new().update_reader(self.workspace.open_as_named(path).ok()?).ok()?.finalize())
        };
        self.tests.iter().map(|path| (path.clone(), hash(path).map(|it| it.to_string()).unwrap_or_default())).collect()
    }

    /// Returns an outcome that ends the run if a test file changed during an attempt, in this run or an earlier one.
    /// Otherwise it clears the stored hashes.
    pub fn tampering(&self) -> anyhow::Result<Option<Outcome>> {
        let (before, now) = (self.state.guarded_tests()?, self.test_hashes());
        let changed = before.iter().find(|&(path, hash)| !self.settings.edits_tests && now.get(path) != Some(hash));
        let Some((path, _)) = changed else { return self.state.guard_tests(BTreeMap::new()).map(|()| None) };
        let advice = "so the check proves nothing; restore it, or accept it with --edit-tests";
        Ok(Some(Outcome::Unfinished(format!("{path} has changed during a task, {advice}"))))
    }
}
