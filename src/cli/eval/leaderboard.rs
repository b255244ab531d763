//! `claw leaderboard`: ranks the installed models by their eval score.

use std::process::ExitCode;

use anstream::eprintln;
use anyhow::bail;
use serde_json::json;

use super::measure::{Choice, TOPIC, measure, prepare};
use super::report;
use crate::cli::print;
use crate::eval::Score;
use claw_engine::store::{Kind, Store};
use claw_home::Home;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also compare these models from `claw providers`
    #[arg(value_name = "PROVIDER/MODEL")]
    others: Vec<String>,
    #[command(flatten)]
    choice: Choice,
    /// Ignore scores saved by `claw eval` or by this command, and measure again
    #[arg(long)]
    fresh: bool,
    /// Print each model's score as JSON, one per line
    #[arg(long)]
    json: bool,
}

pub async fn run(Args { others, choice, fresh, json }: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let (tasks, mut rows) = (choice.tasks()?, Vec::new());
    let installed = Store::new(home).installed()?;
    let chats = installed.into_iter().filter(|model| model.manifest.kind.serves(Kind::Chat));
    for name in chats.map(|model| model.manifest.name).chain(others) {
        let skip = |error: anyhow::Error| eprintln!("warning: {name} is left out: {error}");
        let Ok((source, settings, setup)) =
            prepare(Some(name.clone()), &Default::default(), &choice, home).map_err(skip)
        else {
            continue;
        };
        let known = home.finding::<Score>(&source.key(), TOPIC).filter(|_| choice.is_standard() && !fresh);
        if let Some(score) = known.filter(|score| score.trials / tasks.len() >= choice.repeat.get()) {
            rows.push((name, score));
            continue;
        }
        eprintln!("Measuring {name}.");
        let Ok(model) = source.open(&settings, None).await.map_err(skip) else { continue };
        let score = Score::of(&measure(&tasks, &choice, &setup, model.as_ref(), false).await?.trials);
        if choice.is_standard() {
            home.keep_finding(&source.key(), TOPIC, &score)?;
        }
        rows.push((name, score));
    }
    if rows.is_empty() {
        bail!("there is no chat model to compare; `claw pull qwen3:4b` fetches one");
    }
    rows.sort_by(|(_, one), (_, other)| {
        other.percent().total_cmp(&one.percent()).then(one.seconds.total_cmp(&other.seconds))
    });
    let lines = rows.iter().map(|(model, score)| format!("{}\n", json!({"model": model, "score": score})));
    print(&if json { lines.collect() } else { report::scores("MODEL", rows) })
}
