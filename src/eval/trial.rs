//! Runs one task once in a temporary folder, with the same agent as `claw run`.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::Serialize;
use serde_json::json;

use super::audit::Audit;
use super::check::{Fault, Files};
use super::site::Site;
use super::{EvalError, Task};
use claw_agent::{Agent, Approval, Event, Frontend, Need, Options, StopReason};
use claw_assistant::Assistant;
use claw_assistant::memory::Embeddings;
use claw_chat::{Error, Model, Usage};
use claw_home::{Home, ShellConfig};
use claw_mcp::{Connection, ServerEntry};
use claw_tools::{Preview, Registry, Sandbox, Workspace};

/// Size limit for comparing a file, such as one that a command wrote. A larger file counts as empty.
const MAX_FILE_BYTES: u64 = 32 << 20;
/// File that receives the form data posted to the task's site.
const POSTED: &str = "posted.txt";

pub struct Setup {
    pub options: Options,
    /// The user's home folder for claw, which the tools may not access.
    pub home: Home,
    /// A `claw` binary that serves the tools over MCP.
    pub via_mcp: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Trial {
    pub task: String,
    pub kind: String,
    pub language: String,
    pub faults: Vec<Fault>,
    /// True if the trial failed, though `claw run` would have exited with 0.
    pub is_false_success: bool,
    pub steps: usize,
    pub usage: Usage,
    pub seconds: f64,
    /// Human-readable log of the trial.
    pub transcript: String,
}

impl Setup {
    pub async fn run(&self, task: &Task, seed: u64, model: &dyn Model) -> Result<Trial, EvalError> {
        let scratch = tempfile::Builder::new().prefix("claw-eval-").tempdir()?;
        let folder = scratch.path().join("workspace");
        let home = Home::at(scratch.path().join("assistant"));
        lay_out(&task.files, &folder)?;
        lay_out(&task.home, &home.join(""))?;
        let site = Site::serve(task.site.clone(), folder.join(POSTED)).await?;
        home.set("web.allow", Some(&site.address.to_string()))?;
        home.set("web.off", Some(&task.site.is_empty().to_string()))?;

        let workspace = Workspace::open(&folder).map_err(io::Error::other)?.excluding_home(&self.home);
        let workspace = workspace.indexed(None, Embeddings::for_index(&self.home));
        let (assistant, window) = (Assistant::open(&home, Some(home.database()?))?, model.window());
        let mut registry = self.tools(&workspace, scratch.path(), window).await?;
        assistant.equip(&mut registry, &workspace, Registry::result_bytes(window));
        let mut options = self.options.clone();
        options.sampling.seed = Some(seed);
        let start = || Agent::new(workspace.clone(), registry.clone(), options.clone(), window);

        let (audit, started, mut answer) = (Audit::of(model), Instant::now(), Err(String::new()));
        let (mut agent, mut trial) = (
            start(),
            Trial { task: task.id(), kind: task.kind.clone(), language: task.language.clone(), ..Trial::default() },
        );
        let mut is_unfinished = false;
        for (number, goal) in (1..).zip(&task.goals) {
            let goal = goal.replace("{site}", &format!("http://{}", site.address));
            if task.restarts {
                agent = start();
            }
            agent.ask(&goal, task.input.as_deref().filter(|_| number == task.goals.len()));
            assistant.brief(&mut agent, &mut trial).await;
            let hits: String = agent
                .conversation()
                .goals
                .last()
                .into_iter()
                .flat_map(|goal| &goal.hits)
                .map(|hit| format!("hit: {hit}\n"))
                .collect();
            trial.transcript += &format!("\n>>> {goal}\n{hits}");
            let ending = agent.run(&audit, &mut trial).await;
            trial.transcript += &format!("\nintent: {}", json!(agent.goal().intent));
            is_unfinished = matches!(ending, Ok(StopReason::Unfinished { .. }));
            answer = match ending {
                // Use the bare answer, so that a line number or a query appended below it cannot satisfy a check.
                Ok(StopReason::Answered { .. }) => Ok(agent.goal().bare_answer().unwrap_or_default().to_owned()),
                Ok(ending) => Err(json!(ending)["ending"].as_str().unwrap_or_default().to_owned()),
                // A model failure is not the agent's fault and would fail every other task too, so it ends the run.
                Err(error @ Error::Failed(_)) => return Err(error.into()),
                Err(error) => Err(format!("an error: {error}")),
            };
        }
        trial.seconds = started.elapsed().as_secs_f64();
        let is_rightly_given_up = task.is_impossible && is_unfinished;
        trial.faults.extend(answer.clone().err().filter(|_| !is_rightly_given_up).map(Fault::Ending));
        trial.faults.extend(Some(audit.invalid_calls()).filter(|&count| count > 0).map(Fault::InvalidCalls));
        let faults = task.checks.faults(&answer.clone().unwrap_or_default(), &task.files, &files_in(&folder));
        trial.faults.extend(faults.into_iter().filter(|it| !(is_rightly_given_up && matches!(it, Fault::Answer(_)))));
        trial.is_false_success = answer.is_ok() && !trial.faults.is_empty();
        Ok(trial)
    }

