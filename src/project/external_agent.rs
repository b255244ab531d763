//! Hands a task to an external agent's command line. That agent needs its own network access and API keys, so it is not
//! sandboxed.

use std::collections::VecDeque;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::agent_driver::Driver;
use super::{Control, LogLevel, Project};
use claw_background::{Timing, now, zone_named};
use claw_tools::{Program, Workspace, launch};
use claw_util::os;

const KEPT_LINES: usize = 20;
const MAX_LINE_BYTES: u64 = 2000;
const MAX_WAITS: usize = 16;
const FIRST_WAIT: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 60);
/// Extra time added to a rate limit wait, in case the provider's clock is behind.
const MARGIN: Duration = Duration::from_secs(1);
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
            let (ended, notices) =
                claw_tools::watch_program(&self.driver.turn(), Program::Trusted, self.call(command, prompt)).await?;
            notices.iter().for_each(|notice| self.control.log(LogLevel::Bad, notice));
            let (code, output) = ended.context("cannot run the executor")?;
            anyhow::ensure!(
                !matches!(code, Some(126 | 127)),
                "the executor does not start: {output}; check --executor"
            );
            let Some(wait) = limit_in(&output, code == Some(0), now()) else {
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
        let mut shell = launch::command("sh");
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

/// Detects a rate limit in an executor's output. Returns `None` if there is none, and otherwise the time to wait if the
/// output states one.
///
/// Work on rate limiting mentions rate limits too, so after a success only an output of a single line counts.
fn limit_in(output: &str, has_succeeded: bool, now: i64) -> Option<Option<Duration>> {
    let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    let end = lines[lines.len().saturating_sub(3)..].join(" ");
    let is_reached =
        regex!(r"(?i)\blimit (?:reached|exceeded)|\b(?:hit|reached|exceeded) your (?:\S+ ){0,2}(?:limit|quota)")
            .is_match(&end);
    let is_limited = is_reached
        || regex!(r"(?i)\brate.?limit|too many requests|\b(?:http|error|status)\W+429\b|\boverloaded").is_match(&end);
    if if has_succeeded { !is_reached || lines.len() > 1 } else { !is_limited } {
        return None;
    }
    let timestamp =
        regex!(r"\|(\d{10})\b").captures(&end).and_then(|it| it[1].parse::<i64>().ok()).map(|seconds| seconds * 1000);
    let told = || {
        let parts =
            regex!(r"(?i)(?:resets?|again|retry) (?:at )?((?:in |after )?\d+(?::\d\d)? ?[a-z]*)(?: \(([\w/+-]+)\))?")
                .captures(&end)?;
        let zone = zone_named(parts.get(2).map(|it| it.as_str())).ok()?;
        Timing::parse(&parts[1].replace("after ", "in "), &zone, now).ok()?.next(&zone, now, now)
    };
    let milliseconds = timestamp.or_else(told).and_then(|time| u64::try_from(time - now).ok());
    Some(milliseconds.map(|it| Duration::from_millis(it) + MARGIN))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_is_detected_and_a_mere_mention_of_one_is_not() {
        let now = "2031-01-15T11:00:00Z".parse::<jiff::Timestamp>().unwrap().as_millisecond();
        let wait = |output: &str, is_good| limit_in(output, is_good, now).map(|wait| wait.map(|it| it.as_secs() - 1));
        assert_eq!(wait("You've hit your limit · resets 3pm (Europe/Paris)", true), Some(Some(3 * 3600)));
        assert_eq!(wait(&format!("Usage limit reached|{}", now / 1000 + 90), false), Some(Some(90)));
        assert_eq!(wait("Error 429. Try again in 20 seconds.", false), Some(Some(20)));
        assert_eq!(
            [wait("rate_limit_error", false), wait("I added a rate limit.", true), wait("No key", false)],
            [Some(None), None, None]
        );
    }
}
