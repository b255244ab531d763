//! `claw cache`: manages the on-disk prompt cache.

use std::process::ExitCode;

use anstream::eprintln;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::list::table;
use super::output::size;
use super::run::{Flags, Session};
use super::signals::unless_interrupted;
use super::{escape_control_chars, print};
use claw_assistant::{Toolbox, purge};
use claw_engine::PromptCacheDir;
use claw_engine::store::Store;
use claw_home::Home;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the cached prompts, most recently used first; this is the default
    #[command(alias = "ls")]
    List,
    /// Prefill and cache the agent's instructions now, so that the first goal starts quickly
    Warm {
        /// A name from `claw list`, or the path of a GGUF file [default: the one set by `claw use`]
        model: Option<String>,
    },
    /// Delete all cached prompts and folder indexes; each is rebuilt when next needed
    Clear,
}

pub async fn run(args: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let cache_dir = PromptCacheDir::of(home, &home.config()?);
    match args.command.unwrap_or(Command::List) {
        Command::List => return list(&cache_dir, home),
        Command::Warm { model } => warm(model, home).await?,
        Command::Clear => {
            let freed = total(&cache_dir);
            purge::clear_caches(home)?;
            eprintln!("freed {freed}");
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Prefills the agent's instructions with `model`, or the default model, so that they are in the prompt cache.
pub async fn warm(model: Option<String>, home: &Home) -> anyhow::Result<()> {
    let (plan, folder) = (Flags::local(model).plan(home)?, tempfile::tempdir()?);
    // The prompt lists every tool group, so the tools must be the same as in `claw run`.
    let toolbox = Toolbox::persistent(home, folder.path(), plan.shell.clone())?;
    let mut session = Session::open(plan, toolbox, Some(home), None).await?;
    unless_interrupted(session.read_ahead(true)).await??;
    eprintln!("The agent's instructions have been read.");
    Ok(())
}

fn total(cache_dir: &PromptCacheDir) -> String {
    size(cache_dir.entries().iter().map(|entry| entry.bytes).sum())
}

fn list(cache_dir: &PromptCacheDir, home: &Home) -> anyhow::Result<ExitCode> {
    let (entries, total) = (cache_dir.entries(), total(cache_dir));
    let installed = Store::new(home).installed().unwrap_or_default();
    let name = |file: &str| {
        let model = installed.iter().find(|model| model.path().canonicalize().is_ok_and(|path| path == *file));
        model.map_or(file, |model| &model.manifest.name).to_owned()
    };
    let mut rows = vec![["MODEL", "TOKENS", "SIZE", "LAST USED"].map(String::from)];
    for entry in &entries {
        let used = Timestamp::try_from(entry.used)?.to_zoned_datetime(TimeZone::system()).strftime("%F %R").to_string();
        let tokens = entry.tokens().map_or("?".to_owned(), |tokens| tokens.len().to_string());
        rows.push([escape_control_chars(&name(&entry.model())), tokens, size(entry.bytes), used]);
    }
    let rows = if entries.is_empty() { String::new() } else { table(&rows) };
    print(&format!("{rows}{total} of {} in {}\n", size(cache_dir.bytes), cache_dir.folder.display()))
}
