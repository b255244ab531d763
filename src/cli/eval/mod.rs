//! `claw eval`, and the `leaderboard` and `probe` commands that are built on it.

pub mod leaderboard;
mod measure;
pub mod probe;
mod report;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::ValueEnum;
use futures_util::StreamExt;

use super::engine_flags::EngineFlags;
use super::run::Source;
use crate::eval::{Score, Setup, bfcl};
use claw_agent::Aid;
use claw_chat::Model;
use claw_engine::Settings;
use claw_engine::store::ModelFile;
use claw_home::{Home, ModelCapabilities, ModelProfile, ServeConfig};
use claw_providers::{Endpoint, RemoteModel};
use claw_server::Server;
pub use measure::Choice;
use measure::measure;
use measure::{TOPIC, prepare};
use report::Report;
const CASES_AT_ONCE: usize = 4;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A name from `claw list` or `claw providers`, or the path of a GGUF file [default: the one set by `claw use`]
    #[arg(short, long)]
    model: Option<String>,
    #[command(flatten)]
    choice: Choice,
    /// Print each trial and the scores as JSON, one per line
    #[arg(long)]
    json: bool,
    /// Turn off all of claw's aids, leaving an ordinary tool-calling loop
    #[arg(long)]
    plain: bool,
    /// Turn off one group of aids
    #[arg(long, value_name = "AID", value_delimiter = ',')]
    without: Vec<Aid>,
    /// Agent profile for the model [default: the one chosen by the catalog or `claw probe`]
    #[arg(long, ignore_case = true)]
    profile: Option<ModelProfile>,
    /// Let the model reason before each step
    #[arg(long)]
    think: bool,
    /// Call the tools through a `claw mcp` process
    #[arg(long)]
    via_mcp: bool,
    /// Run the same agent loop against an OpenAI-compatible server
    #[arg(long, conflicts_with = "bfcl")]
    url: Option<String>,
    /// API key for --url
    #[arg(long, value_name = "KEY", requires = "url")]
    api_key: Option<String>,
    #[command(flatten)]
    engine: EngineFlags,
    /// Score the BFCL function-calling cases in this file through /v1, instead of tasks
    #[arg(long, value_name = "FILE", conflicts_with_all = ["dir", "repeat", "plain", "without", "via_mcp"])]
    bfcl: Option<PathBuf>,
}

pub async fn run(args: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let local = || prepare(args.model.clone(), &args.engine, &args.choice, home);
    if let Some(cases) = &args.bfcl {
        let (Source::File(file), settings, _) = local()? else {
            bail!("--bfcl scores claw's own /v1; name a model from `claw list`")
        };
        return super::print(&through_v1(cases, &args, file, settings, home).await?.summary());
    }
    let tasks = args.choice.tasks()?;
    let (model, mut setup, key): (Box<dyn Model>, _, _) = match &args.url {
        Some(url) => {
            let remote =
                RemoteModel::connect(Endpoint::new(url, args.api_key.as_deref())?, args.model.clone(), None).await?;
            let options = claw_agent::Options::default().suited_to(ModelCapabilities::usual_for_remote(remote.name()));
            (Box::new(remote), Setup { options, home: home.clone(), via_mcp: None }, None)
        }
        None => {
            let (source, settings, setup) = local()?;
            (source.open(&settings, None).await?, setup, Some(source.key()))
        }
    };
    setup.options.think = args.think;
    setup.options.chosen_profile = args.profile;
    setup.options.without.extend(if args.plain { Aid::value_variants() } else { &args.without });
    setup.via_mcp = args.via_mcp.then(std::env::current_exe).transpose().context("cannot find claw's own binary")?;
    let report = measure(&tasks, &args.choice, &setup, model.as_ref(), args.json).await?;
    if let Some(key) = key.filter(|_| {
        args.choice.is_standard()
            && !args.via_mcp
            && !args.plain
            && args.without.is_empty()
            && !args.think
            && args.profile.is_none()
    }) {
        home.keep_finding(&key, TOPIC, &Score::of(&report.trials))?;
    }
    super::print(&report.summary())
}

async fn through_v1(
    cases: &Path,
    args: &Args,
    file: ModelFile,
    settings: Settings,
    home: &Home,
) -> anyhow::Result<Report> {
    let mut cases = bfcl::read(cases)?;
    cases.retain(|case| args.choice.admits(&case.id));
    if cases.is_empty() {
        bail!("there is no such case; check the file and --only");
    }
    let (name, config) = (file.name.clone(), ServeConfig { port: Some(0), ..ServeConfig::default() });
    let server = Server::bind(
        home,
        claw_server::Options { config, key: None, model: Some(file), settings, tools: None, is_assistant: false },
    )
    .await?;
    server.preload().await?;
    let (endpoint, stopping) = (Endpoint::new(&server.server_info().url, None)?, server.stopping());
    let asking = async {
        let _stop = stopping.clone().drop_guard();
        let (remote, mut report) =
            (RemoteModel::connect(endpoint, Some(name), None).await?, Report::new(home, cases.len(), args.json));
        let mut trials =
            futures_util::stream::iter(&cases).map(|case| case.run(&remote, args.think)).buffered(CASES_AT_ONCE);
        while let Some(trial) = trials.next().await {
            report.add(trial?)?;
        }
        Ok(report)
    };
    tokio::join!(asking, server.run(stopping.cancelled())).0
}
