//! Runs one attempt at a task, in a fresh context.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;

use super::agent_driver::{Driver, Watcher};
use super::external_agent::ExternalAgent;
use super::plan::Task;
use super::plugins::{Plugins, text};
use super::rewrite::Rewrite;
use super::sources::Sources;
use super::state::Record;
use super::{Control, LogLevel, Plan, Project, ProjectState, Settings, TaskStatus};
use claw_agent::{Advisor, Call, Intent, Options, StopReason};
use claw_assistant::{ToolSet, Toolbox};
use claw_chat::{Error, Model, Sampling};
use claw_content::code::Source;
use claw_tools::repair::output;
use claw_tools::{Effect, Workspace};

/// Number of most recently finished tasks that the prompt lists.
const EARLIER_TASKS: usize = 8;
/// Sampling temperatures for the first two attempts and for later ones. At the low temperature, a later attempt would
/// repeat the same failure.
const TEMPERATURES: [f32; 2] = [0.2, 0.7];
/// Maximum size of a file that is rewritten whole, which takes about three minutes on a slow CPU.
const MAX_REWRITTEN_BYTES: usize = 4000;
const REPAIR: &str = "file_repair_command";

/// The result of one attempt at a task.
#[derive(Default)]
pub struct Attempt {
    pub answer: String,
    /// Why the attempt failed, if the agent gave no answer or the executor exited with an error.
    pub trouble: Option<String>,
    /// Output of the commands that the attempt ran, or `None` if it ran none. Commands may have changed any file.
    pub output: Option<String>,
    pub is_refused: bool,
}

/// Makes attempts at tasks.
pub struct Worker<'a> {
    settings: &'a Settings,
    model: &'a Arc<dyn Model>,
    options: &'a Options,
    advisor: &'a Option<Advisor>,
    workspace: &'a Workspace,
    toolbox: &'a Toolbox,
    tool_set: &'a ToolSet,
    tests: &'a BTreeSet<String>,
    state: &'a ProjectState,
    control: &'a Control,
    driver: &'a Driver<'a>,
    sources: &'a Sources<'a>,
    plugins: &'a Plugins<'a>,
    external_agent: &'a ExternalAgent<'a>,
}

impl<'a> Worker<'a> {
    pub fn new(
        project: &'a Project,
        driver: &'a Driver,
        sources: &'a Sources,
        plugins: &'a Plugins,
        external_agent: &'a ExternalAgent,
    ) -> Self {
        let Project { settings, model, options, advisor, workspace, toolbox, tool_set, tests, state, control, .. } =
            project;
        Self {
            settings,
            model,
            options,
            advisor,
            workspace,
            toolbox,
            tool_set,
            tests,
            state,
            control,
            driver,
            sources,
            plugins,
            external_agent,
        }
    }

    /// Returns the one small file that a task is about writing, or `None` if the task does not suit a whole-file
    /// rewrite.
    pub async fn target(&self, words: &str) -> Option<String> {
        let found = self.toolbox.workspace.context().context_for(words);
        let mut files = found.named.into_iter().chain(found.absent).filter(|path| !self.tests.contains(path));
        let (first, is_alone) = (files.next(), files.next().is_none());
        // A plan names a task's file as "In FILE: ...".
        let opening = words.strip_prefix("In ").and_then(|rest| rest.split_once(": ")).map(|(path, _)| path.to_owned());
        let path = opening.filter(|path| !path.contains(' ')).or(first.filter(|_| is_alone));
        let path = path.filter(|path| !self.tests.contains(path))?;
        // A file that contains code fences cannot be told apart from the code block around it.
        let old = self.toolbox.workspace.editor().text(&path).ok()?.unwrap_or_default();
        let is_fit = old.len() <= MAX_REWRITTEN_BYTES
            && !old.contains("```")
            && !regex!(r"(?i)\.(?:md|markdown)$").is_match(&path);
        let can_write = is_fit && self.tool_set.registry.get("file_write").is_some();
        (can_write && self.driver.agrees("writes_file", &format!("File: {path}\nTask: {words}")).await).then_some(path)
    }

