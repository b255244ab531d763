//! The `shell_run` tool, which runs a shell command in the sandbox.

use std::collections::VecDeque;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::process::ChildStdout;
use tokio::time::timeout;

use super::arguments::{self, Parameter::*};
use super::preview::Preview;
use super::sandbox::{self, ReadWatch};
use super::{Action, Effect, Found, Output, Risk, Sandbox, Tool, ToolError, Withheld, Workspace, base_name};
use claw_chat::ToolSpec;
use claw_util::os;

const DEFAULT_SECONDS: u64 = 60;
const MAX_SECONDS: u64 = 600;
/// Maximum length of a command. Linux limits a single argument to 128 KiB.
const MAX_COMMAND_BYTES: usize = 100_000;
/// How long to wait for output after the process group has ended. A process that left the group may hold the pipe open
/// forever.
const LAST_OUTPUT: Duration = Duration::from_millis(200);
/// The exit statuses with which a shell reports that it cannot start or cannot find a program.
const NOT_STARTED: [i32; 2] = [126, 127];
const SANDBOX_NOTE: &str = "The sandbox keeps git's settings, and all files outside this folder, read-only. The command may \
    be half done. Tell the user, who can take it back with `claw undo`.\n";
const SESSION_NOTE: &str = "; the session is still running, and terminal_stop ends it";
const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };
const INTERPRETERS: [(&str, &str); 4] = [(".sh", "bash"), (".py", PYTHON), (".js", "node"), (".rb", "ruby")];

pub struct ShellRun {
    pub workspace: Workspace,
    pub sandbox: Arc<Sandbox>,
    pub max_bytes: usize,
}

impl Tool for ShellRun {
    fn spec(&self) -> ToolSpec {
        arguments::spec(
            "shell_run",
            "Run a shell command.",
            "command='date'",
            &[Text("command"), OptionalCount("timeout")],
        )
    }

    fn effect(&self) -> Effect {
        Effect::Run
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let command = checked_command(arguments)?;
        let seconds = arguments::optional_count(arguments, "timeout")?.unwrap_or(DEFAULT_SECONDS).min(MAX_SECONDS);
        let (is_unconfined, risk) = (!self.sandbox.can_auto_approve(&command), Risk::of_command(&command));
        let (sandbox, workspace, output) = (self.sandbox.clone(), self.workspace.clone(), Capture::new(self.max_bytes));
        let action = Action::reporting(Some(Preview::Command(command.clone())), async move {
            let (secrets, reserved) = (workspace.secrets().find_secrets(), workspace.boundary().reserved());
            let reads = (!secrets.is_empty()).then(|| ReadWatch::start(workspace.root(), &secrets)).flatten();
            let outcome = run(&command, &sandbox, seconds, output, &workspace).await;
            let notices = sandbox::set_aside(&reserved);
            // If the kernel cannot report which files were read, a secret file counts as read when the command mentions
            // its name.
            let is_named = |path: &String| command.contains(base_name(path));
            let read = reads.map_or_else(|| secrets.into_iter().filter(is_named).collect(), ReadWatch::read_paths);
            Ok(withholding(outcome, read)?.with_notices(&notices))
        });
        Ok(Action { is_unconfined, risk, ..action.running(self.sandbox.program()) })
    }
}

pub fn checked_command(arguments: &Value) -> Result<String, ToolError> {
    let command = arguments::text(arguments, "command")?;
    if command.trim().is_empty() || command.contains('\0') || command.len() > MAX_COMMAND_BYTES {
        return Err(ToolError::Argument { name: "command", expected: "a shell command under 100 KB, without NUL" });
    }
    Ok(command.to_owned())
}

async fn run(
    command: &str,
    sandbox: &Sandbox,
    seconds: u64,
    mut output: Capture,
    workspace: &Workspace,
) -> Result<Output, ToolError> {
    match execute(command, sandbox, Duration::from_secs(seconds), &mut output).await {
        Ok(Some(status)) => {
            let is_not_started = status.code().is_some_and(|code| NOT_STARTED.contains(&code));
            let advice = is_not_started.then(|| script_advice(command, workspace)).flatten().unwrap_or_default();
            let printed = output.into_text();
            let was_refused =
                regex!(r"(?im)^(?:error|fatal|warning): .*(?:Read-only file system|resource busy)$").is_match(&printed);
            // Git exits with 0 after a checkout of which it could write only a part.
            let is_half_done = was_refused && printed.contains("Read-only file system");
            let refusal = if was_refused { SANDBOX_NOTE } else { "" };
            let reminder = if workspace.terminals().is_any_running() { SESSION_NOTE } else { "" };
            let text = format!("{printed}{advice}{refusal}({}{reminder})", describe(status));
            Ok(Output { succeeded: Some(status.success() && !is_half_done), is_not_started, ..text.into() })
        }
        Ok(None) => Err(ToolError::TimedOut { output: output.into_text(), seconds, limit: MAX_SECONDS }),
        Err(cause) => Err(ToolError::tell_user(format!("Cannot start a shell: {cause}."))),
    }
}

