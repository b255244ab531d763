//! Starts a program outside the sandbox. If claw is offline, the program still cannot open a socket.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::kernel;
use super::windows::{self, SearchPath};
use claw_home::network;

const NO_SHELL: &str = "commands need bash, which Windows lacks; install Git for Windows, which has it";

/// Builds the command for `program`. It must be spawned inside [`start`]. On Windows, this also finds a batch file such
/// as `npx.cmd`, and a script's interpreter.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let program = program.as_ref();
    let words = if cfg!(windows) { SearchPath::from_environment().command_line(program) } else { vec![program.into()] };
    let mut command =
        if network::is_forbidden() { kernel::offline_command(&words[0]) } else { Command::new(&words[0]) };
    command.args(&words[1..]);
    command
}

/// Returns this system's POSIX shell.
pub fn shell() -> io::Result<PathBuf> {
    let shell = if cfg!(windows) { SearchPath::from_environment().bash() } else { Some("sh".into()) };
    shell.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, NO_SHELL))
}

/// True if [`command`] can start this file.
pub fn is_program(file: &Path) -> bool {
    which::which(file).is_ok() || cfg!(windows) && windows::shebang(file).is_some()
}

/// Calls `spawn`, and blocks the new program's network access if claw is offline.
pub fn start<T: Send>(spawn: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    if network::is_forbidden() { kernel::start_offline(spawn) } else { spawn() }
}
