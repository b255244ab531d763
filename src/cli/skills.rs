//! `claw skills`: manages the assistant's skills.

use std::process::ExitCode;

use anstream::eprintln;
use console::truncate_str;

use super::list::table;
use super::signals::unless_interrupted;
use super::{escape_control_chars, print};
use claw_assistant::skills::{self, Skill, Skills};
use claw_home::Home;

const DESCRIPTION_COLUMNS: usize = 200;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the skills; this is the default
    #[command(alias = "ls")]
    List,
    /// List the skills whose name or description contains one of these words
    Search {
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// Install a skill, or all skills in a folder or a git repository
    #[command(alias = "add")]
    Install {
        #[arg(value_name = "FOLDER|FILE|URL")]
        source: String,
    },
    /// Delete a skill
    #[command(alias = "rm")]
    Remove { name: String },
    /// Enable a disabled skill
    Enable { name: String },
    /// Disable a skill without deleting it
    Disable { name: String },
}

pub async fn run(Args { command }: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let done = match command.unwrap_or(Command::List) {
        Command::List => return list(home, None),
        Command::Search { words } => return list(home, Some(&words.join(" "))),
        Command::Install { source } => {
            let installation = unless_interrupted(skills::install(home, &source)).await??;
            installation
                .skipped
                .iter()
                .for_each(|error| eprintln!("warning: {}", escape_control_chars(&error.to_string())));
            format!("installed {}", installation.names.join(", "))
        }
        Command::Remove { name } => skills::remove(home, &name).map(|()| format!("removed {name}"))?,
        Command::Enable { name } => skills::enable(home, &name, true).map(|()| format!("enabled {name}"))?,
        Command::Disable { name } => skills::enable(home, &name, false).map(|()| format!("disabled {name}"))?,
    };
    eprintln!("{}", escape_control_chars(&done));
    Ok(ExitCode::SUCCESS)
}

fn list(home: &Home, query: Option<&str>) -> anyhow::Result<ExitCode> {
    let skills = Skills::of(home)?;
    skills.faults.iter().for_each(|fault| eprintln!("warning: {}", escape_control_chars(fault)));
    let found = query.map_or_else(|| skills.all.iter().collect(), |query| skills.search(query));
    if found.is_empty() {
        eprintln!(
            "{}",
            if query.is_some() { "No skill matches." } else { "There is no skill. `claw skills install` adds one." }
        );
        return Ok(ExitCode::SUCCESS);
    }
    let row = |skill: &Skill| {
        let state = if skill.is_enabled { "enabled" } else { "disabled" };
        let cut = if skill.is_cut() { format!(", cut at {} bytes", skills::MAX_BODY_BYTES) } else { String::new() };
        [&skill.name, &format!("{state}{cut}"), &*truncate_str(&skill.description, DESCRIPTION_COLUMNS, "…")]
            .map(escape_control_chars)
    };
    let head = ["NAME", "STATE", "DESCRIPTION"].map(String::from);
    print(&table(&[head].into_iter().chain(found.into_iter().map(row)).collect::<Vec<_>>()))
}
