//! `claw serve`: merges the flags with `config.toml`, starts the server, and stops it on a signal.

use std::num::NonZeroUsize;
use std::path::Path;
use std::process::ExitCode;

use anstream::eprintln;

use super::engine_flags::EngineFlags;
use super::signals::{interruption, termination};
use claw_assistant::Toolbox;
use claw_engine::store::Store;
use claw_home::Home;
use claw_home::log::{self, Log};
use claw_server::{Options, Server};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Model to preload and use when a request names none: a name from `claw list`, or a GGUF file
    #[arg(short, long)]
    model: Option<String>,
    /// Address to listen on; a non-loopback address requires an API key [default: 127.0.0.1]
    #[arg(long)]
    host: Option<String>,
    /// Port to listen on; 0 picks a free one [default: 18789]
    #[arg(short, long)]
    port: Option<u16>,
    /// API key that clients must send, as a Bearer token or in x-api-key
    #[arg(long, value_name = "KEY", env = "CLAW_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
    /// Accept requests with this name in the Host header
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Accept browser requests from this origin, such as http://localhost:3000
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
    /// Serve MODEL to clients that ask for NAME, which may end in *
    #[arg(long, value_name = "NAME=MODEL", value_parser = alias)]
    alias: Vec<(String, String)>,
    /// Also serve this folder's tools at /mcp; requires an API key
    #[arg(long)]
    mcp: bool,
    /// Number of replies that a model generates in parallel [default: 4]
    #[arg(long, value_name = "N")]
    slots: Option<NonZeroUsize>,
    /// Number of requests that may wait for a slot [default: 64]
    #[arg(long, value_name = "N")]
    queue: Option<u16>,
    /// Unload a model that has not been used for this long [default: 600]
    #[arg(long, value_name = "SECONDS")]
    idle: Option<u32>,
    /// Context window shared by a model's slots, in tokens [default: grows as needed]
    #[arg(long, value_name = "TOKENS")]
    ctx: Option<NonZeroUsize>,
    #[command(flatten)]
    engine: EngineFlags,
}

pub async fn run(args: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let server = Server::bind(home, options(args, home)?).await?;
    if let Err(error) = Log::of(home).start() {
        eprintln!("warning: there is no log: {error}");
    }
    log::info(&format!("claw {} serves {}", env!("CARGO_PKG_VERSION"), server.server_info().url));
    let loaded = server.preload().await?;
    let _lit = server
        .server_info()
        .publish(home)
        .inspect_err(|error| eprintln!("warning: `claw ps` will not see this server: {error}"));
    let (stopping, first) = (server.stopping(), termination()?);
    eprintln!("claw serves {}/v1; Ctrl-C or `claw stop` ends it", server.server_info().url);
    eprintln!("Your assistant is at {}", server.login_link());
    super::config::warn_of_faults(home, None);
    loaded.inspect(|loaded| eprintln!("{loaded}"));
    let impatience = async {
        stopping.run_until_cancelled(interruption(first)).await;
        stopping.cancel();
        eprintln!("finishing the requests in progress; Ctrl-C ends them");
        interruption(termination()?).await;
        anyhow::Ok(())
    };
    server.run(impatience).await;
    log::info("claw has stopped");
    Ok(ExitCode::SUCCESS)
}

fn options(args: Args, home: &Home) -> anyhow::Result<Options> {
    let general = home.config()?;
    let settings = args.engine.settings(args.ctx, &general, home)?;
    if args.engine.draft_model.is_some() && args.model.is_none() {
        anyhow::bail!("--draft-model guesses for one model; name that with --model");
    }
    if args.engine.mmproj.is_some() && args.model.is_none() {
        anyhow::bail!("--mmproj belongs to one model; name that with --model");
    }
    let mut config = general.serve;
    config.host = args.host.or(config.host);
    config.port = args.port.or(config.port);
    config.slots = args.slots.or(config.slots);
    config.queue = args.queue.or(config.queue);
    config.idle = args.idle.or(config.idle);
    config.hosts.extend(args.allow_host);
    config.origins.extend(args.allow_origin);
    config.aliases.extend(args.alias);
    let model = args.model.map(|name| Store::new(home).locate(&name)).transpose()?;
    let key = args.api_key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
    let toolbox =
        (args.mcp || config.mcp).then(|| Toolbox::persistent(home, Path::new("."), general.shell)).transpose()?;
    Ok(Options { config, key, model, settings, tools: toolbox.map(Toolbox::offer), is_assistant: true })
}

fn alias(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, model)| !name.is_empty() && !model.is_empty());
    pair.map(|(name, model)| (name.to_owned(), model.to_owned())).ok_or("write it like gpt-4o=qwen3:4b")
}
