//! Hands a task to an external agent's command line. That agent needs its own network access and API keys, so it is not
//! sandboxed.

use std::collections::VecDeque;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::agent_driver::Driver;
use super::rate_limit::{Exit, RateLimit};
use super::{Control, LogLevel, Project};
use claw_background::now;
use claw_tools::{Program, Workspace, launch};
use claw_util::os;

const KEPT_LINES: usize = 20;
const MAX_LINE_BYTES: u64 = 2000;
const MAX_WAITS: usize = 16;
const FIRST_WAIT: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 60);
const LAST_OUTPUT: Duration = Duration::from_millis(200);

/// What an external agent printed last, and why it failed if it did.
pub struct Report {
    pub output: String,
    pub trouble: Option<String>,
}

/// Runs the command line that `--executor` names.
pub struct ExternalAgent<'a> {
    workspace: &'a Workspace,
    control: &'a Control,
    driver: &'a Driver<'a>,
}

impl<'a> ExternalAgent<'a> {
    pub fn new(project: &'a Project, driver: &'a Driver) -> Self {
        let Project { workspace, control, .. } = project;
        Self { workspace, control, driver }
    }

    pub async fn hand_over(&self, command: &str, prompt: &str) -> anyhow::Result<Report> {
        let mut patience = FIRST_WAIT;
        for _ in 0..MAX_WAITS {
            self.control.unpaused().await;
            self.driver.doing("the executor works");
            let turn = self.driver.turn();
            // Earlier changes are discarded, so that those taken below are this run's own.
            turn.take_program_changes();
            let (ended, notices) =
                claw_tools::watch_program(&turn, Program::Trusted, self.call(command, prompt)).await?;
            notices.iter().for_each(|notice| self.control.log(LogLevel::Bad, notice));
            let (code, output) = ended.context("cannot run the executor")?;
            anyhow::ensure!(
                !matches!(code, Some(126 | 127)),
                "the executor does not start: {output}; check --executor"
            );
            let exit = match code {
                Some(0) if turn.take_program_changes().is_empty() => Exit::Unchanged,
                Some(0) => Exit::Changed,
                _ => Exit::Failed,
            };
            let Some(RateLimit { wait }) = RateLimit::find(&output, exit, now()) else {
                let trouble = (code != Some(0)).then(|| format!("the executor failed:\n{output}"));
                return Ok(Report { output, trouble });
            };
            let wait = wait.unwrap_or(patience);
            patience = LONGEST_WAIT.min(patience * 2);
            self.control.announce(
                LogLevel::Plain,
                &format!("The executor is at its rate limit. Waiting for {} s.", wait.as_secs()),
            );
            self.driver.doing("waiting out a rate limit");
            tokio::time::sleep(wait).await;
        }
        anyhow::bail!("the executor is still at its rate limit after {MAX_WAITS} waits; run this again later")
    }

    /// Runs `command` with `prompt` on its standard input, and returns its exit code and the last lines of its output.
    async fn call(&self, command: &str, prompt: &str) -> std::io::Result<(Option<i32>, String)> {
        let (reader, writer) = std::io::pipe()?;
        let mut shell = launch::command(launch::shell()?);
        shell.args(["-c", "--", command]).current_dir(self.workspace.root());
        os::new_process_group(shell.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer));
        let mut child = launch::start(move || shell.spawn())?;
        let (group, input) = (child.id().map(os::Group::led_by), child.stdin.take());
        let (mut reader, mut lines) = (BufReader::new(os::asynchronous(reader)?), VecDeque::new());
        let mut read = Box::pin(async {
            let mut line = Vec::new();
            while let Ok(1..) = (&mut reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await {
                let text = console::strip_ansi_codes(String::from_utf8_lossy(&std::mem::take(&mut line)).trim_end())
                    .into_owned();
                self.control.log(LogLevel::Detail, &text);
                lines.push_back(text);
                lines.drain(..lines.len().saturating_sub(KEPT_LINES));
            }
        });
        let write = async move {
            if let Some(mut input) = input {
                drop(input.write_all(prompt.as_bytes()).await);
            }
        };
        let mut exit = Box::pin(async move { tokio::join!(async { (child.wait().await, drop(group)).0 }, write).0 });
        let status = tokio::select! {
            status = &mut exit => (tokio::time::timeout(LAST_OUTPUT, &mut read).await, status).1,
            () = &mut read => exit.await,
        };
        drop(read);
        Ok((status?.code(), Vec::from(lines).join("\n")))
    }
}
