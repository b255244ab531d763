//! Processes, private files and the terminal on Linux and macOS.

use std::fs;
use std::io::{self, IsTerminal, PipeReader, Read, Write};
use std::os::fd::OwnedFd;
pub use std::os::unix::fs::symlink;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, ExitStatus, Stdio};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process_group};
use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};
use tokio::process::{ChildStdout, Command};
use tokio::signal::unix::{SignalKind, signal};

use crate::FileLock;

/// Interval at which the terminal is polled. A thread that blocks on it cannot be cancelled, and would steal the next
/// line from the chat.
const POLL_INTERVAL: Duration = Duration::from_millis(30);

/// Creates a file that only its owner can read. Fails if the file exists.
pub fn create_private_file(path: &Path) -> io::Result<fs::File> {
    fs::File::options().write(true).create_new(true).mode(0o600).open(path)
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn make_executable(file: &Path) -> io::Result<()> {
    fs::set_permissions(file, std::os::unix::fs::PermissionsExt::from_mode(0o755))
}

pub fn sync(file: &Path) -> io::Result<()> {
    fs::File::open(file)?.sync_all()
}

/// Marks a file as in use, for [`is_held`], while it is open and the result is kept. Other processes can still read it.
pub fn hold(file: &fs::File) -> io::Result<Option<FileLock>> {
    FileLock::wait(file.try_clone()?).map(Some)
}

/// True if a process has locked the file with [`hold`].
pub fn is_held(file: &Path) -> io::Result<bool> {
    Ok(FileLock::try_shared(fs::File::open(file)?)?.is_none())
}

/// Makes the command start in its own process group, so that it survives Ctrl-C and can be killed with all its
/// descendants.
pub fn new_process_group(command: &mut Command) {
    command.process_group(0);
}

pub fn kill_group(leader: u32) {
    // This fails if the group has already ended.
    let _ = Pid::from_raw(leader.cast_signed()).map(|leader| kill_process_group(leader, Signal::KILL));
}

/// Starts a process that kills the group once its own stdin closes, which happens however claw ends.
pub(super) fn guard_group(leader: u32) -> Option<Child> {
    let mut guard = std::process::Command::new("/bin/sh");
    guard.args(["-c", r#"read -r _; kill -s KILL -- "-$0""#, &leader.to_string()]).env_clear().current_dir("/");
    guard.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()
}

pub fn fatal_signal(status: ExitStatus) -> Option<i32> {
    status.signal()
}

pub fn asynchronous(pipe: PipeReader) -> io::Result<ChildStdout> {
    ChildStdout::from_std(OwnedFd::from(pipe).into())
}

/// Returns a future that completes on SIGTERM or SIGHUP. They are caught like Ctrl-C, since the agent's commands must
/// not outlive claw.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    // Under nohup, which detaches the terminal, SIGHUP has to stay ignored.
    let other = if io::stderr().is_terminal() { SignalKind::hangup() } else { SignalKind::terminate() };
    let (mut terminate, mut hang_up) = (signal(SignalKind::terminate())?, signal(other)?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = hang_up.recv() => {}
        }
    })
}

/// Prints `prompt` and reads a line from the terminal, even if stdin is a pipe.
pub async fn typed_line(prompt: &str) -> io::Result<Vec<u8>> {
    let mut keyboard = keyboard()?;
    // Input typed before the prompt is discarded, since it is not an answer to it.
    tcflush(&keyboard, QueueSelector::IFlush)?;
    io::stderr().write_all(prompt.as_bytes())?;
    let mut line = [0; 4096];
    loop {
        match keyboard.read(&mut line) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => tokio::time::sleep(POLL_INTERVAL).await,
            outcome => return outcome.map(|length| line[..length].to_vec()),
        }
    }
}

/// Returns the complete lines that were typed on the terminal and not yet read. Never blocks.
pub fn typed_ahead() -> String {
    // A pager at the other end of a pipe owns the keyboard, and a background job would be stopped for reading it.
    let has_keys = io::stdout().is_terminal() && tcgetpgrp(io::stderr()) == Ok(rustix::process::getpgrp());
    let mut typed = Vec::new();
    if let Some(Ok(mut keyboard)) = has_keys.then(keyboard) {
        // The read ends with `WouldBlock` when the input runs out, and keeps what it has read.
        drop(keyboard.read_to_end(&mut typed));
    }
    String::from_utf8_lossy(&typed).into_owned()
}

fn keyboard() -> io::Result<fs::File> {
    Ok(rustix::fs::open("/dev/tty", OFlags::RDONLY | OFlags::NONBLOCK, Mode::empty())?.into())
}

/// Limits this process's memory to `bytes` and its CPU time to twice `time`, so that it ends even if its parent is
/// gone.
pub fn limit_process(bytes: u64, time: Duration) {
    use rustix::process::{Resource, Rlimit, setrlimit};
    for (resource, limit) in [(Resource::Data, bytes), (Resource::Cpu, time.as_secs() * 2), (Resource::Core, 0)] {
        // This fails if a lower limit is already set, which then stays in force.
        let _ = setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) });
    }
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
