//! `claw mcp`: serves this folder's tools over MCP, or manages the MCP servers whose tools claw uses.

mod add;
mod login;

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;

use anstream::eprintln;
use anyhow::bail;

use super::list::table;
use super::signals::{interruption, termination};
use super::{escape_control_chars, print};
use claw_assistant::Toolbox;
use claw_home::Home;
use claw_mcp::{Connection, McpError, ServerEntry, Servers};
use claw_tools::Registry;
pub use login::pasted_addresses;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Add a server by its command or URL, as in `claw mcp add notes -- python3 notes.py`
    Add(add::Addition),
    /// List the servers
    #[command(alias = "ls")]
    List,
    /// Connect to one server, or to all, and list the tools
    Test { name: Option<String> },
    /// Log in to a server with OAuth, or enter the inputs that its settings ask for
    Login(login::Args),
    /// Delete a server's tokens and entered inputs
    Logout { name: String },
    /// Remove a server, with its login
    #[command(alias = "rm")]
    Remove { name: String },
}

pub async fn run(Args { command }: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let Some(command) = command else { return serve(home).await };
    let servers = Servers::of(home)?;
    match command {
        Command::Add(addition) => add::run(addition, home)?,
        Command::Login(args) => login::run(args, home).await?,
        Command::Logout { name } => login::logout(&name, home)?,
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
        match Connection::open(name, entry, home).await {
            Ok(connection) => {
                let warnings = connection.register(&mut registry, true, 0);
                warnings.iter().for_each(|warning| eprintln!("warning: {}", escape_control_chars(warning)));
                print(&format!(
                    "{} works, with {} tools, on MCP {}\n{}",
                    escape_control_chars(name),
                    registry.specs().len(),
                    connection.revision,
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