    pub async fn execute(&self, task: &Task, plan: &Plan, record: &Record) -> anyhow::Result<Attempt> {
        let told = self
            .plugins
            .tell("pre:exec", json!({"task": task.words, "notes": "", "attempt": record.failures + 1}))
            .await;
        let (words, records) = (text(&told, "task"), self.state.records()?);
        let earlier = plan
            .tasks
            .iter()
            .map(|it| (it, records.of(&it.key)))
            .filter(|(it, record)| it.status == TaskStatus::Done || record.awaits_check);
        let earlier: Vec<_> = earlier.collect();
        let earlier = &earlier[earlier.len().saturating_sub(EARLIER_TASKS)..];
        let line = |(task, record): &(&Task, Record)| match record.files.is_empty() {
            true => format!("- {:.120}", task.key.title),
            false => format!("- {:.120} (changed {:.120})", task.key.title, record.files.join(", ")),
        };
        let made: Vec<_> =
            record.files.iter().chain(earlier.iter().rev().flat_map(|(_, record)| &record.files)).cloned().collect();
        let executor = self.settings.executor.as_ref();
        let target = if executor.is_none() { self.target(&words).await } else { None };
        let old = target.as_ref().and_then(|path| self.workspace.editor().text(path).ok()?);
        let failure = record.failure.as_deref().unwrap_or_default();
        let is_code = target.as_ref().zip(old.as_ref()).is_some_and(|(path, old)| Source::parse(path, old).is_some());
        let can_repair = is_code && output::passes(failure).is_some() && self.tool_set.registry.get(REPAIR).is_some();
        if let Some(check) =
            task.check.as_ref().or(self.settings.check.as_ref()).filter(|_| can_repair && record.failures % 2 == 1)
        {
            return self.repair(&words, check).await;
        }
        // A small model tends to repeat the code that it is shown, so the file that this task created is left out.
        let dropped = target.as_deref().filter(|&path| record.created.iter().any(|it| it == path));
        let shown: Vec<_> = target.iter().cloned().chain(made).collect();
        let sources = self.sources.sources_without(&words, &shown, true, dropped);
        let values = json!({
            "brief": plan.brief, "goal": plan.goal, "earlier": earlier.iter().map(line).collect::<Vec<_>>().join("\n"),
            "notes": told["notes"], "sources": sources, "failure": failure, "is_fresh": dropped.is_some(),
        });
        let context = self.driver.prompt("project-task.md", &values)?;
        if let Some(command) = executor {
            let prompt = format!("{context}\n\nDo only this task, and leave {} alone: {words}\n", super::FILE);
            let report = self.external_agent.hand_over(command, &prompt).await?;
            return Ok(Attempt {
                answer: report.output,
                trouble: report.trouble,
                output: Some(String::new()),
                is_refused: false,
            });
        }
        let old = old.filter(|_| dropped.is_none());
        // The model must not replace a file whose contents it has not seen.
        let target = target.filter(|_| old.as_ref().is_none_or(|old| sources.contains(old.trim_end())));
        let rewrite = target.map(|path| Rewrite { ends: self.sources.ends_of(&path), path, old });
        self.work_on(&words, &context, rewrite, record).await
    }

    /// Makes an attempt with the `file_repair_command` tool, which changes the files only if the check then passes.
    async fn repair(&self, words: &str, check: &str) -> anyhow::Result<Attempt> {
        let mut agent =
            self.toolbox.agent(self.tool_set.registry.clone(), self.options.clone(), self.model.window(), None);
        agent.ask(words, Some(check));
        agent.join(self.driver.turn());
        let call = Call { name: REPAIR.to_owned(), arguments: json!({ "command": check }) };
        let is_refused = !agent.execute_call(call, &self.driver.pausable(), &mut Watcher(self.driver)).await;
        let answer = agent.goal().steps.last().map(|step| step.result.clone()).unwrap_or_default();
        if !is_refused {
            agent.report(answer.clone(), &mut Watcher(self.driver));
        }
        Ok(Attempt { answer, is_refused, ..Attempt::default() })
    }

    async fn work_on(
        &self,
        words: &str,
        context: &str,
        rewrite: Option<Rewrite>,
        record: &Record,
    ) -> anyhow::Result<Attempt> {
        let Sampling { temperature, seed, .. } = self.options.sampling;
        let temperature = temperature.or(Some(TEMPERATURES[usize::from(record.failures > 1)]));
        let seed = seed.map(|seed| seed.wrapping_add(record.failures as u64));
        let options =
            Options { sampling: Sampling { temperature, seed, ..self.options.sampling }, ..self.options.clone() };
        let agent = self.toolbox.agent(self.tool_set.registry.clone(), options.clone(), self.model.window(), None);
        let mut agent = agent.advised_by(self.advisor.clone());
        agent.ask(words, Some(context));
        agent.join(self.driver.turn());
        agent.goal().is_delegated = !self.settings.goal.as_deref().is_some_and(|goal| goal.contains(words));
        // Use the default intent: the context is not a subject to reply about, and the project judges the work itself.
        agent.goal().intent = Some(Intent::default());
        let work = async {
            if let Some(rewrite) = &rewrite
                && let Some(ending) = rewrite.run(self.driver, &options, &mut agent).await?
            {
                return Ok(ending);
            }
            self.driver.drive(&mut agent).await
        };
        let mut attempt = Attempt::default();
        match work.await {
            Ok(StopReason::Answered { answer }) => attempt.answer = answer,
            Ok(StopReason::Refused) => attempt.is_refused = true,
            Ok(ending) => attempt.trouble = ending.error_message().map(String::from),
            // End the whole run, because every other task would fail in the same way.
            Err(error @ Error::Failed(_)) => return Err(error.into()),
            Err(error) => attempt.trouble = Some(error.to_string()),
        }
        self.control.log(LogLevel::Plain, &attempt.answer);
        let is_command = |name: &str| self.tool_set.registry.get(name).is_some_and(|tool| tool.effect() == Effect::Run);
        let commands = agent.goal().steps.iter().filter(|step| is_command(&step.call.name));
        let output =
            commands.map(|step| format!("{}\n{}\n", step.call.arguments, step.result)).reduce(|all, next| all + &next);
        Ok(Attempt { output, ..attempt })
    }
}
