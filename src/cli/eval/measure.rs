//! Chooses the tasks of an evaluation, and runs them on a model.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::bail;
use futures_util::StreamExt;
use regex::Regex;

use super::report::Report;
use crate::cli::engine_flags::EngineFlags;
use crate::cli::run::{Flags, Plan, Source};
use crate::cli::signals::unless_interrupted;
use crate::eval::{Setup, Task};
use claw_chat::Model;
use claw_engine::Settings;
use claw_home::Home;

/// Key under which the score of a run of all built-in tasks is saved for the leaderboard.
pub(super) const TOPIC: &str = concat!("score ", env!("CARGO_PKG_VERSION"));

/// Which tasks are run, and how often.
#[derive(Debug, clap::Args)]
pub struct Choice {
    /// Run only the tasks whose SET/NAME or kind matches this regex, such as held-out or edit
    #[arg(long, value_name = "PATTERN", value_parser = crate::cli::pattern::pattern)]
    pub(super) only: Option<Regex>,
    /// Load tasks from the TOML files in this folder instead of the built-in ones
    #[arg(long)]
    pub(super) dir: Option<PathBuf>,
    /// Run each task this many times, each with a different seed
    #[arg(long, value_name = "N", default_value = "1")]
    pub(super) repeat: NonZeroUsize,
    /// Run this many tasks at once; faster overall, but each task takes longer and results may vary between runs
    #[arg(short, long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u8).range(1..=16))]
    jobs: u8,
}

impl Choice {
    pub(super) fn tasks(&self) -> anyhow::Result<Vec<Task>> {
        let mut tasks = self.dir.as_deref().map_or_else(|| Ok(Task::built_in()), Task::in_folder)?;
        tasks.retain(|task| self.admits(&task.id()) || self.admits(&task.kind));
        if tasks.is_empty() {
            bail!("there is no such task; check --only, and that --dir holds TOML files");
        }
        Ok(tasks)
    }

    pub(super) fn admits(&self, name: &str) -> bool {
        self.only.as_ref().is_none_or(|pattern| pattern.is_match(name))
    }

    /// True if all built-in tasks run one at a time, so that the score is comparable on the leaderboard.
    pub(super) fn is_standard(&self) -> bool {
        self.only.is_none() && self.dir.is_none() && self.jobs == 1
    }
}

/// Sets up a model as `claw run` would, but without the user's settings that affect the requests sent to it.
pub(super) fn prepare(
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

pub(super) async fn measure(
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
