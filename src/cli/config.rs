//! `claw config`: reads, changes and checks `config.toml`.

use std::process::ExitCode;

use anstream::eprintln;
use anyhow::bail;

use super::{escape_control_chars, print};
use claw_home::{Home, keys};
use claw_settings::{Editor, SettingsError, faults};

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
    /// Reset a setting to its default, or remove providers.NAME or agents.ID
    Unset {
        key: String,
        /// Remove a provider or an agent even if something depends on it
        #[arg(long)]
        force: bool,
    },
    /// List the settings that cannot work, and exit with 1 if there are any
    Check,
    /// Print the path of config.toml
    Path,
}

pub fn run(args: Args, home: &Home) -> anyhow::Result<ExitCode> {
    match args.command {
        Command::Get { key } => return get(key, home),
        Command::Set { key, value } => Editor::open(home)?.set(&key, Some(&value))?,
        Command::Unset { key, force } => unset(&key, force, home)?,
        Command::Check => {
            let faults = faults(home, &home.config()?);
            print(
                &faults
                    .iter()
                    .map(|it| escape_control_chars(&format!("{}: {}", it.key, it.message)) + "\n")
                    .collect::<String>(),
            )?;
            return Ok(ExitCode::from(u8::from(!faults.is_empty())));
        }
        Command::Path => return print(&format!("{}\n", home.config_file().display())),
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints a warning for each setting that cannot work: all of them, or those in one `table`.
pub fn warn_of_faults(home: &Home, table: Option<&str>) {
    let faults = home.config().map(|config| faults(home, &config)).unwrap_or_default();
    for fault in faults.iter().filter(|fault| table.is_none_or(|table| fault.is_in(table))) {
        eprintln!("warning: {}", escape_control_chars(&fault.to_string()));
    }
}

fn get(key: Option<String>, home: &Home) -> anyhow::Result<ExitCode> {
    let Some(value) = home.setting(key.as_deref())? else {
        eprintln!("{} is not set, so its default applies", key.unwrap_or_default());
        return Ok(ExitCode::FAILURE);
    };
    // Loading the config registers its API keys for masking. A key is printed unmasked only if the user asked for that
    // setting by name.
    drop(home.config());
    let is_named = key.as_ref().and_then(|key| key.rsplit('.').next()).is_some_and(keys::is_key_name);
    print(&format!("{}\n", if is_named { value } else { keys::masked(&value) }.trim_end()))
}

fn unset(key: &str, is_forced: bool, home: &Home) -> anyhow::Result<()> {
    let (editor, config) = (Editor::open(home)?, home.config().unwrap_or_default());
    let outcome = match key.split_once('.') {
        Some(("providers", name)) if config.providers.keys().any(|known| known.eq_ignore_ascii_case(name)) => {
            editor.remove_provider(name, None, is_forced)
        }
        Some(("agents", id)) => editor.remove_agent(id, None, is_forced),
        _ => editor.set(key, None),
    };
    match outcome {
        Err(error @ SettingsError::InUse { .. }) => bail!("{error}; change that first, or add --force"),
        outcome => Ok(outcome?),
    }
}
