//! `claw bench`: measures how fast a model runs on this machine.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anstream::eprintln;
use anyhow::{Context, bail};
use regex::Regex;

use super::engine_flags::EngineFlags;
use super::list::table;
use super::pattern::pattern;
use super::run::{Flags, read_json};
use super::signals::unless_interrupted;
use super::{escape_control_chars, print};
use crate::bench::{self, Figure, Plan, Report, Suite, Unit};
use claw_chat::Model;
use claw_engine::Settings;
use claw_home::{Home, write_atomically};
use claw_providers::{Endpoint, RemoteModel};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A name from `claw list`, or the path of a GGUF file [default: the one set by `claw use`]
    #[arg(value_name = "MODEL", conflicts_with = "model")]
    name: Option<String>,
    /// Same as the MODEL argument
    #[arg(short, long)]
    model: Option<String>,
    /// Find the fastest threads, batch size, flash attention and KV cache type, and save them
    #[arg(long, conflicts_with_all = ["against", "compare", "html", "only", "full", "rounds"])]
    tune: bool,
    /// Also time the same requests on an OpenAI-compatible server, alternating between the two
    #[arg(long, value_name = "URL")]
    against: Option<String>,
    /// Model name on the --against server [default: the first that it lists]
    #[arg(long, value_name = "NAME", requires = "against")]
    against_model: Option<String>,
    /// API key for the --against server
    #[arg(long, value_name = "KEY", requires = "against")]
    api_key: Option<String>,
    /// Compare with the output of an earlier --json run
    #[arg(long, value_name = "FILE")]
    compare: Option<PathBuf>,
    /// Print every sample, as JSON
    #[arg(long)]
    json: bool,
    /// Also write an HTML page with charts
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "claw-bench.html", value_parser = page)]
    html: Option<PathBuf>,
    /// Use longer prompts and replies, and a longer time limit
    #[arg(long)]
    full: bool,
    /// Run each benchmark this many times, with no time limit [default: 3, or fewer on a slow machine]
    #[arg(long, value_name = "N")]
    rounds: Option<NonZeroUsize>,
    /// Run only the benchmarks that match this regex: prose, prefix, call, rewrite, grammar, memory
    #[arg(long, value_name = "PATTERN", value_parser = pattern)]
    only: Option<Regex>,
    /// Context window, in tokens [default: 8192, or what fits]
    #[arg(long, value_name = "TOKENS")]
    ctx: Option<NonZeroUsize>,
    #[command(flatten)]
    engine: EngineFlags,
}

pub async fn run(args: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let mut flags = Flags::local(args.name.clone().or(args.model.clone()));
    (flags.engine, flags.prompt.ctx) = (args.engine.clone(), args.ctx);
    let (file, local) = flags.local_plan(home)?;
    let settings = Settings { slots: None, ..local.settings };
    if args.tune {
        let tried = |tuning, seconds: f64| eprintln!("{seconds:>6.2} s  {tuning}");
        let tuning = unless_interrupted(bench::tune(&file.path, &settings, &tried)).await??;
        file.keep_tuning(home, &settings, tuning)?;
        let said = format!("From now on, {} runs here with {tuning}.", file.name);
        return print(&format!("{}\n", if args.json { serde_json::to_string(&tuning)? } else { said }));
    }

    let (plan, earlier) = (plan(&args)?, args.compare.as_deref().map(earlier).transpose()?);
    let (peer, against) = peer(&args).await?.unzip();
    let progress = |news: &str| eprintln!("{}", escape_control_chars(news));
    let measured = |figure: &Figure| {
        let peer = figure.peer_median().map(|median| format!("; the peer {}", figure.unit.show(median)));
        eprintln!("  {}: {}{}", figure.name, figure.unit.show(figure.median()), peer.unwrap_or_default());
    };
    let peer = peer.as_ref().map(|peer| peer as &dyn Model);
    let suite = Suite { plan, peer, progress: &progress, measured: &measured };
    let report = Report { against, ..unless_interrupted(suite.run(&file.name, &file.path, &settings)).await?? };
    print(&if args.json {
        serde_json::to_string(&report)? + "\n"
    } else {
        escape_control_chars(&text(&report, earlier.as_ref()))
    })?;
    if let Some(file) = &args.html {
        write_atomically(&std::path::absolute(file)?, report.html(earlier.as_ref())?.as_bytes())?;
        eprintln!("The page is {}", file.display());
    }
    Ok(ExitCode::SUCCESS)
}

/// Parses the value of `--html`. It must end in `.html` or `.htm`, so that a model file named after the flag is not
/// mistaken for the output and overwritten.
fn page(name: &str) -> Result<PathBuf, &'static str> {
    let is_page = [".html", ".htm"].iter().any(|ending| name.to_lowercase().ends_with(ending));
    is_page.then(|| name.into()).ok_or("the page's name has to end in .html; a model goes before this flag")
}

fn plan(args: &Args) -> anyhow::Result<Plan> {
    let mut plan = Plan { only: args.only.clone(), ..if args.full { Plan::FULL } else { Plan::QUICK } };
    if let Some(rounds) = args.rounds {
        (plan.rounds, plan.patience) = (rounds.get(), f64::INFINITY);
    }
    if !Plan::GROUPS.iter().any(|group| plan.has(group)) {
        bail!("--only matches no work; choose from {}", Plan::GROUPS.join(", "));
    }
    Ok(plan)
}

fn earlier(file: &Path) -> anyhow::Result<Report> {
    serde_json::from_value(read_json(file)?)
        .with_context(|| format!("{} is not what `claw bench --json` prints", file.display()))
}

/// Connects to the `--against` server, and returns its model with a description. `None` without that flag.
async fn peer(args: &Args) -> anyhow::Result<Option<(RemoteModel, String)>> {
    let Some(url) = &args.against else { return Ok(None) };
    let endpoint = Endpoint::new(url, args.api_key.as_deref())?;
    let place = endpoint.to_string();
    let remote = RemoteModel::connect(endpoint, args.against_model.clone(), None).await?;
    let description = format!("{} at {place}", remote.name());
    Ok(Some((remote, description)))
}

fn text(report: &Report, earlier: Option<&Report>) -> String {
    let row = |figure: &Figure| {
        let beside = |other: Option<(f64, f64)>| {
            other.map(|(value, ratio)| format!("{} ({ratio:.2}×)", figure.unit.show(value))).unwrap_or_default()
        };
        [
            figure.name.clone(),
            figure.unit.show(figure.median()),
            figure.spread().map(|ends| ends.map(Unit::round).join(" to ")).unwrap_or_default(),
            beside(figure.peer_median().zip(figure.against_peer())),
            beside(earlier.and_then(|it| it.like(figure)).map(|it| (it.median(), figure.against(it)))),
        ]
    };
    let (peer, before) = (report.against.as_ref().map_or("", |_| "PEER"), earlier.map_or("", |_| "EARLIER"));
    let head = ["WORK", "MEDIAN", "SPREAD", peer, before].map(String::from);
    let rows: Vec<_> = [head].into_iter().chain(report.figures.iter().map(row)).collect();
    let legend =
        if peer.is_empty() && before.is_empty() { "" } else { "A ratio above 1 says that this run is better.\n" };
    format!("{}\n{}{legend}", table(&report.facts(earlier)), table(&rows))
}
