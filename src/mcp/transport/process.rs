//! A server's program: how it is found and started, and what it printed.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::watch;

use crate::{Fault, ServerEntry};
use claw_home::{Home, expanded, keys};
use claw_tools::{launch, variables};
use claw_util::{locked, os};

/// How much of stderr is kept. It is far more than is shown, so that a key which starts earlier is still masked.
const KEPT_BYTES: usize = 16 << 10;
const SHOWN_CHARS: usize = 1000;
const SHOWN_LINES: usize = 12;
/// How long a program that has closed its stdout gets to exit and to finish its stderr.
const EXIT_TIME: Duration = Duration::from_secs(5);

/// A running program. It ends, with all its children, when this is dropped.
pub(crate) struct Process {
    group: Arc<Mutex<Option<os::Group>>>,
    stderr: Arc<Mutex<VecDeque<u8>>>,
    status: watch::Receiver<Option<ExitStatus>>,
    /// Its sender is dropped at the end of stderr.
    reading: watch::Receiver<()>,
}

impl Process {
    /// Starts the program. It runs in claw's home unless the entry sets `cwd`, so that no workspace file is mistaken
    /// for a module or a package.
    pub fn start(name: &str, entry: &ServerEntry, home: &Home) -> Result<(Self, (ChildStdout, ChildStdin)), Fault> {
        let folder = entry.cwd.clone().unwrap_or_else(|| home.join(""));
        if entry.cwd.is_some() && !folder.is_dir() {
            return Err(Fault::Unusable(format!("there is no folder {}; mend `cwd` in mcp.json", folder.display())));
        }
        let search_path = search_path(entry);
        let (program, arguments) = command_line(entry, &search_path, &folder)?;
        let inherited = home.config().map_err(|error| Fault::Unusable(error.to_string()))?.shell.env;
        let mut command = launch::command(&program);
        command.args(arguments).env_clear().envs(variables(&inherited)).envs(&entry.env);
        // An empty PATH would stand for the current folder, and replace the system's default.
        command.envs((!search_path.is_empty()).then_some(("PATH", search_path)));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        os::new_process_group(command.current_dir(folder).kill_on_drop(true));
        let unstartable = |error| Fault::Unusable(format!("cannot start {}: {error}", program.display()));
        let mut child = launch::start(|| command.spawn()).map_err(unstartable)?;
        let pipes = child.stdout.take().zip(child.stdin.take()).zip(child.stderr.take());
        let (pipes, stderr) = pipes.ok_or_else(Fault::closed)?;

        let (exited, status) = watch::channel(None);
        let (read_all, reading) = watch::channel(());
        let group = Arc::new(Mutex::new(child.id().map(os::Group::led_by)));
        let process = Self { group: group.clone(), stderr: Arc::default(), status, reading };
        tokio::spawn(keep_stderr(name.to_owned(), stderr, process.stderr.clone(), read_all));
        tokio::spawn(async move {
            exited.send_replace(child.wait().await.ok());
            // Its children would keep the pipes open, so that nobody would notice its end.
            drop(locked(&group).take());
        });
        Ok((process, pipes))
    }

    pub fn has_exited(&self) -> bool {
        self.status.borrow().is_some()
    }

    /// Adds to a fault how the program ended, and the end of its stderr.
    pub async fn explain(&self, mut fault: Fault) -> Fault {
        if matches!(fault, Fault::Disconnected(_)) {
            let (mut status, mut reading) = (self.status.clone(), self.reading.clone());
            drop(tokio::time::timeout(EXIT_TIME, async { tokio::join!(status.changed(), reading.changed()) }).await);
            if let Some(status) = *self.status.borrow() {
                fault = Fault::Disconnected(format!("it ended ({status})"));
            }
        }
        let stderr = tail(&String::from_utf8_lossy(locked(&self.stderr).make_contiguous()));
        if stderr.is_empty() { fault } else { Fault::Printed { fault: Box::new(fault), stderr } }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(locked(&self.group).take());
    }
}

/// Returns the entry's own `PATH`, if it has one, followed by claw's.
fn search_path(entry: &ServerEntry) -> OsString {
    let own = entry.env.iter().find(|(name, _)| *name == "PATH" || cfg!(windows) && name.eq_ignore_ascii_case("PATH"));
    let lists: Vec<_> = own.map(|(_, list)| OsString::from(list)).into_iter().chain(std::env::var_os("PATH")).collect();
    lists.join(if cfg!(windows) { ";" } else { ":" }.as_ref())
}

