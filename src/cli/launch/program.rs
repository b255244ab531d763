//! Finds a coding client's executable, and hands the process over to it.

use std::env;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::Context;

use super::backend::Backend;

/// The endings of an executable's name. On Windows, npm installs a `.cmd` file.
const ENDINGS: &[&str] = if cfg!(windows) { &[".exe", ".cmd"] } else { &[""] };

/// A coding client that claw can start.
pub struct Program {
    pub name: &'static str,
    pub npm_package: &'static str,
    /// Adds the flags and variables that point the program at the server.
    pub connect: fn(&mut Command, &Backend) -> anyhow::Result<()>,
}

impl Program {
    pub fn command(&self) -> anyhow::Result<Command> {
        let Self { name, npm_package, .. } = self;
        let path = env::var_os("PATH").unwrap_or_default();
        // A relative entry would let the working folder supply the program.
        let folders = env::split_paths(&path).filter(|folder| folder.is_absolute());
        let mut files = folders.flat_map(|folder| ENDINGS.iter().map(move |end| folder.join(format!("{name}{end}"))));
        let missing = || format!("{name} is not on the PATH; `npm install -g {npm_package}` installs it");
        files.find(|file| file.is_file()).map(Command::new).with_context(missing)
    }
}

/// Runs the program in claw's place, so that it gets the terminal and the signals, and its exit code is claw's.
pub fn hand_over(mut command: Command, backend: &Backend) -> anyhow::Result<ExitCode> {
    bypass_proxy(&mut command, backend)?;
    let failure = format!("cannot start {}", Path::new(command.get_program()).display());
    replace_process(command).context(failure)
}

/// Adds the server to the hosts that are reached directly, since a proxy would see the prompts and the key.
fn bypass_proxy(command: &mut Command, backend: &Backend) -> anyhow::Result<()> {
    let url = reqwest::Url::parse(&backend.url)?;
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    for names in [["NO_PROXY", "no_proxy"], ["no_proxy", "NO_PROXY"]] {
        let hosts = match names.into_iter().find_map(|name| env::var(name).ok().filter(|hosts| !hosts.is_empty())) {
            Some(hosts) if hosts == "*" => hosts,
            Some(hosts) => format!("{hosts},{host}"),
            None => host.to_owned(),
        };
        command.env(names[0], hosts);
    }
    Ok(())
}

#[cfg(unix)]
fn replace_process(mut command: Command) -> std::io::Result<ExitCode> {
    Err(std::os::unix::process::CommandExt::exec(&mut command))
}

/// Windows cannot replace a process, so claw waits, and leaves Ctrl-C to the program.
#[cfg(windows)]
fn replace_process(mut command: Command) -> std::io::Result<ExitCode> {
    let _caught = tokio::signal::windows::ctrl_c()?;
    std::process::exit(command.status()?.code().unwrap_or(1))
}
