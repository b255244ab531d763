//! `claw completions` and `claw man`: generate shell completions and man pages from the clap definitions.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, print};

pub fn completions(shell: Shell) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "claw", &mut script);
    print(&String::from_utf8(script)?)
}

pub fn man(folder: Option<&Path>) -> anyhow::Result<ExitCode> {
    let (mut page, command) =
        (Vec::new(), Cli::command().version(env!("CARGO_PKG_VERSION")).disable_version_flag(true));
    match folder {
        Some(folder) => std::fs::create_dir_all(folder)
            .and_then(|()| clap_mangen::generate_to(command, folder))
            .with_context(|| format!("cannot write in {}", folder.display()))?,
        None => clap_mangen::Man::new(command.disable_help_subcommand(true)).render(&mut page)?,
    }
    print(&String::from_utf8(page)?)
}
