//! `claw launch`: starts a coding client against this home's server, or prints the settings to paste into one.

mod backend;
mod claude;
mod codex;
mod editors;
mod opencode;
mod program;
mod server;

use std::ffi::OsString;
use std::process::ExitCode;

use anstream::eprintln;
use anyhow::bail;

use super::print;
use backend::Backend;
use claw_home::Home;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The program. claw starts codex, claude and opencode; the others need --print
    #[arg(ignore_case = true)]
    name: Client,
    /// A name from `claw list`, an alias, or the path of a GGUF file [default: the server's, or that of `claw use`]
    model: Option<String>,
    /// Start nothing, and print the settings to paste into the program
    #[arg(long, conflicts_with = "arguments")]
    print: bool,
    /// Arguments for the program
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Client {
    Codex,
    #[value(alias = "claude-code")]
    Claude,
    Opencode,
    Cline,
    #[value(alias = "cn")]
    Continue,
    Zed,
    Other,
}

pub async fn run(args: Args, home: &Home) -> anyhow::Result<ExitCode> {
    if args.print {
        return print_settings(args.name, args.model.as_deref(), home).await;
    }
    let program = match args.name {
        Client::Codex => codex::PROGRAM,
        Client::Claude => claude::PROGRAM,
        Client::Opencode => opencode::PROGRAM,
        _ => bail!("claw starts only codex, claude and opencode; add --print for the settings to paste into this one"),
    };
    // Look for the program first, so that no server is started in vain.
    let mut command = program.command()?;
    let backend = server::find_or_start(args.model.as_deref(), home).await?;
    warn_of_small_window(args.name, &backend);
    (program.connect)(&mut command, &backend)?;
    command.args(args.arguments);
    program::hand_over(command, &backend)
}

async fn print_settings(client: Client, model: Option<&str>, home: &Home) -> anyhow::Result<ExitCode> {
    let backend = server::find_or_predict(model, home).await?;
    let paste = match client {
        Client::Codex => codex::paste(&backend),
        Client::Claude => claude::paste(&backend),
        Client::Opencode => opencode::paste(&backend),
        Client::Cline => editors::cline(&backend),
        Client::Continue => editors::continue_dev(&backend),
        Client::Zed => editors::zed(&backend),
        Client::Other => editors::other(&backend),
    };
    warn_of_small_window(client, &backend);
    eprintln!("{}\n", paste.instruction);
    print(&paste.text)
}

fn warn_of_small_window(client: Client, Backend { model, window, .. }: &Backend) {
    let needed = match client {
        // With less, it compacts the conversation at every step.
        Client::Claude => 24576,
        Client::Codex | Client::Opencode => 16384,
        _ => 8192,
    };
    if *window < needed {
        eprintln!(
            "warning: {model} gets a context window of {window} tokens here, and this program needs about {needed}; \
             choose another model, free some memory, or raise `ctx` if it is set"
        );
    }
}
