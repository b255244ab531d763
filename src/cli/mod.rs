//! The command-line interface. Each command has a module that parses its arguments, calls the library and prints the
//! result.

mod acp;
mod agents;
mod approvals;
mod bench;
mod cache;
mod candidates;
mod changes;
mod channel;
mod config;
mod context;
mod cron;
mod devices;
mod doctor;
mod engine_flags;
mod eval;
mod export;
mod history;
mod hooks;
mod import;
mod index;
mod launch;
mod list;
mod login;
mod logs;
mod manual;
mod mcp;
mod memory;
mod meter;
mod onboard;
mod open;
mod output;
mod pattern;
mod project;
mod ps;
mod pull;
mod quickstart;
mod repair;
mod rm;
mod run;
mod runner;
mod senses;
mod serve;
mod service;
mod show;
mod signals;
mod skills;
mod stop;
mod task;
mod tools;
mod transcribe;
mod update;
mod use_model;
mod verify;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anstream::eprintln;
use clap::{CommandFactory, Parser, Subcommand};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

use crate::background_model;
use claw_chat_format::{child, schema_trial};
use claw_content::isolation;
use claw_engine::load_trial;
use claw_home::{Home, network};
use claw_tools::Direction;
use output::{escape_control_chars, print, print_text};

/// Turns a small local model into a dependable agent.
#[derive(Debug, Parser)]
#[command(name = "claw", arg_required_else_help = true, after_help = "New here? `claw quickstart` sets everything up.")]
struct Cli {
    /// Show llama.cpp's logs, and a server's requests
    #[arg(short, long, global = true, display_order = 100)]
    verbose: bool,
    /// Block network access to other machines, also for tools [env: CLAW_OFFLINE, HF_HUB_OFFLINE]
    #[arg(long, global = true, display_order = 100)]
    offline: bool,
    /// The folder for models and settings [default: ~/.claw] [env: CLAW_HOME]
    #[arg(long, global = true, value_name = "FOLDER", display_order = 100)]
    home: Option<PathBuf>,
    /// Print the version, and the hardware features in use
    #[arg(short = 'V', long)]
    version: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Work on a goal in this folder, or chat if no goal is given
    Run(run::Args),
    /// Chat with the agent in this folder
    Chat(run::ChatArgs),
    /// Turn a goal into a plan, and work through it
    Project(project::Args),
    /// Pull the best model for this machine, and try it on a small task
    Quickstart,
    /// Write down what is said in a recording
    Transcribe(transcribe::Args),
    /// Download a model, or import one from safetensors
    Pull(pull::Args),
    /// Install a bundle, a GGUF file, safetensors, or a model cached by ollama, LM Studio or Hugging Face
    Import(import::Args),
    /// Pack models into one file, for a machine without a network
    Export(export::Args),
    /// Check the installed models against their checksums
    Verify(verify::Args),
    /// List the installed models
    #[command(alias = "ls")]
    List(list::Args),
    /// Describe a model, or print the prompt and grammar that it gets
    Show(show::Args),
    /// Set the default model
    Use(use_model::Args),
    /// Delete models
    Rm(rm::Args),
    /// Serve the web app, and the models over the OpenAI, Anthropic and ollama APIs
    Serve(serve::Args),
    /// Start Codex, Claude Code or opencode on a local model, or print the settings for an editor
    Launch(launch::Args),
    /// Be the agent of Zed, a JetBrains IDE or Neovim, over the Agent Client Protocol
    Acp(acp::Args),
    /// Open the web app in your browser
    Open(open::Args),
    /// Create the profile files that describe you and your assistant
    Onboard(onboard::Args),
    /// Show how many tokens each part of the prompt takes
    Context(context::Args),
    /// List, search, add to or forget what the assistant remembers
    Memory(memory::Args),
    /// List, search, install, remove, enable or disable skills
    Skills(skills::Args),
    /// Start, follow and steer background tasks
    #[command(alias = "tasks")]
    Task(task::Args),
    /// Schedule goals to run at set times
    Cron(cron::Args),
    /// Pair and test Telegram, Discord and WhatsApp
    #[command(alias = "channels")]
    Channel(channel::Args),
    /// Let other programs start a goal over HTTP
    #[command(alias = "webhooks")]
    Webhook(hooks::WebhookArgs),
    /// List the hook programs that run on events
    Hooks(hooks::Args),
    /// List the agents defined in config.toml
    Agents,
    /// List the models of other servers, as provider/model
    Providers,
    /// Sign in with a ChatGPT account, to use its plan's models
    Login(login::Args),
    /// Forget the sign-in with ChatGPT
    Logout {
        #[arg(ignore_case = true)]
        service: Option<login::Service>,
    },
    /// Run as the agent inside a jsclaw container
    Runner,
    /// Create .claw in this folder, for project-specific prompts and plugins
    Init,
    /// List or copy the built-in prompts, to override them in this folder
    Prompts(project::overrides::PromptsArgs),
    /// List or create this folder's plugins for `claw project`
    Plugins(project::overrides::PluginsArgs),
    /// Review and trust new or changed files in .claw
    Trust(project::overrides::TrustArgs),
    /// List the loaded models: the background model, and those of the running servers
    Ps,
    /// Stop the background model and the server, or unload one model
    Stop(stop::Args),
    /// Index this folder now, so that searches need not wait for it
    Index,
    #[command(name = isolation::COMMAND, hide = true)]
    ReadFile { name: String, page: Option<usize> },
    #[command(name = schema_trial::COMMAND, hide = true)]
    TrySchema,
    #[command(name = load_trial::COMMAND, hide = true)]
    TryModel { path: PathBuf },
    #[command(name = background_model::COMMAND, hide = true)]
    KeepModel,
    #[command(name = candidates::COMMAND, hide = true)]
    Candidates { line: String },
    /// List the agent's tools
    Tools,
    /// List, show, search, export or delete stored conversations
    History(history::Args),
    /// Show what this folder's last turn changed
    Diff {
        /// Show this turn from `claw undo --list` instead
        id: Option<i64>,
    },
    /// Undo the file changes of the last turn, or of a given turn
    Undo(changes::Args),
    /// Redo the last undone changes, or those of a given turn
    Redo(changes::Args),
    /// List or forget the saved "always" and "never" approvals of this folder
    Approvals(approvals::Args),
    /// Serve this folder's tools over MCP, or manage the MCP servers that claw uses
    Mcp(mcp::Args),
    /// Score a model on agent tasks
    Eval(eval::Args),
    /// Rank the installed models by their score on the agent tasks
    Leaderboard(eval::leaderboard::Args),
    /// Find and save the best tool call format and agent profile for a model
    Probe(eval::probe::Args),
    /// Measure how fast a model runs here, or tune it for this machine
    Bench(bench::Args),
    /// List, warm or clear the on-disk prompt cache
    Cache(cache::Args),
    /// List the CPU and the GPUs that this build can use
    Devices(devices::Args),
    /// Check this machine and this installation, and suggest fixes
    Doctor(doctor::Args),
    /// Print the log of `claw serve`
    Logs(logs::Args),
    /// Propose a fix for a failing setting, skill, hook or schedule, or decide on one
    Repair(repair::Args),
    /// Read or change the settings
    Config(config::Args),
    /// Run `claw serve` as a service that starts at login
    Service(service::Args),
    /// Update claw from a release archive
    Update(update::Args),
    /// Print the completion script for a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man {
        /// Write a page for each command into this folder instead
        folder: Option<PathBuf>,
    },
}

