//! `claw service`: installs `claw serve` as a service that starts at login.

use std::process::ExitCode;

use anstream::eprintln;
use anyhow::{Context, ensure};

use super::{escape_control_chars, print};
use crate::install::service::Manager;
use claw_home::{Home, ServerInfo, network};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Start the server now and at each login, through systemd, launchd or Task Scheduler
    Install {
        /// Only print the service's definition [default: for this system's manager]
        #[arg(long, value_name = "MANAGER", require_equals = true)]
        print: Option<Option<Manager>>,
        /// Flags for `claw serve`, which also reads config.toml
        #[arg(last = true)]
        flags: Vec<String>,
    },
    /// Show whether the service is installed and running
    Status,
    /// Stop the server and remove the service
    Uninstall,
}

pub fn run(args: Args, home: &Home, cli: clap::Command) -> anyhow::Result<ExitCode> {
    let manager = Manager::HERE;
    match args.command {
        Command::Install { print: Some(asked), flags } => {
            return print(&asked.unwrap_or(manager).definition(&command(flags, home, cli)?, home)?);
        }
        Command::Install { print: None, flags } => {
            let file = manager.install(&command(flags, home, cli)?, home)?;
            eprintln!("The server starts now and at each login, as {} says.", file.display());
        }
        Command::Status => return status(home),
        Command::Uninstall if manager.uninstall(home)? => eprintln!("The service is removed."),
        Command::Uninstall => eprintln!("The service is not installed."),
    }
    Ok(ExitCode::SUCCESS)
}

/// Builds and validates the service's command line, so that a mistake is reported at once instead of in a log.
fn command(flags: Vec<String>, home: &Home, cli: clap::Command) -> anyhow::Result<Vec<String>> {
    let offers_tools = home.config()?.serve.mcp || flags.iter().any(|flag| flag == "--mcp");
    ensure!(!offers_tools, "/mcp serves the current folder, and a service has none; go without --mcp and serve.mcp");
    let [program, home] = [std::env::current_exe()?, home.join("").components().collect()]
        .map(|path| path.into_os_string().into_string().ok().context("a service's paths have to be UTF-8"));
    let mut command = vec![program?, "--home".into(), home?];
    command.extend(network::is_forbidden().then(|| "--offline".into()));
    command.extend(["serve".into()].into_iter().chain(flags));
    cli.try_get_matches_from(&command).unwrap_or_else(|error| error.exit());
    Ok(command)
}

fn status(home: &Home) -> anyhow::Result<ExitCode> {
    if !Manager::HERE.file(home)?.exists() {
        print("not installed; `claw service install` does that\n")?;
        return Ok(ExitCode::FAILURE);
    }
    let server = ServerInfo::running(home).into_iter().next();
    let state = server.as_ref().map_or("no server runs".into(), |server| format!("a server runs at {}/v1", server.url));
    print(&format!("installed, and {state}\n{}", escape_control_chars(&Manager::HERE.report()?.replace('\r', ""))))?;
    Ok(if server.is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
