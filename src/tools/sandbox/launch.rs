//! Starts a program outside the sandbox. If claw is offline, the program still cannot open a socket.

use std::ffi::OsStr;
use std::io;

use tokio::process::Command;

use super::kernel;
use claw_home::network;

/// Builds the command for `program`. It must be spawned inside [`start`].
pub fn command(program: impl AsRef<OsStr>) -> Command {
    if network::is_forbidden() { kernel::offline_command(program.as_ref()) } else { Command::new(program) }
}

/// Calls `spawn`, and blocks the new program's network access if claw is offline.
pub fn start<T: Send>(spawn: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    if network::is_forbidden() { kernel::start_offline(spawn) } else { spawn() }
}
