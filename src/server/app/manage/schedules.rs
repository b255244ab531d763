//! Schedules: listing and changing them, and reading the words that say when one is due.

use axum::Json;
use axum::extract::State;
use jiff::tz::TimeZone;
use serde::Deserialize;
use serde_json::{Value, json};

use super::tasks::{Assignment, TaskViews};
use super::{at_field, config, faults_in};
use crate::ApiError;
use crate::app::reply::{Reply, reply, reply_later};
use crate::background_runner::PoolModelProvider;
use crate::state::App;
use claw_assistant::{AgentPermissions, Models};
use claw_background::{JobSpec, Kind, Queue, Schedule, TimeReading, Timing, now, zone_named};
use claw_prompts::{PlainModel, Prompts};
use claw_settings::{SettingsError, revision};

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum ScheduleRequest {
    /// Reads a time in words, and saves nothing. The reply has each meaning, with its next runs.
    Read {
        words: String,
        zone: Option<String>,
        may_use_model: bool,
    },
    Save(Box<Draft>),
    Pause {
        id: i64,
    },
    Resume {
        id: i64,
    },
    Run {
        id: i64,
    },
    Remove {
        id: i64,
        revision: String,
    },
}

/// A new schedule, or with an `id` and its `revision`, an edited one.
#[derive(Deserialize)]
pub struct Draft {
    id: Option<i64>,
    revision: Option<String>,
    /// One of the meanings that reading `words` has given.
    when: String,
    words: Option<String>,
    zone: Option<String>,
    #[serde(flatten)]
    assignment: Assignment,
}

pub async fn list(State(app): State<App>) -> Reply {
    reply(app, |app| {
        let (config, views) = (config(app)?, TaskViews::new(app)?);
        let faults = claw_settings::faults(&app.state.home, &config);
        let (schedules, last_runs) = app.state.queue()?.read(|tx| Ok((tx.schedules().all()?, tx.last_runs()?)))?;
        let row = |it: &Schedule| {
            let last_run = last_runs.iter().find(|job| job.spec.schedule == Some(it.id));
            let agent = it.spec.agents.last().map_or("main", String::as_str);
            json!({
                "id": it.id, "revision": revision_of(it), "goal": it.spec.words, "agent": it.spec.agents.last(),
                "to": it.spec.chat, "when": it.when, "words": it.phrase, "zone": it.zone, "folder": it.folder,
                "description": it.timing().ok().map(|timing| timing.describe()), "next": it.next,
                "is_paused": it.is_paused, "source": it.source, "last_run": last_run.map(|job| views.one(job)),
                "error": it.fault(&config), "faults": faults_in(&faults, &format!("agents.{agent}")),
            })
        };
        let undeclared = faults.iter().filter(|fault| fault.key.contains(".schedule."));
        Ok(json!({"schedules": Value::from_iter(schedules.iter().map(row)), "faults": Vec::from_iter(undeclared)}))
    })
    .await
}

pub async fn change(State(app): State<App>, Json(request): Json<ScheduleRequest>) -> Reply {
    reply_later(app, async |app| {
        let queue = app.state.queue()?;
        let schedule = match request {
            ScheduleRequest::Read { words, zone, may_use_model } => {
                return read(app, &words, &zone_named(zone.as_deref()).map_err(at_field("zone"))?, may_use_model).await;
            }
            ScheduleRequest::Save(draft) => save(app, &queue, *draft)?,
            ScheduleRequest::Pause { id } => queue.change(|tx| tx.schedules().set_paused(id, true))?,
            ScheduleRequest::Resume { id } => queue.change(|tx| tx.schedules().set_paused(id, false))?,
            ScheduleRequest::Run { id } => {
                // The scheduler would only keep trying, so an unknown agent is refused here.
                AgentPermissions::of(&config(app)?, &queue.read(|tx| tx.schedules().get(id))?.spec.agents)
                    .map_err(at_field("agent"))?;
                queue.change(|tx| tx.run_schedule(id))?
            }
            ScheduleRequest::Remove { id, revision } => {
                change_unless_stale(&queue, id, &revision, |tx, _| tx.schedules().remove(id))?
            }
        };
        Ok(json!({"id": schedule.id, "next": schedule.next}))
    })
    .await
}

async fn read(app: &App, words: &str, zone: &TimeZone, may_use_model: bool) -> Result<Value, ApiError> {
    let reading = match TimeReading::without_model(words, zone, now()).map_err(at_field("words"))? {
        Some(reading) => reading,
        None if may_use_model => {
            let unread = |error: anyhow::Error| at_field("words")(TimeReading::unread(words, format!("{error:#}")));
            let (model, _) = PoolModelProvider(app.clone()).open(None).await.map_err(unread)?;
            let prompts = Prompts::default();
            let mut model = PlainModel::new(model.as_ref(), &prompts, |_| {});
            TimeReading::by_model(words, zone, now(), &mut model).await.map_err(at_field("words"))?
        }
        None => return Ok(Value::Null),
    };
    let (question, options) = match reading {
        TimeReading::Clear(timing) => (None, vec![timing]),
        TimeReading::Unclear { question, options } => (Some(question), options),
    };
    let option =
        |it: &Timing| json!({"when": it.to_string(), "description": it.describe(), "runs": it.upcoming(zone, now())});
    Ok(json!({"question": question, "options": Value::from_iter(options.iter().map(option))}))
}

fn save(app: &App, queue: &Queue, draft: Draft) -> Result<Schedule, ApiError> {
    let (spec, folder) = draft.assignment.into_spec(Kind::Schedule, app)?;
    let zone = zone_named(draft.zone.as_deref()).map_err(at_field("zone"))?;
    let timing = Timing::parse(&draft.when, &zone, now()).map_err(at_field("words"))?;
    let new = Schedule::phrased(&timing, draft.words.as_ref().unwrap_or(&draft.when), &zone, spec, now())
        .map_err(at_field("words"))?;
    let new = Schedule { folder: Some(folder), ..new };
    let Some(id) = draft.id else { return Ok(queue.change(|tx| tx.schedules().add(new))?) };
    change_unless_stale(queue, id, &draft.revision.unwrap_or_default(), |tx, old| {
        let agent_of = |it: &Schedule| it.spec.agents.last().map_or("main".to_owned(), |id| id.to_lowercase());
        // With its agent, a schedule keeps its folder and the limits of the agents that spawned that one.
        let is_same_agent = agent_of(&old) == agent_of(&new);
        let JobSpec { words, chat, .. } = new.spec.clone();
        let new = if is_same_agent {
            Schedule { folder: old.folder, spec: JobSpec { words, chat, ..old.spec }, ..new }
        } else {
            new
        };
        tx.schedules().replace(id, new)
    })
}

/// Changes a schedule in one transaction, provided that it still has the revision `seen`.
fn change_unless_stale(
    queue: &Queue,
    id: i64,
    seen: &str,
    change: impl FnOnce(&claw_background::QueueTx, Schedule) -> Result<Schedule, claw_background::QueueError>,
) -> Result<Schedule, ApiError> {
    let changed = queue.change(|tx| {
        tx.schedules().get(id).ok().filter(|old| revision_of(old) == seen).map(|old| change(tx, old)).transpose()
    })?;
    Ok(changed.ok_or_else(|| SettingsError::Stale(format!("schedule {id}")))?)
}

/// Returns the revision of what a person can edit. A run or a pause does not change it.
fn revision_of(schedule: &Schedule) -> String {
    revision(&(&schedule.when, &schedule.zone, &schedule.spec, &schedule.folder))
}
