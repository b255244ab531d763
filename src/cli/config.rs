//! `claw config`: reads and changes `config.toml`.

use std::process::ExitCode;

use anstream::eprintln;

use super::print;
use claw_home::{Home, keys};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Print a setting, such as ctx or serve.port; without a key, print all that are set
    Get { key: Option<String> },
    /// Change a setting; a list is written as in TOML: '["a", "b"]'
    Set {
        key: String,
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Reset a setting to its default
    Unset { key: String },
    /// Print the path of config.toml
    Path,
}

pub fn run(args: Args, home: &Home) -> anyhow::Result<ExitCode> {
    match args.command {
        Command::Get { key } => match home.setting(key.as_deref())? {
            Some(value) => {
                // Loading the config registers its API keys for masking. A key is printed unmasked only if the user
                // asked for that setting by name.
                drop(home.config());
                let is_named = key.as_ref().and_then(|key| key.rsplit('.').next()).is_some_and(keys::is_key_name);
                return print(&format!("{}\n", if is_named { value } else { keys::masked(&value) }.trim_end()));
            }
            None => {
                eprintln!("{} is not set, so its default applies", key.unwrap_or_default());
                return Ok(ExitCode::FAILURE);
            }
        },
        Command::Set { key, value } => home.set(&key, Some(&value))?,
        Command::Unset { key } => home.set(&key, None)?,
        Command::Path => return print(&format!("{}\n", home.config_file().display())),
    }
    Ok(ExitCode::SUCCESS)
}
