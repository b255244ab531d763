//! A stub for systems on which claw cannot confine a program.

use std::ffi::{OsStr, OsString};
use std::io;

use tokio::process::Command;

use super::{Confinement, Rules};

const LACK: &str = "claw confines programs only on Linux and macOS";

pub fn confinement() -> Confinement {
    Confinement::None(LACK.to_owned())
}

pub fn wrapper(_: &Rules) -> Vec<OsString> {
    Vec::new()
}

pub fn confine(_: &mut std::process::Command, _: &Rules, _: &Confinement) -> io::Result<()> {
    Err(io::Error::other(LACK))
}

pub fn offline_command(program: &OsStr) -> Command {
    Command::new(program)
}

pub fn start_offline<T>(_: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    Err(io::Error::other(format!("claw is offline, and the program might not be: {LACK}")))
}