/// Returns the program's path and its arguments. On Windows the search uses `PATHEXT`, so that `npx` finds `npx.cmd`.
fn command_line(entry: &ServerEntry, search_path: &OsString, folder: &Path) -> Result<(PathBuf, Vec<OsString>), Fault> {
    let find = |name: &str| which::which_in(expanded(name.as_ref()), Some(search_path), folder).ok();
    let command = entry.command.as_deref().unwrap_or_default().trim();
    // Some READMEs put the whole command line in `command`. A backslash in it is part of a path.
    let split = find(command).is_none().then(|| shlex::split(&command.replace('\\', r"\\"))).flatten();
    let mut words = split.unwrap_or_else(|| vec![command.to_owned()]);
    words.extend(entry.args.iter().cloned());
    // Settings for Windows start npx through `cmd /c`, which other systems neither have nor need.
    if !cfg!(windows) && matches!(&words[..], [shell, flag, _, ..] if shell == "cmd" && flag.eq_ignore_ascii_case("/c"))
    {
        words.drain(..2);
    }
    let (name, arguments) = words.split_first().map_or(("", &[][..]), |(name, rest)| (name.as_str(), rest));
    let program = find(name).ok_or_else(|| {
        Fault::Unusable(format!("there is no program {name}; install it, or give its full path as `command`"))
    })?;
    // An argument of ssh is for the other machine.
    let is_in_home = |word: &str| (word == "~" || word.starts_with("~/")) && !program.ends_with("ssh");
    let arguments =
        arguments.iter().map(|word| if is_in_home(word) { expanded(word.as_ref()).into() } else { word.into() });
    let arguments = arguments.collect();
    Ok((program, arguments))
}

/// Reads stderr to its end, so that the program never blocks on it, and keeps its last bytes.
async fn keep_stderr(name: String, stderr: ChildStderr, kept: Arc<Mutex<VecDeque<u8>>>, _read_all: watch::Sender<()>) {
    let (mut reader, mut line) = (BufReader::new(stderr), Vec::new());
    while (&mut reader).take(KEPT_BYTES as u64).read_until(b'\n', &mut line).await.is_ok_and(|count| count > 0) {
        tracing::info!("{name}: {}", printable(&String::from_utf8_lossy(&line)).trim_end());
        let mut kept = locked(&kept);
        kept.extend(line.drain(..));
        let excess = kept.len().saturating_sub(KEPT_BYTES);
        kept.drain(..excess);
    }
}

/// Returns the text with keys masked, and without colours and control characters.
fn printable(text: &str) -> String {
    let text = console::strip_ansi_codes(text).replace("\r\n", "\n").replace('\r', "\n");
    keys::mask_likely(&keys::masked(&text), |_| true).replace(|it: char| it.is_control() && it != '\n', " ")
}

/// Returns the last lines of stderr. The frames of a JavaScript or Java stack trace are left out, since they come after
/// the message and would push it out.
fn tail(stderr: &str) -> String {
    let text = printable(stderr);
    let lines: Vec<_> = text.lines().filter(|line| !regex!(r"^\s*$|^\s+at \S").is_match(line)).collect();
    let tail = lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n");
    tail.chars().skip(tail.chars().count().saturating_sub(SHOWN_CHARS)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_message_survives_a_long_stack_trace() {
        let frames = "    at run (/app/index.js:1:1)\n".repeat(40);
        let stderr = format!("\x1b[31mError: NOTES_KEY is not set\x1b[0m\r\n{frames}\nNode.js v22\n");
        assert_eq!(tail(&stderr), "Error: NOTES_KEY is not set\nNode.js v22");
    }

    #[test]
    fn a_key_at_the_cut_leaves_no_half() {
        keys::register("canary-at-the-cut");
        let shown = tail(&format!("canary-at-the-cut{}", "é".repeat(SHOWN_CHARS - 7)));
        assert_eq!(shown.trim_end_matches('é'), "secret]");
    }

    #[cfg(windows)]
    #[test]
    fn a_command_finds_its_batch_file() {
        let folder = claw_testing::folder_with([("npx", "#!/bin/sh"), ("npx.cmd", "@echo off")]);
        let entry = ServerEntry { command: Some("npx".into()), ..ServerEntry::default() };
        let (program, _) = command_line(&entry, &folder.path().into(), folder.path()).unwrap();
        assert!(program.extension().unwrap().eq_ignore_ascii_case("cmd"));
    }
}
