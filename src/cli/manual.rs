//! `claw completions` and `claw man`: generate shell completions and man pages from the clap definitions.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use clap_complete::Shell;

use super::print;

pub fn completions(shell: Shell, mut cli: clap::Command) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli, "claw", &mut script);
    print(&String::from_utf8(script)?)
}

pub fn man(folder: Option<&Path>, cli: clap::Command) -> anyhow::Result<ExitCode> {
    let command = cli.version(env!("CARGO_PKG_VERSION")).disable_version_flag(true);
    let mut page = Vec::new();
    match folder {
        Some(folder) => std::fs::create_dir_all(folder)
            .and_then(|()| clap_mangen::generate_to(command, folder))
            .with_context(|| format!("cannot write in {}", folder.display()))?,
        None => clap_mangen::Man::new(command.disable_help_subcommand(true)).render(&mut page)?,
    }
    print(&String::from_utf8(page)?)
}
