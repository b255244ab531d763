//! The `file_repair` and `file_repair_command` tools. They try repairs in a copy of the workspace, and offer the one
//! that makes the command pass.

mod command;
mod copy;
pub mod output;
mod suspects;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};

use self::copy::{Run, WorkingCopy};
use self::suspects::{Analysis, Suspect};
use super::arguments::{self, Parameter::Text};
use super::intent::code::{CodeFile, edited};
use super::intent::rewrite::{breaks, differences};
use super::intent::unblocked;
use super::shell::ShellRun;
use super::target::Target;
use super::{Action, Context, Effect, Output, Sandbox, Tool, ToolError, Workspace, changes};
use claw_chat::{Message, Request, Sampling, ToolSpec};
use claw_content::code::Source;
use claw_prompts::fenced;

/// Number of top suspects in which mutations that undo common mistakes are tried.
const MUTATED_SUSPECTS: usize = 8;
/// Time limits for trying mutations: before the model's attempts, and after them.
const MUTATION_TIMES: [Duration; 2] = [Duration::from_secs(20), Duration::from_secs(60)];
/// The model's attempts. Each has the suspect's rank, whether the model first explains the bug and then gives one line,
/// and the temperature.
const TRIES: [(usize, bool, f32); 6] =
    [(0, true, 0.0), (0, false, 0.0), (1, true, 0.0), (0, true, 0.9), (2, true, 0.0), (1, true, 0.9)];
/// Maximum number of rounds. Each round builds on a repair that made more tests pass.
const MAX_ROUNDS: usize = 3;
const MAX_UNIT_BYTES: usize = 3000;
/// A function up to this size is shown with its comments, which say what it should do.
const COMMENTED_BYTES: usize = 700;
const MAX_EXPLANATION_TOKENS: usize = 70;
/// Number of tokens that a repair may use beyond one for every three bytes of the old code.
const MAX_ADDED_TOKENS: usize = 100;

pub struct FileRepair {
    pub workspace: Workspace,
    pub sandbox: Arc<Sandbox>,
    /// True for `file_repair_command`. `file_repair` takes no command, because a small model would make one up for the
    /// tests if it could.
    pub takes_command: bool,
}

/// The state of a search for a repair.
struct Repair<'a> {
    context: Context<'a>,
    copy: WorkingCopy,
    /// The new text of each file whose change has been kept.
    kept: BTreeMap<String, String>,
    tried: HashSet<blake3::Hash>,
}

impl Tool for FileRepair {
    fn spec(&self) -> ToolSpec {
        match self.takes_command {
            true => arguments::spec(
                "file_repair_command",
                "Fix the bug that makes another command fail.",
                "",
                &[Text("command")],
            ),
            false => arguments::spec("file_repair", "Run the tests, and fix the bug that makes them fail.", "", &[]),
        }
    }

    fn effect(&self) -> Effect {
        Effect::Run
    }

    fn plan_with<'a>(
        &'a self,
        arguments: &'a Value,
        context: Context<'a>,
    ) -> LocalBoxFuture<'a, Result<Action, ToolError>> {
        Box::pin(self.repair(arguments, context))
    }
}

impl FileRepair {
    async fn repair(&self, arguments: &Value, context: Context<'_>) -> Result<Action, ToolError> {
        let command = match self.takes_command {
            true => arguments::text(arguments, "command")?.trim().to_owned(),
            false => command::for_tests(&self.workspace).ok_or_else(|| {
                ToolError::Other(
                    "No tests were found. Use file_repair_command or file_change, or tell the user.".to_owned(),
                )
            })?,
        };
        let command = command.as_str();
        let shell = ShellRun { workspace: self.workspace.clone(), sandbox: self.sandbox.clone(), max_bytes: 0 };
        context.have_approved(&shell.plan(&json!({ "command": command }))?).await?;

        let (workspace, sandbox, script) = (self.workspace.clone(), self.sandbox.clone(), command.to_owned());
        let mut copy = unblocked(move || WorkingCopy::of(&workspace, &sandbox, script)).await?;
        let first = copy.first_run().await?;
        let reported = |output: Output| Ok(Action::reporting(None, async { Ok(output) }));
        if first.passes {
            let text =
                format!("`{command}` passes already. Tell the user, or use file_change if something else is wrong.");
            return reported(Output { succeeded: Some(true), ..text.into() });
        }
        let mut repair = Repair { context, copy, kept: BTreeMap::new(), tried: HashSet::new() };
        let analysis = repair.analysis(&first).await?;
        if first.is_not_started || analysis.suspects.is_empty() {
            let output = output::digest(&first.output);
            return Err(ToolError::Other(format!(
                "`{command}` fails, but in no code here:\n{output:.500}\nTell the user."
            )));
        }
        let failure = analysis.failure.clone();
        if repair.search(first, analysis).await? {
            repair.copy.check_is_current(repair.kept.keys())?;
            return self.offer(repair.kept, command);
        }
        let text =
            format!("{} repairs were tried, and none passes. No file was changed.\n{failure}", repair.tried.len());
        repair.context.note(text.clone());
        reported(Output { succeeded: Some(false), failing: Some(command.to_owned()), ..text.into() })
    }

