//! `claw eval`, and the `leaderboard` and `probe` commands that are built on it.

pub mod leaderboard;
pub mod probe;
mod report;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::ValueEnum;
use futures_util::StreamExt;
use regex::Regex;

use super::engine_flags::EngineFlags;
use super::run::{Flags, Plan, Source};
use super::signals::unless_interrupted;
use crate::eval::{Score, Setup, Task, bfcl};
use claw_agent::Aid;
use claw_chat::Model;
use claw_engine::Settings;
use claw_engine::store::ModelFile;
use claw_home::{Home, ModelCapabilities, ModelProfile, ServeConfig};
use claw_providers::{Endpoint, RemoteModel};
use claw_server::Server;
use report::Report;

/// Key under which the score of a run of all built-in tasks is saved for the leaderboard.
const TOPIC: &str = concat!("score ", env!("CARGO_PKG_VERSION"));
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

/// Which tasks are run, and how often.
#[derive(Debug, clap::Args)]
pub struct Choice {
    /// Run only the tasks whose SET/NAME or kind matches this regex, such as held-out or edit
    #[arg(long, value_name = "PATTERN", value_parser = super::pattern)]
    only: Option<Regex>,
    /// Load tasks from the TOML files in this folder instead of the built-in ones
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Run each task this many times, each with a different seed
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroUsize,
    /// Run this many tasks at once; faster overall, but each task takes longer and results may vary between runs
    #[arg(short, long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u8).range(1..=16))]
    jobs: u8,
}

impl Choice {
    fn tasks(&self) -> anyhow::Result<Vec<Task>> {
        let mut tasks = self.dir.as_deref().map_or_else(|| Ok(Task::built_in()), Task::in_folder)?;
        tasks.retain(|task| self.admits(&task.id()) || self.admits(&task.kind));
        if tasks.is_empty() {
            bail!("there is no such task; check --only, and that --dir holds TOML files");
        }
        Ok(tasks)
    }

    fn admits(&self, name: &str) -> bool {
        self.only.as_ref().is_none_or(|pattern| pattern.is_match(name))
    }

    /// True if all built-in tasks run one at a time, so that the score is comparable on the leaderboard.
    fn is_standard(&self) -> bool {
        self.only.is_none() && self.dir.is_none() && self.jobs == 1
    }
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

/// Sets up a model as `claw run` would, but without the user's settings that affect the requests sent to it.
fn prepare(
    model: Option<String>,
    engine: &EngineFlags,
    choice: &Choice,
    home: &Home,
) -> anyhow::Result<(Source, Settings, Setup)> {
    let mut flags = Flags::local(model);
    flags.engine = engine.clone();
    let Plan { source, settings, options, .. } = flags.plan(home)?;
    let options = claw_agent::Options { usual_profile: options.usual_profile, ..Default::default() };
    let settings = Settings { slots: NonZeroUsize::new(2 * usize::from(choice.jobs) + 1), ..settings };
    Ok((source, settings, Setup { options, home: home.clone(), via_mcp: None }))
}

async fn measure(
    tasks: &[Task],
    choice: &Choice,
    setup: &Setup,
    model: &dyn Model,
    json: bool,
) -> anyhow::Result<Report> {
    let mut report = Report::new(&setup.home, tasks.len().saturating_mul(choice.repeat.get()), json);
    let runs =
        (1..=choice.repeat.get() as u64).flat_map(|seed| tasks.iter().map(move |task| setup.run(task, seed, model)));
    let mut trials = futures_util::stream::iter(runs).buffer_unordered(choice.jobs.into());
    while let Some(trial) = unless_interrupted(trials.next()).await? {
        report.add(trial?)?;
    }
    Ok(report)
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
