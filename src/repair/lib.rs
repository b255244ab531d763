//! Self-repair: finds the failures that claw has evidence of, and proposes a change for each. Nothing here is a tool, so
//! only a person can approve a proposal.

#[macro_use]
extern crate claw_util;

mod chat;
mod code;
mod edit;
mod proposal;
mod schedules;
mod settings;
mod skills;
#[cfg(test)]
mod tests;
mod trial;

use anyhow::bail;
use tokio::sync::OnceCell;

pub use chat::answer_chats;
use claw_assistant::{HookFailure, Hooks, Models, Skills};
use claw_background::{Job, Queue, Schedule};
use claw_chat::Model;
use claw_home::log::{Log, Panic};
use claw_home::{Config, HomeError, keys};
use claw_settings::Fault;
use edit::Edit;
pub use proposal::{Proposal, Proposals, State};

/// What one search for failures has come to.
#[derive(Default)]
pub struct Findings {
    pub proposals: Vec<Proposal>,
    /// One sentence for each failure that got no new proposal, with the reason.
    pub notes: Vec<String>,
}

/// A failure of something that claw can propose a change to.
enum Failure {
    /// `config.toml` cannot be read, for this reason in this line.
    Syntax(usize, String),
    Setting(Fault),
    Hook(std::path::PathBuf, HookFailure),
    Skill(std::path::PathBuf, String),
    Schedule(Box<Schedule>, String),
    Panic(Panic),
}

/// A change that would mend a failure.
struct Fix {
    edit: Edit,
    reason: String,
    /// How the change was tried, and what came of that.
    check: String,
}

/// The default model, which is opened only if a repair needs it.
struct Helper<'a> {
    models: &'a dyn Models,
    model: OnceCell<Box<dyn Model>>,
}

/// Proposes a repair for each failure, or for those that may have made `task` fail. `progress` gets a line for each.
pub async fn propose(
    queue: &Queue,
    models: &dyn Models,
    task: Option<i64>,
    progress: impl Fn(&str),
) -> anyhow::Result<Findings> {
    let task = task.map(|id| queue.read(|tx| tx.job(id))).transpose()?;
    let (helper, proposals) = (Helper { models, model: OnceCell::new() }, Proposals(queue));
    let mut findings = Findings::default();
    for failure in failures(queue, task.as_ref())? {
        let (subject, error) = failure.words();
        let error = keys::masked_with_likely(&error);
        let is_same = |it: &Proposal| it.state == State::Waiting && it.subject == subject && it.edit.is_current(queue);
        if let Some(waiting) = proposals.all()?.into_iter().find(is_same) {
            findings.notes.push(format!("Proposal {} for {subject} is still waiting.", waiting.id));
            continue;
        }
        progress(&format!("Looking at {subject}."));
        match failure.fix(queue, &helper).await {
            Ok(fix) => findings.proposals.push(proposals.add(subject, error, fix)?),
            Err(cause) => {
                findings.notes.push(format!("There is no proposal for {subject} ({error}), because {cause:#}."))
            }
        }
    }
    if findings.proposals.is_empty() && findings.notes.is_empty() {
        findings.notes.push("No setting, skill, hook or schedule is failing, and the log has no crash.".to_owned());
        findings.notes.extend(task.and_then(|job| Some(format!("Task {} ended with: {}", job.id, job.error()?))));
    }
    Ok(findings)
}

fn failures(queue: &Queue, task: Option<&Job>) -> anyhow::Result<Vec<Failure>> {
    let (home, since) = (&queue.home, task.map_or(0, |job| job.created));
    let config = match home.config() {
        Ok(config) => config,
        Err(HomeError::Toml { line, fault, .. }) => return Ok(vec![Failure::Syntax(line, fault)]),
        Err(error) => bail!(error),
    };
    let hooks = Hooks::of(home, serde_json::json!({})).programs().into_iter().filter_map(|program| {
        let failure = HookFailure::of(home, &program).filter(|it| it.time >= since && it.time >= modified(&program))?;
        Some(Failure::Hook(program, failure))
    });
    let schedules = queue.read(|tx| tx.schedules().all())?.into_iter().filter_map(|schedule| {
        let is_wanted = !schedule.is_paused && task.is_none_or(|job| job.spec.schedule == Some(schedule.id));
        schedule.fault(&config).filter(|_| is_wanted).map(|fault| Failure::Schedule(schedule.into(), fault))
    });
    let settings = claw_settings::faults(home, &config).into_iter().map(Failure::Setting);
    let skills = Skills::of(home)?.broken.into_iter().map(|(file, fault)| Failure::Skill(file, fault.to_owned()));
    let panic = Log::of(home).last_panic()?.filter(|panic| panic.time.as_second() >= since / 1000).map(Failure::Panic);
    Ok(hooks.chain(schedules).chain(settings).chain(skills).chain(panic).collect())
}

/// Returns when a file was last written, in Unix milliseconds.
fn modified(file: &std::path::Path) -> i64 {
    let age =
        file.metadata().and_then(|it| it.modified()).ok().and_then(|it| it.duration_since(std::time::UNIX_EPOCH).ok());
    age.map_or(0, |age| age.as_millis() as i64)
}

impl Failure {
    /// Returns what has failed, and its error.
    fn words(&self) -> (String, String) {
        let name = |path: &std::path::Path| path.file_name().unwrap_or_default().display().to_string();
        match self {
            Self::Syntax(line, fault) => (format!("line {line} of config.toml"), format!("{fault:.200}")),
            Self::Setting(Fault { key, message }) => (format!("the setting {key}"), message.clone()),
            Self::Hook(program, failure) => (format!("the hook {}", name(program)), failure.error.clone()),
            Self::Skill(file, fault) => (format!("the skill {}", file.display()), fault.clone()),
            Self::Schedule(schedule, fault) => (format!("schedule {}", schedule.id), fault.clone()),
            Self::Panic(panic) => (format!("claw's source at {}:{}", panic.file, panic.line), panic.message.clone()),
        }
    }

    async fn fix(self, queue: &Queue, helper: &Helper<'_>) -> anyhow::Result<Fix> {
        let (home, config) = (&queue.home, || -> anyhow::Result<Config> { Ok(queue.home.config()?) });
        match self {
            Self::Syntax(line, fault) => settings::fix_line(home, line, &fault),
            Self::Setting(fault) => settings::fix_value(home, &fault, helper).await,
            Self::Hook(program, failure) => code::fix_hook(home, &program, &failure, helper).await,
            Self::Skill(file, _) => skills::fix(&file),
            Self::Schedule(schedule, _) => schedules::fix(*schedule, &config()?),
            Self::Panic(panic) => code::fix_source(home, &config()?.repair, &panic, helper).await,
        }
    }
}

impl Helper<'_> {
    async fn model(&self) -> anyhow::Result<&dyn Model> {
        Ok(self.model.get_or_try_init(async || anyhow::Ok(self.models.open(None).await?.0)).await?.as_ref())
    }
}

/// Returns the name that is most like `given`, if any is close.
fn nearest<'a>(given: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let scored = names.map(|name| (strsim::normalized_damerau_levenshtein(&given.to_lowercase(), name), name));
    scored.filter(|(likeness, _)| *likeness >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}
