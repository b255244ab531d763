//! Starting a program outside the sandbox. While claw is offline, it still cannot open a socket.

use std::ffi::OsStr;
use std::io;

use tokio::process::Command;

use super::kernel;
use claw_home::network;

/// It has to be spawned within [`start`].
pub fn command(program: impl AsRef<OsStr>) -> Command {
    if network::is_forbidden() { kernel::offline_command(program.as_ref()) } else { Command::new(program) }
}

pub fn start<T: Send>(spawn: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    if network::is_forbidden() { kernel::start_offline(spawn) } else { spawn() }
}
