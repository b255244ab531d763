//! Runs the programs in the home's `hooks` folder. Each gets every event as a line of JSON on its standard input.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};

use super::hook_failure::{Exit, HookFailure};
use claw_chat::ToolSpec;
use claw_home::{Home, log};
use claw_tools::{Action, Effect, Finished, Registry, Tool, ToolError, exchange, launch};
use claw_util::os;

pub const FOLDER: &str = "hooks";
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct Hooks {
    home: Home,
    /// Fields that are sent with every event, in addition to its own details.
    context: Value,
}

struct Hooked(Arc<dyn Tool>, Hooks);

impl Hooks {
    pub fn of(home: &Home, context: Value) -> Self {
        Self { home: home.clone(), context }
    }

    /// Returns the hook programs, sorted by name. Hidden files and editors' backups are skipped.
    pub fn programs(&self) -> Vec<PathBuf> {
        let entries = self.home.join(FOLDER).read_dir().into_iter().flatten().flatten();
        let named = entries.filter(|entry| !regex!(r"^\.|~$").is_match(&entry.file_name().to_string_lossy()));
        let mut programs: Vec<_> = named.map(|entry| entry.path()).filter(|path| launch::is_program(path)).collect();
        programs.sort();
        programs
    }

    /// Sends an event to every hook. A hook that fails or times out causes only a warning.
    pub async fn tell(&self, event: &str, details: Value) {
        for (program, fault) in self.faults_of(event, details).await {
            log::warn(&format!("the hook {} is skipped: {fault:#}", program.display()));
        }
    }

    /// Sends an event to every hook, and returns those that failed, each with its error.
    pub async fn faults_of(&self, event: &str, details: Value) -> Vec<(PathBuf, anyhow::Error)> {
        let (mut message, mut faults) = (json!({"version": 1, "event": event}), Vec::new());
        let fields = [&self.context, &details].into_iter().filter_map(Value::as_object).flatten();
        fields.for_each(|(key, value)| message[key] = value.clone());
        for program in self.programs() {
            let outcome = call(&program, &self.home.join(FOLDER), &message, PATIENCE).await;
            HookFailure::note(&self.home, &program, &message, outcome.as_ref().err());
            faults.extend(outcome.err().map(|fault| (program, fault)));
        }
        faults
    }

    /// Wraps every tool in `registry`, so that the hooks get an event before and after each call.
    pub fn watch(&self, registry: &mut Registry) {
        registry.wrap(|tool| Hooked(tool, self.clone()));
    }
}

/// Runs a program with `message` on its standard input, and returns what it prints. Any process that it starts is
/// killed when it ends.
pub async fn call(program: &Path, folder: &Path, message: &Value, patience: Duration) -> anyhow::Result<String> {
    let mut command = launch::command(program);
    os::new_process_group(
        command.current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()),
    );
    let child = launch::start(|| command.spawn()).context("it does not start; check its first line")?;
    let finished = exchange(child, &format!("{message}\n"), MAX_OUTPUT_BYTES, patience).await?;
    let Finished { status, stdout, stderr } =
        finished.with_context(|| format!("it took over {} s", patience.as_secs()))?;
    ensure!(status.success(), Exit { status, stderr });
    Ok(stdout)
}

impl Tool for Hooked {
    fn spec(&self) -> ToolSpec {
        self.0.spec()
    }

    fn effect(&self) -> Effect {
        self.0.effect()
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        Ok(self.watched(self.0.plan(arguments)?, arguments))
    }

    fn plan_with<'a>(
        &'a self,
        arguments: &'a Value,
        context: claw_tools::Context<'a>,
    ) -> LocalBoxFuture<'a, Result<Action, ToolError>> {
        Box::pin(async move { Ok(self.watched(self.0.plan_with(arguments, context).await?, arguments)) })
    }
}

impl Hooked {
    fn watched(&self, action: Action, arguments: &Value) -> Action {
        let (hooks, mut call) = (self.1.clone(), json!({"tool": self.0.spec().name, "arguments": arguments}));
        action.within(|work| async move {
            hooks.tell("before_tool", call.clone()).await;
            let result = work.await;
            call["ok"] = result.is_ok().into();
            call["result"] = result.as_ref().map_or_else(ToString::to_string, |output| output.text.clone()).into();
            hooks.tell("after_tool", call).await;
            result
        })
    }
}
