//! Runs the command that the user types after `!`.
//!
//! It is the user's own command, so it runs in their shell, outside the sandbox, and no approval is asked.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use crate::cli::escape_control_chars;

/// The model gets this many bytes from the start of a long output, and from its end, where errors usually are.
const START_BYTES: usize = 2000;
const END_BYTES: usize = 4000;
/// A longer line is shown in pieces.
const MAX_LINE_BYTES: usize = 1 << 16;
/// After this long without output, an unfinished line is shown, since it may be a question.
const PAUSE: Duration = Duration::from_millis(100);

/// A command's output, which is shown as it comes.
#[derive(Default)]
struct Output {
    unshown: Vec<u8>,
    start: String,
    end: String,
    left_out: usize,
}

/// Runs `command` in `folder` until it ends or Ctrl-C stops it. Returns the command and its output, for the model.
pub async fn run(command: &str, folder: &Path) -> anyhow::Result<String> {
    let (reader, writer) = std::io::pipe()?;
    let mut child = shell(command)
        .current_dir(folder)
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .kill_on_drop(true)
        .spawn()
        .context("cannot start your shell")?;
    let mut reader = claw_util::os::asynchronous(reader)?;
    let mut output = Output::default();
    let mut interruption = std::pin::pin!(tokio::signal::ctrl_c());
    let mut buffer = [0; 8192];
    let status = loop {
        tokio::select! {
            _ = &mut interruption => break None,
            read = tokio::time::timeout(PAUSE, reader.read(&mut buffer)) => match read {
                Ok(Ok(length @ 1..)) => output.push(&buffer[..length]),
                Ok(_) => break tokio::select! { status = child.wait() => Some(status?), _ = &mut interruption => None },
                // A program that the command has left running may keep the pipe open.
                Err(_) => match child.try_wait()? {
                    Some(status) => break Some(status),
                    None => output.show(output.unshown.len()),
                },
            },
        }
    };
    let ending = match status.map(|status| status.code()) {
        Some(Some(0)) => String::new(),
        Some(Some(code)) => format!("(exit code {code})\n"),
        _ => "(stopped)\n".to_owned(),
    };
    Ok(format!("$ {command}\n{}", output.finish(&ending).trim_end()))
}

#[cfg(unix)]
fn shell(command: &str) -> Command {
    let mut shell = Command::new(claw_util::variable("SHELL").as_deref().unwrap_or("/bin/sh"));
    shell.args(["-c", command]);
    shell
}

#[cfg(windows)]
fn shell(command: &str) -> Command {
    let mut shell = Command::new("cmd");
    shell.arg("/C").raw_arg(command);
    shell
}

impl Output {
    fn push(&mut self, bytes: &[u8]) {
        self.unshown.extend(bytes);
        match self.unshown.iter().rposition(|&byte| byte == b'\n') {
            Some(newline) => self.show(newline + 1),
            None if self.unshown.len() > MAX_LINE_BYTES => self.show(self.unshown.len()),
            None => {}
        }
    }

    /// Prints and keeps the first `length` of the unshown bytes, without their control sequences.
    fn show(&mut self, length: usize) {
        let bytes: Vec<_> = self.unshown.drain(..length).collect();
        let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n");
        let text = escape_control_chars(&console::strip_ansi_codes(&text));
        drop(std::io::stderr().write_all(text.as_bytes()));
        let room = if self.end.is_empty() { START_BYTES - self.start.len() } else { 0 };
        let (start, end) = text.split_at(text.floor_char_boundary(room));
        self.start += start;
        self.end += end;
        let excess = self.end.ceil_char_boundary(self.end.len().saturating_sub(END_BYTES));
        self.end.drain(..excess);
        self.left_out += excess;
    }

    /// Ends the output with the line `ending`, and returns what was kept.
    fn finish(mut self, ending: &str) -> String {
        self.show(self.unshown.len());
        let last = self.end.chars().next_back().or(self.start.chars().next_back());
        self.push(format!("{}{ending}", if last.is_some_and(|last| last != '\n') { "\n" } else { "" }).as_bytes());
        let gap = if self.left_out > 0 { format!("\n({} bytes are left out)\n", self.left_out) } else { String::new() };
        self.start + &gap + &self.end
    }
}