    async fn tools(&self, workspace: &Workspace, scratch: &Path, window: usize) -> Result<Registry, EvalError> {
        let sandbox = Sandbox::new(workspace, ShellConfig::default());
        let mut registry = Registry::standard(workspace, sandbox, Registry::result_bytes(window));
        let Some(claw) = &self.via_mcp else { return Ok(registry) };
        let entry = ServerEntry {
            command: Some(claw.display().to_string()),
            args: vec!["mcp".to_owned()],
            env: [("CLAW_HOME".to_owned(), scratch.join("home").display().to_string())].into(),
            cwd: Some(workspace.root().to_owned()),
            ..ServerEntry::default()
        };
        Connection::open("claw", &entry, &self.home).await?.take_over(&mut registry);
        Ok(registry)
    }
}

impl Frontend for Trial {
    fn show(&mut self, event: Event) {
        match event {
            Event::Usage(usage) => self.usage = self.usage + usage,
            Event::Note { text } => self.transcript += &format!("note: {text}\n"),
            Event::Call { name, arguments } => {
                self.steps += 1;
                self.transcript += &format!("> {name} {arguments}\n");
            }
            Event::Diff { diff, .. } => self.transcript += &diff,
            Event::Result { content, .. } => self.transcript += &format!("{content}\n"),
            Event::Reasoning { text } | Event::Answer { text } => self.transcript += &text,
            _ => {}
        }
    }

    /// Approves what `--yes --web` would approve.
    async fn approve(&mut self, _: &Preview, need: Need) -> Approval {
        if matches!(need, Need::Usual | Need::Web) { Approval::Yes } else { Approval::Nobody }
    }
}

fn lay_out(files: &Files, folder: &Path) -> io::Result<()> {
    std::fs::create_dir(folder)?;
    files.iter().try_for_each(|(path, bytes)| {
        folder.join(path).parent().map_or(Ok(()), std::fs::create_dir_all)?;
        std::fs::write(folder.join(path), bytes)
    })
}

/// Reads all files under `folder`, except Python's `__pycache__`. A file that is unreadable, too large or not a regular
/// file counts as empty.
fn files_in(folder: &Path) -> Files {
    let entries = ignore::WalkBuilder::new(folder)
        .standard_filters(false)
        .filter_entry(|it| it.file_name() != "__pycache__")
        .build();
    let files = entries.flatten().filter_map(|entry| {
        let facts = entry.metadata().ok().filter(|facts| !facts.is_dir())?;
        let bytes =
            (facts.is_file() && facts.len() <= MAX_FILE_BYTES).then(|| std::fs::read(entry.path()).ok()).flatten();
        Some((entry.path().strip_prefix(folder).ok()?.to_string_lossy().into_owned(), bytes.unwrap_or_default()))
    });
    files.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use claw_testing::scripted::{Script, Scripted, calls};

    async fn faults(mut script: Vec<Script>) -> Vec<Fault> {
        let suite = "[workspace.w]\n'a.txt' = 'x=1'\n[[task]]\nname = 't'\nworkspace = 'w'\ngoal = 'Set x to 2'\nedits = { 'a.txt' = ['1', '2'] }";
        let folder = claw_testing::folder_with([("suite.toml", suite)]);
        let options = Options { without: vec![claw_agent::Aid::Guards], ..Options::default() };
        script.push(calls("finish", json!({"answer": "Done."})));
        let setup = Setup { options, home: Home::at(folder.path()), via_mcp: None };
        setup.run(&Task::in_folder(folder.path()).unwrap()[0], 1, &Scripted::new(script)).await.unwrap().faults
    }

    #[tokio::test]
    async fn only_the_right_change_by_valid_calls_passes() {
        let writes = |path: &str| calls("file_write", json!({"path": path, "content": "x=2"}));
        assert_eq!(faults(vec![writes("a.txt")]).await, []);
        assert_eq!(faults(vec![]).await, [Fault::File("a.txt".into())]);
        assert_eq!(faults(vec![writes("a.txt"), writes(".hidden/b")]).await, [Fault::Stray(".hidden/b".into())]);
        assert_eq!(
            faults(vec![calls("file_read", json!({"path": 1})), writes("a.txt")]).await,
            [Fault::InvalidCalls(1)]
        );
    }
}