/// Withholds a command's output if it read any secret files, which `paths` lists. The last line, with the exit status,
/// is kept.
fn withholding(outcome: Result<Output, ToolError>, paths: Vec<String>) -> Result<Output, ToolError> {
    let notice =
        format!("The output is withheld, because the command read {:.200}, which holds secrets.\n", paths.join(", "));
    match outcome {
        _ if paths.is_empty() => outcome,
        Ok(output) => {
            let text = output.text.rsplit_once('\n').map_or(output.text.clone(), |(_, status)| notice + status);
            Ok(Output { text, withheld: Some(Withheld { paths, text: output.text.clone() }), ..output })
        }
        Err(ToolError::TimedOut { seconds, limit, .. }) => Err(ToolError::TimedOut { output: notice, seconds, limit }),
        Err(error) => Err(error),
    }
}

/// Returns advice on how to run the script that a command begins with, if the workspace has it. Models often name a
/// script as if it were on the `PATH`.
fn script_advice(command: &str, workspace: &Workspace) -> Option<String> {
    let named = command.split_whitespace().next()?;
    let (_, interpreter) = INTERPRETERS.iter().find(|(ending, _)| named.ends_with(ending))?;
    let (Found::File(path) | Found::SameNameElsewhere(path)) = workspace.find(named).ok()? else { return None };
    let rest = &command.trim_start()[named.len()..];
    Some(format!(
        "The file {path} is there. To run it, call again with: {interpreter} {}{rest:.200}\n",
        shlex::try_quote(&path).ok()?
    ))
}

/// Runs a command and returns its exit status, or `None` if it timed out.
async fn execute(
    command: &str,
    sandbox: &Sandbox,
    limit: Duration,
    output: &mut Capture,
) -> io::Result<Option<ExitStatus>> {
    // One pipe for both streams keeps their lines in the order that they were written.
    let (reader, writer) = io::pipe()?;
    let mut pipe = os::asynchronous(reader)?;
    let errors = writer.try_clone()?;
    let mut shell = sandbox
        .spawn(command, |shell| os::new_process_group(shell.stdin(Stdio::null()).stdout(writer).stderr(errors)))?;
    let group = shell.id().map(os::Group::led_by);
    let exit = async {
        tokio::select! {
            status = shell.wait() => status,
            () = output.read_from(&mut pipe) => shell.wait().await,
        }
    };
    let status = timeout(limit, exit).await.ok();
    drop(group);
    let _ = timeout(LAST_OUTPUT, output.read_from(&mut pipe)).await;
    status.transpose()
}

pub fn describe(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("exit status {code}"),
        None => format!("killed by signal {}", os::fatal_signal(status).unwrap_or_default()),
    }
}

/// The head and tail of a command's output. The head shows what it set out to do, and the tail how it went.
struct Capture {
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    omitted: u64,
}

impl Capture {
    fn new(max_bytes: usize) -> Self {
        Self { half: max_bytes / 2, head: Vec::new(), tail: VecDeque::new(), omitted: 0 }
    }

    async fn read_from(&mut self, pipe: &mut ChildStdout) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
            let (head, tail) = buffer[..count].split_at(count.min(self.half - self.head.len()));
            self.head.extend(head);
            self.tail.extend(tail);
            let excess = self.tail.len().saturating_sub(self.half);
            self.tail.drain(..excess);
            self.omitted += excess as u64;
        }
    }

    /// Returns the output without colour codes. The text is either empty or ends with a newline.
    fn into_text(mut self) -> String {
        if self.omitted > 0 {
            self.head.extend(format!("\n({} bytes left out)\n", self.omitted).bytes());
        }
        self.head.extend(self.tail);
        // Invalid bytes become `?`, because `�` would triple the size of binary output.
        let text = String::from_utf8_lossy(&self.head).replace(['�', '\0'], "?");
        match console::strip_ansi_codes(&text).trim_end() {
            "" => String::new(),
            text => format!("{text}\n"),
        }
    }
}

#[cfg(test)]
mod tests {
    use rustix::process::Pid;
    use serde_json::json;
    use std::os::fd::OwnedFd;

