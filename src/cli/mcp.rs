//! `claw mcp`: serves this folder's tools over MCP, or manages the MCP servers whose tools claw uses.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anstream::eprintln;
use anyhow::{Context, bail};

use super::list::table;
use super::signals::{interruption, termination};
use super::{escape_control_chars, print};
use claw_assistant::Toolbox;
use claw_home::Home;
use claw_mcp::{Connection, McpError, ServerEntry, Servers};
use claw_tools::Registry;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Add a server by its command or URL, as in `claw mcp add notes -- python3 notes.py`
    Add(Addition),
    /// List the servers
    #[command(alias = "ls")]
    List,
    /// Connect to one server, or to all, and list the tools
    Test { name: Option<String> },
    /// Remove a server
    #[command(alias = "rm")]
    Remove { name: String },
}

#[derive(Debug, clap::Args)]
struct Addition {
    /// Name of the server, used as the prefix of its tool names
    #[arg(required_unless_present = "from")]
    name: Option<String>,
    /// A URL, or a program and its arguments
    #[arg(value_name = "COMMAND|URL", trailing_var_arg = true, required_unless_present_any = ["from", "url"])]
    words: Vec<String>,
    /// URL of the server
    #[arg(long, conflicts_with = "words")]
    url: Option<String>,
    /// An environment variable for the server's program
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = |text: &str| pair(text, '='))]
    env: Vec<(String, String)>,
    /// An HTTP header to send to the server
    #[arg(short = 'H', long, value_name = "NAME: VALUE", value_parser = |text: &str| pair(text, ':'))]
    header: Vec<(String, String)>,
    /// Timeout for startup and for each tool call [default: 30 and 60]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u32>,
    /// Add all the servers in a JSON file with `mcpServers`
    #[arg(long, value_name = "FILE", conflicts_with = "name")]
    from: Option<PathBuf>,
}

pub async fn run(Args { command }: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let Some(command) = command else { return serve(home).await };
    let servers = Servers::of(home)?;
    match command {
        Command::Add(addition) => {
            let added = addition.entries()?;
            claw_mcp::add_servers(home, &added)?;
            added.iter().for_each(|(name, entry)| {
                eprintln!("{}", escape_control_chars(&format!("added {name}: {}", entry.describe())))
            });
        }
        Command::Remove { name } => {
            claw_mcp::remove_server(home, &name)?;
            eprintln!("removed {name}");
        }
        Command::List | Command::Test { name: None } if servers.entries.is_empty() => {
            eprintln!("There is no server. `claw mcp add` adds one.")
        }
        Command::List => {
            let row = |(name, entry): (&String, &ServerEntry)| {
                [name.clone(), entry.describe(), if entry.disabled { "disabled" } else { "" }.to_owned()]
            };
            return print(&escape_control_chars(&table(&servers.entries.iter().map(row).collect::<Vec<_>>())));
        }
        Command::Test { name } => return test(servers, name, home).await,
    }
    Ok(ExitCode::SUCCESS)
}

async fn serve(home: &Home) -> anyhow::Result<ExitCode> {
    if io::stdin().is_terminal() {
        eprintln!(
            "claw serves this folder's tools over stdio, for an MCP client that starts it; `claw mcp --help` has more"
        );
    }
    let offer = Toolbox::persistent(home, Path::new("."), home.config()?.shell)?.offer();
    tokio::select! {
        outcome = offer.serve_stdio() => outcome?,
        () = interruption(termination()?) => {}
    }
    Ok(ExitCode::SUCCESS)
}

async fn test(mut servers: Servers, only: Option<String>, home: &Home) -> anyhow::Result<ExitCode> {
    servers.entries.retain(|name, entry| only.as_ref().map_or(!entry.disabled, |only| only == name));
    if let Some(name) = only.filter(|_| servers.entries.is_empty()) {
        bail!(McpError::Unknown(name));
    }
    let mut status = ExitCode::SUCCESS;
    for (name, entry) in &servers.entries {
        let mut registry = Registry::default();
        match Connection::open(name, entry, home).await.map(|connection| connection.register(&mut registry, true, 0)) {
            Ok(warnings) => {
                warnings.iter().for_each(|warning| eprintln!("warning: {}", escape_control_chars(warning)));
                print(&format!(
                    "{name} works, with {} tools\n{}",
                    registry.specs().len(),
                    super::tools::describe(&registry)
                ))?;
            }
            Err(error) => {
                eprintln!("error: {}", escape_control_chars(&error.to_string()));
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}

impl Addition {
    fn entries(self) -> anyhow::Result<Vec<(String, ServerEntry)>> {
        if let Some(file) = self.from {
            let entries = Vec::from_iter(Servers::read(&file)?.entries);
            return (!entries.is_empty())
                .then_some(entries)
                .with_context(|| format!("{} has no `mcpServers`", file.display()));
        }
        let is_url = |word: &&String| word.starts_with("http://") || word.starts_with("https://");
        let url = self.url.or(self.words.first().filter(is_url).cloned());
        if url.is_some() && self.words.len() > 1 {
            bail!("nothing can follow a URL; put the flags before it");
        }
        // Paths are made absolute, because the program starts in a different folder.
        let lasting = |word: &String| match std::path::absolute(word) {
            Ok(path) if word.contains(['/', '.']) && path.exists() => path.display().to_string(),
            _ => word.clone(),
        };
        let mut words = self.words.iter().map(lasting).filter(|_| url.is_none());
        let (command, args) = (words.next(), words.collect());
        let (env, headers) = (self.env.into_iter().collect(), self.header.into_iter().collect());
        let entry = ServerEntry { command, args, env, url, headers, timeout: self.timeout, ..ServerEntry::default() };
        Ok(vec![(self.name.unwrap_or_default(), entry)])
    }
}

fn pair(text: &str, sign: char) -> Result<(String, String), String> {
    let (name, value) = text.split_once(sign).ok_or(format!("write it as NAME{sign}VALUE"))?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}