impl Command {
    /// True if the command loads a model in its own process, and so needs the memory of the background model.
    fn loads_own_model(&self) -> bool {
        matches!(
            self,
            Self::Serve(_)
                | Self::Launch(_)
                | Self::Project(_)
                | Self::Runner
                | Self::Acp(_)
                | Self::Bench(_)
                | Self::Eval(_)
                | Self::Leaderboard(_)
                | Self::Probe(_)
        )
    }
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    claw_assistant::memory::find_embedding_models_with(crate::embeddings::installed_model);
    claw_assistant::find_sense_models_with(senses::pulled_models);
    let cli = Cli::parse();
    if cli.verbose {
        let log = tracing_subscriber::fmt().with_writer(io::stderr).without_time().with_level(false).with_target(false);
        // rmcp logs a server's whole URL, which may hold a key.
        log.finish().with(filter_fn(|event| !event.target().starts_with("rmcp"))).init();
    }
    network::settle(cli.offline);
    let outcome = match cli.command {
        _ if cli.version => print(&version()),
        Some(Command::ReadFile { name, page }) => {
            isolation::serve(&name, page).map(|()| ExitCode::SUCCESS).map_err(Into::into)
        }
        Some(Command::TrySchema) => schema_trial::serve().map(|()| ExitCode::SUCCESS).map_err(Into::into),
        Some(Command::TryModel { path }) => load_trial::serve(&path).map(|()| ExitCode::SUCCESS).map_err(Into::into),
        Some(command) => dispatch(command, cli.home),
        None => print(&Cli::command().render_help().to_string()),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn dispatch(command: Command, home: Option<PathBuf>) -> anyhow::Result<ExitCode> {
    let home = Home::locate(home)?;
    std::env::current_exe().into_iter().for_each(isolation::use_program);
    std::env::current_exe().into_iter().for_each(child::use_program);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let outcome = runtime.block_on(execute(command, &home));
    // Do not wait for blocking threads: a search or a conversion may still be running, and must not delay the exit.
    runtime.shutdown_background();
    outcome
}

async fn execute(command: Command, home: &Home) -> anyhow::Result<ExitCode> {
    if command.loads_own_model() {
        background_model::release(home).await;
    }
    match command {
        Command::Run(args) => run::run(args, home).await,
        Command::Chat(args) => run::chat(args, home).await,
        Command::KeepModel => background_model::serve(home).await.map(|()| ExitCode::SUCCESS),
        Command::Candidates { line } => candidates::run(&line, home),
        Command::Quickstart => quickstart::run(home).await,
        Command::Transcribe(args) => transcribe::run(args, home).await,
        Command::Pull(args) => pull::run(args, home).await,
        Command::Import(args) => import::run(args, home).await,
        Command::Export(args) => export::run(&args, home),
        Command::Verify(args) => verify::run(&args, home),
        Command::List(args) => list::run(&args, home),
        Command::Show(args) => show::run(args, home).await,
        Command::Use(args) => use_model::run(&args, home),
        Command::Rm(args) => rm::run(&args, home),
        Command::Serve(args) => serve::run(args, home).await,
        Command::Launch(args) => launch::run(args, home).await,
        Command::Acp(args) => acp::run(args, home).await,
        Command::Login(args) => login::run(args, home).await,
        Command::Logout { .. } => login::logout(home).await,
        Command::Logs(args) => logs::run(args, home).await,
        Command::Repair(args) => repair::run(args, home).await,
        Command::Open(args) => open::run(&args, home).await,
        Command::Onboard(args) => onboard::run(args, home),
        Command::Context(args) => context::run(args, home).await,
        Command::Memory(args) => memory::run(args, home).await,
        Command::Skills(args) => skills::run(args, home).await,
        Command::Task(args) => task::run(args, home).await,
        Command::Cron(args) => cron::run(args, home).await,
        Command::Channel(args) => channel::run(args, home).await,
        Command::Webhook(args) => hooks::webhook(args, home),
        Command::Hooks(args) => hooks::run(&args, home).await,
        Command::Agents => agents::run(home),
        Command::Providers => agents::providers(home).await,
        Command::Runner => runner::run(home).await,
        Command::Project(args) => project::run(args, home).await,
        Command::Init => project::overrides::init(home),
        Command::Prompts(args) => project::overrides::prompts(args, home),
        Command::Plugins(args) => project::overrides::plugins(args, home),
        Command::Trust(args) => project::overrides::trust(args, home).await,
        Command::Ps => ps::run(home).await,
        Command::Stop(args) => stop::run(args, home).await,
        Command::Tools => tools::run(home).await,
        Command::History(args) => history::run(args, home),
        Command::Diff { id } => changes::diff(id, &changes::here(home)?),
        Command::Undo(args) => changes::run(&args, Direction::Undo, home),
        Command::Redo(args) => changes::run(&args, Direction::Redo, home),
        Command::Approvals(args) => approvals::run(&args, home),
        Command::Mcp(args) => mcp::run(args, home).await,
        Command::Eval(args) => eval::run(args, home).await,
        Command::Leaderboard(args) => eval::leaderboard::run(args, home).await,
        Command::Bench(args) => bench::run(args, home).await,
        Command::Index => index::run(home).await,
        Command::ReadFile { .. } | Command::TrySchema | Command::TryModel { .. } => {
            unreachable!("it needs no home, and has been run")
        }
        Command::Cache(args) => cache::run(args, home).await,
        Command::Devices(args) => devices::run(&args, home),
        Command::Doctor(args) => doctor::run(&args, home).await,
        Command::Config(args) => config::run(args, home),
        Command::Service(args) => service::run(args, home, Cli::command()),
        Command::Update(args) => update::run(args).await,
        Command::Completions { shell } => manual::completions(shell, Cli::command()),
        Command::Man { folder } => manual::man(folder.as_deref(), Cli::command()),
        Command::Probe(args) => eval::probe::run(args, home).await,
    }
}

fn version() -> String {
    let features = claw_engine::features().join("\n");
    let (kernels, threads) =
        (claw_engine::kernels::describe(claw_engine::kernels::best()), claw_engine::machine::threads());
    format!("claw {}\n{features}\nkernels: {kernels}\nthreads: {threads}\n", env!("CARGO_PKG_VERSION"))
}