    use super::*;
    use crate::testing::Scratch;

    fn sh(scratch: &Scratch, command: &str) -> String {
        scratch.call("shell_run", json!({ "command": command, "timeout": 30 }))
    }

    /// Returns the process id that a command wrote to the file `pid`, or `None` if it has not done so yet.
    fn recorded_pid(scratch: &Scratch) -> Option<Pid> {
        Pid::from_raw(std::fs::read_to_string(scratch.path("pid")).ok()?.trim().parse().ok()?)
    }

    /// Opens the named pipe `held`, which a command's child keeps open for as long as it lives.
    fn watch(scratch: &Scratch) -> OwnedFd {
        use rustix::fs::{Mode, OFlags};
        scratch.pipe("held");
        rustix::fs::open(scratch.path("held"), OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())
            .unwrap()
    }

    /// Returns true once no process holds the pipe open. It gives up long before the child's sleep would end.
    fn is_released(held: &OwnedFd) -> bool {
        (0..1000).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            rustix::io::read(held, &mut [0; 1]) == Ok(0)
        })
    }

    #[test]
    fn both_streams_and_the_status_come_back() {
        let scratch = Scratch::with(&[("a.txt", "one\n")]);
        assert_eq!(sh(&scratch, "cat a.txt; echo two >&2; echo three; exit 3"), "one\ntwo\nthree\n(exit status 3)");
        assert_eq!(sh(&scratch, "cat"), "(exit status 0)", "stdin is closed");
        assert_eq!(sh(&scratch, r"printf '\033[31mred\033[0m \377'"), "red ?\n(exit status 0)");
        assert_eq!(sh(&scratch, "kill -9 $$"), "(killed by signal 9)");
    }

    #[test]
    fn a_script_that_cannot_be_started_is_not_run_and_its_command_is_named() {
        let text = sh(&Scratch::with(&[("vendor/clean.sh", "echo ran")]), "./clean.sh -v");
        assert!(text.ends_with("call again with: bash vendor/clean.sh -v\n(exit status 127)"), "{text}");
    }

    #[test]
    fn long_output_keeps_its_head_and_tail() {
        let text = sh(&Scratch::with(&[]), "seq 100000");
        assert!(text.starts_with("1\n2\n") && text.ends_with("\n100000\n(exit status 0)"));
        assert!(text.contains("\n(587055 bytes left out)\n"), "{text}");
    }

    #[test]
    fn a_background_child_neither_holds_the_turn_nor_outlives_it() {
        let scratch = Scratch::with(&[]);
        let held = watch(&scratch);
        assert_eq!(sh(&scratch, "exec 3>held; sleep 60 & echo up"), "up\n(exit status 0)");
        assert!(is_released(&held));
    }

    #[test]
    fn a_timeout_ends_the_group_and_keeps_the_output() {
        let scratch = Scratch::with(&[]);
        let held = watch(&scratch);
        let text = scratch.call("shell_run", json!({ "command": "exec 3>held; sleep 60 & yes", "timeout": 1 }));
        assert!(text.starts_with("error: y\n") && text.contains("y\nTimed out after 1 s."), "{text}");
        assert!(is_released(&held));
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_child_that_leaves_the_group_ends_with_the_command_all_the_same() {
        let scratch = Scratch::with(&[]);
        let held = watch(&scratch);
        assert_eq!(sh(&scratch, "exec 3>held; setsid sleep 60 & sleep 0.2"), "(exit status 0)");
        assert!(is_released(&held));
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn what_a_command_prints_after_reading_a_secret_is_withheld_in_any_form() {
        let scratch = Scratch::with(&[(".env", "KEY=heron\n"), ("b.env", "")]);
        scratch.workspace.secrets().guard_secrets(true, []);
        let text = sh(&scratch, "cat .e* | base64");
        assert_eq!(
            text,
            "The output is withheld, because the command read .env, which holds secrets.\n(exit status 0)"
        );
        assert_eq!(sh(&scratch, "rm -v b.env"), "removed 'b.env'\n(exit status 0)");
    }

    #[tokio::test]
    async fn dropping_the_action_ends_the_group() {
        let scratch = Scratch::with(&[]);
        let held = watch(&scratch);
        let action = scratch.plan("shell_run", json!({ "command": "exec 3>held; sleep 60 & echo $! >pid; wait" }));
        let started = async {
            while recorded_pid(&scratch).is_none() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::select! {
            outcome = action.unwrap().run() => panic!("the command ended by itself: {outcome:?}"),
            () = started => {}
        }
        assert!(is_released(&held));
    }
}
