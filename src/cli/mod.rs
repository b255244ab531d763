//! The command line. Each command has a file that parses, calls and prints.

mod tools;
mod list;
mod pull;
mod rm;
mod use_model;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::home::Home;

/// Turns a small local model into a dependable agent.
#[derive(Debug, Parser)]
#[command(name = "claw", version)]
struct Cli {
    /// Show llama.cpp's logs
    #[arg(short, long, global = true)]
    verbose: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// List the agent's tools
    Tools,
    /// Download a model, or import one from safetensors
    Pull(pull::Args),
    /// List the installed models
    #[command(alias = "ls")]
    List(list::Args),
    /// Set the default model
    Use(use_model::Args),
    /// Delete models
    Rm(rm::Args),
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    if cli.verbose {
        tracing_subscriber::fmt().with_writer(std::io::stderr).without_time().with_target(false).init();
    }
    dispatch(cli.command).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn dispatch(command: Command) -> anyhow::Result<ExitCode> {
    let home = Home::locate()?;
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let outcome = runtime.block_on(execute(command, &home));
    // A read of the terminal or a conversion may still be blocking a thread, and must not hold the exit.
    runtime.shutdown_background();
    outcome
}

async fn execute(command: Command, home: &Home) -> anyhow::Result<ExitCode> {
    match command {
        Command::Tools => tools::run(),
        Command::Pull(args) => pull::run(args, home).await,
        Command::List(args) => list::run(&args, home),
        Command::Use(args) => use_model::run(&args, home),
        Command::Rm(args) => rm::run(&args, home),
    }
}