    /// Returns the action that applies the repair to the real workspace.
    fn offer(&self, kept: BTreeMap<String, String>, command: &str) -> Result<Action, ToolError> {
        let mut changes = Vec::new();
        let mut report = String::new();
        for (path, text) in kept {
            let target = Target::existing(&self.workspace, &path)?;
            let mut document = target.document.clone();
            let old = String::from_utf8_lossy(&target.document.body).into_owned();
            let new: Vec<_> = text.lines().map(String::from).collect();
            for (lines, content) in differences(&old.lines().collect::<Vec<_>>(), &new).into_iter().rev() {
                if !document.can_hold(&content) {
                    return Err(ToolError::NotUtf8(path));
                }
                document.body = document.with_lines(lines, &content).expect("an edit lies inside the file");
            }
            report += &format!("{}\n", super::edit::report(&path, &target.document.body, &document.body, 600));
            changes.push(target.with_body(&document.body)?);
        }
        let preview = changes::preview(&changes);
        let action =
            self.workspace.editor().changing(changes, preview, format!("{report}With that, `{command}` passes."))?;
        let action = action.within(|work| async { Ok(Output { succeeded: Some(true), ..work.await? }) });
        Ok(Action { must_know: Vec::new(), ..action })
    }
}

impl Repair<'_> {
    /// Searches for a repair, and returns true if the kept changes make the command pass.
    async fn search(&mut self, mut failure: Run, mut analysis: Analysis) -> Result<bool, ToolError> {
        for _ in 0..MAX_ROUNDS {
            if analysis.suspects.is_empty() {
                break;
            }
            if self.try_mutants(&analysis, MUTATION_TIMES[0]).await? {
                return Ok(true);
            }
            match self.try_model(&failure, &analysis).await? {
                Some(run) if run.passes => return Ok(true),
                Some(run) => failure = run,
                None => return self.try_mutants(&analysis, MUTATION_TIMES[1]).await,
            }
            analysis = self.analysis(&failure).await?;
        }
        Ok(false)
    }

    async fn analysis(&self, run: &Run) -> Result<Analysis, ToolError> {
        let (workspace, output, command) = (self.copy.workspace.clone(), run.output.clone(), self.copy.command.clone());
        unblocked(move || Ok(Analysis::of(&workspace, &output, &command))).await
    }

    async fn try_mutants(&mut self, analysis: &Analysis, time: Duration) -> Result<bool, ToolError> {
        let mut candidates = Vec::new();
        for suspect in analysis.suspects.iter().take(MUTATED_SUSPECTS) {
            let text = Arc::new(self.copy.text(&suspect.path)?);
            let mutants = Source::parse(&suspect.path, &text)
                .map(|it| claw_content::code::mutants(&it, &suspect.lines))
                .unwrap_or_default();
            for mutant in mutants {
                let nearness = if suspect.named_lines.contains(&mutant.line) { 2.0 } else { 1.0 };
                candidates.push((
                    suspect.score.powi(2) * nearness / (1.0 + 0.4 * f64::from(mutant.cost)),
                    suspect,
                    text.clone(),
                    mutant,
                ));
            }
        }
        candidates.sort_by(|one, other| other.0.total_cmp(&one.0));
        self.context.note(format!("Trying common slips in a copy, first in {}.", analysis.suspects[0].title()));
        let deadline = Instant::now() + time;
        for (_, suspect, text, mutant) in candidates.into_iter().take_while(|_| Instant::now() < deadline) {
            let run = self.attempt(&suspect.path, &text, mutant.applied_to(&text), None).await?;
            if run.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Tries the model's repairs in turn. Returns the run of the first one that passes or makes more tests pass, or
    /// `None` if none does.
    async fn try_model(&mut self, failure: &Run, analysis: &Analysis) -> Result<Option<Run>, ToolError> {
        for (seed, (rank, explains, temperature)) in (1..).zip(TRIES) {
            let suspect = &analysis.suspects[rank % analysis.suspects.len()];
            let temperature = if rank < analysis.suspects.len() { temperature } else { 0.8 };
            self.context.note(format!("Trying repair {seed} of {} in a copy: {}.", TRIES.len(), suspect.title()));
            let old = self.copy.text(&suspect.path)?;
            let sampling = Sampling { temperature: Some(temperature), seed: Some(seed), ..Sampling::default() };
            let Some(new) = self.propose(suspect, &old, analysis, explains, sampling).await? else { continue };
            if let Some(run) = self.attempt(&suspect.path, &old, new, Some(failure)).await? {
                return Ok(Some(run));
            }
        }
        Ok(None)
    }

    async fn propose(
        &mut self,
        suspect: &Suspect,
        old: &str,
        analysis: &Analysis,
        explains: bool,
        sampling: Sampling,
    ) -> Result<Option<String>, ToolError> {
        let Some(code) = CodeFile::new(&suspect.path, old) else { return Ok(None) };
        let line = suspect.named_lines.first().copied().unwrap_or(suspect.lines.start);
        let unit = code.unit_at(line, MAX_UNIT_BYTES);
        let whole = old.lines().skip(unit.lines.start).take(unit.lines.len()).collect::<Vec<_>>().join("\n");
        let shown = if whole.len() <= COMMENTED_BYTES { whole } else { code.shown(&unit) };
        // The failure is not put in a code block, or the model would echo that block.
        let values =
            json!({"path": suspect.path, "code": fenced(&shown), "failure": analysis.failure, "explains": explains});
        let mut messages = vec![self.context.prompt("file-repair.md", self.context.request, values)?];
        if explains {
            let (stop, max_tokens) = (vec!["\n".to_owned()], Some(MAX_EXPLANATION_TOKENS));
            let request = Request { messages: messages.clone(), sampling, stop, max_tokens, ..Request::default() };
            messages.push(Message::Assistant(self.context.model.complete(request).await?.reply));
            messages.push(self.context.prompt("file-line.md", self.context.request, json!({}))?);
        }
        let request =
            Request { messages, sampling, max_tokens: Some(shown.len() / 3 + MAX_ADDED_TOKENS), ..Request::default() };
        let block = self.context.model.block_until(request, "```", "\n```").await?;
        Ok(block.map(|block| edited(old, &code.edits_for(&unit, &block))))
    }

    /// Runs the command with a file's new text. If it passes, or more tests pass than in `failure`, keeps the text and
    /// returns the run. Otherwise leaves the old text in place and returns `None`.
    async fn attempt(
        &mut self,
        path: &str,
        old: &str,
        new: String,
        failure: Option<&Run>,
    ) -> Result<Option<Run>, ToolError> {
        let is_same = new.lines().eq(old.lines());
        if is_same || breaks(path, old, &new) || !self.tried.insert(blake3::hash(format!("{path}\0{new}").as_bytes())) {
            return Ok(None);
        }
        self.copy.write(path, &new)?;
        let run = if failure.is_some() { Some(self.copy.run().await?) } else { self.copy.run_if_promising().await? };
        let is_better = |run: &Run| {
            failure.is_some_and(|it| {
                output::passes(&it.output).is_some_and(|before| output::passes(&run.output) > Some(before))
            })
        };
        let run = run.filter(|run| run.passes || is_better(run));
        match run {
            Some(_) => drop(self.kept.insert(path.to_owned(), new)),
            None => self.copy.write(path, old)?,
        }
        Ok(run)
    }
}
