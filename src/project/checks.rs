//! Runs checks, asks the model for verdicts, and commits. Every command runs in the sandbox, since the agent may have
//! written the code that it executes.

use std::cell::Cell;
use std::collections::BTreeMap;

use anyhow::Context;
use serde::Deserialize;
use serde_json::json;

use super::agent_driver::{Driver, Watcher};
use super::plan::{self, Task};
use super::planning::{object, string};
use super::sources::Sources;
use super::{Control, LogLevel, Project, Settings};
use claw_agent::{Approval, Frontend, Need};
use claw_assistant::Toolbox;
use claw_tools::repair::output::digest;
use claw_tools::{Action, Preview, Workspace};

const CHECK_SECONDS: u64 = 600;
/// Maximum number of bytes of a diff or other evidence that the model is shown.
const EVIDENCE_BYTES: usize = 5000;

/// The result of a check or a judgement. The error is the reason for the failure, worded for the model.
pub type Verdict = Result<(), String>;

#[derive(Deserialize)]
struct ModelVerdict {
    reason: String,
    is_done: bool,
}

/// Runs the project's commands, and asks the model for verdicts.
pub struct Checks<'a> {
    settings: &'a Settings,
    workspace: &'a Workspace,
    toolbox: &'a Toolbox,
    control: &'a Control,
    driver: &'a Driver<'a>,
    sources: &'a Sources<'a>,
    passed: Cell<bool>,
}

impl<'a> Checks<'a> {
    pub fn new(project: &'a Project, driver: &'a Driver, sources: &'a Sources) -> Self {
        let Project { settings, workspace, toolbox, control, .. } = project;
        Self { settings, workspace, toolbox, control, driver, sources, passed: Cell::new(false) }
    }

    /// Runs the `--check` command. Passes if there is none.
    pub async fn check(&self) -> anyhow::Result<Verdict> {
        let verdict = match &self.settings.check {
            Some(command) => self.run_check(command, self.command(command)?).await,
            None => Ok(()),
        };
        self.passed.set(verdict.is_ok());
        Ok(verdict)
    }

    /// True if the `--check` command passed when it was last run.
    pub fn passed_last_time(&self) -> bool {
        self.passed.get()
    }

    /// Runs a task's own check command, and returns `None` if approval is refused. Anyone may have written the plan, so
    /// its commands need the same approval as the agent's.
    pub async fn own_check(&self, command: &str) -> anyhow::Result<Option<Verdict>> {
        let (action, mut watcher) = (self.command(command)?, Watcher(self.driver));
        let need = Need::of(&action).unwrap_or(Need::Usual);
        if let Some(preview) = &action.preview {
            watcher.show(preview.clone().into());
            if watcher.approve(preview, need).await != Approval::Yes {
                return Ok(None);
            }
        }
        Ok(Some(self.run_check(command, action).await))
    }

    async fn run_check(&self, command: &str, action: Action) -> Verdict {
        self.driver.doing("checking");
        let output = action.run_in(&self.driver.turn()).await.unwrap_or_else(|error| error.to_string().into());
        if output.succeeded == Some(true) {
            self.control.log(LogLevel::Detail, "The check passes.");
            return Ok(());
        }
        let text = match output.withheld {
            Some(withheld) if self.is_released(&withheld.paths).await => withheld.text,
            _ => output.text,
        };
        let output = digest(&text.replace(&format!("{}/", self.workspace.key()), ""));
        self.control.log(LogLevel::Detail, &output);
        Err(format!("`{command}` fails:\n{output}"))
    }

    /// Asks for approval to show the model the output of a check that read these secret files. Returns true if granted.
    async fn is_released(&self, paths: &[String]) -> bool {
        for preview in paths.iter().cloned().map(Preview::Secret) {
            Watcher(self.driver).show(preview.clone().into());
            if Watcher(self.driver).approve(&preview, Need::Secret).await != Approval::Yes {
                return false;
            }
        }
        true
    }

    /// Asks the model whether the diff completes the task. If nothing has changed, it judges the files that the task
    /// names.
    pub async fn judge(
        &self,
        task: &Task,
        changes: &BTreeMap<String, String>,
        output: &str,
    ) -> anyhow::Result<Verdict> {
        let diff: String = changes.values().map(String::as_str).collect();
        let evidence = match diff.is_empty() {
            true => format!("{}{output}", self.sources.sources(&task.words, &[], false)),
            false => format!("The changes:\n{diff}\n{output}"),
        };
        if evidence.trim().is_empty() {
            return Ok(Err("nothing was changed, and nothing was run".into()));
        }
        self.driver.doing("judging");
        let mut shown = evidence[..evidence.floor_char_boundary(EVIDENCE_BYTES)].trim().to_owned();
        if evidence.len() > EVIDENCE_BYTES {
            let files = changes.keys().cloned().collect::<Vec<_>>().join(", ");
            shown += &format!("\n(This is only the start. These files have changed: {files:.500})");
            let warning = format!(
                "The verdict rests on the first {EVIDENCE_BYTES} of {} bytes; a check would see all.",
                evidence.len()
            );
            self.control.log(LogLevel::Bad, &warning);
        }
        let values = json!({"task": task.words, "evidence": shown});
        let schema = object(json!({"reason": string(240), "is_done": {"type": "boolean"}}));
        let ModelVerdict { reason, is_done } = self.driver.form("project-verdict.md", &values, schema).await?;
        Ok(is_done.then_some(()).ok_or(reason))
    }

    /// Commits only `files` and the plan, whatever else the user has changed or staged.
    pub async fn commit(&self, title: &str, files: &[String]) -> anyhow::Result<()> {
        let paths = shlex::try_join(files.iter().map(String::as_str).chain([plan::path(self.workspace).as_str()]))?;
        let subject = console::truncate_str(title, 72, "…");
        let (list, message) =
            (r#"--pathspec-from-file="$TMPDIR/paths" --pathspec-file-nul"#, shlex::try_quote(&subject)?);
        let script = format!(
            r#"export GIT_LITERAL_PATHSPECS=1; git ls-files -zco --exclude-standard -- {paths} >"$TMPDIR/paths" || exit
            test -s "$TMPDIR/paths" || exit 0; git add -A {list} && git commit -qm {message} {list}"#
        );
        let output = self.command(&script)?.run_in(&self.driver.turn()).await?;
        anyhow::ensure!(output.succeeded == Some(true), "{}", digest(&output.text));
        Ok(())
    }

    fn command(&self, command: &str) -> anyhow::Result<Action> {
        let registry = self.toolbox.registry(None);
        let shell = registry.get("shell_run").context("there is no shell")?;
        Ok(shell.plan(&json!({"command": command, "timeout": CHECK_SECONDS}))?)
    }
}
