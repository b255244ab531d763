//! The web app's routes for background tasks and schedules.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};

use super::reply::{Reply, refused, reply};
use super::view;
use crate::state::App;
use claw_background::{JobSpec, Kind, Schedule, Scheduler, folder_for, now};

const FINISHED: u32 = 50;

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum TaskRequest {
    Start { goal: String, agent: Option<String> },
    Pause { id: i64 },
    Resume { id: i64 },
    Cancel { id: i64 },
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum ScheduleRequest {
    Add { when: String, goal: String, zone: Option<String>, agent: Option<String>, to: Option<String> },
    Pause { id: i64 },
    Resume { id: i64 },
    Run { id: i64 },
    Remove { id: i64 },
}

pub async fn tasks(State(app): State<App>) -> Reply {
    reply(app, |app| Ok(app.state.queue()?.read(|tx| tx.recent(FINISHED))?.iter().map(view::task).collect())).await
}

pub async fn change_tasks(State(app): State<App>, Json(request): Json<TaskRequest>) -> Reply {
    reply(app, |app| {
        let home = &app.state.home;
        let job = app.state.queue()?.change(|tx| match request {
            TaskRequest::Start { goal, agent } => {
                let spec =
                    JobSpec { kind: Kind::Task, words: goal, agents: Vec::from_iter(agent), ..JobSpec::default() };
                tx.start(&folder_for(home, &home.config()?, &spec.agents)?, spec)
            }
            TaskRequest::Pause { id } => tx.pause(id),
            TaskRequest::Resume { id } => tx.resume(id),
            TaskRequest::Cancel { id } => tx.cancel(id),
        })?;
        Ok(view::task(&job))
    })
    .await
}

pub async fn schedules(State(app): State<App>) -> Reply {
    reply(app, |app| {
        let queue = app.state.queue()?;
        let fault =
            Scheduler(&queue).declare(&app.state.home.config().map_err(refused)?, now()).err().map(|it| it.to_string());
        let row = |it: &Schedule| {
            json!({
                "id": it.id, "goal": it.summary_line(), "when": it.recurrence(), "next": it.next_run(), "to": it.spec.chat,
                "is_paused": it.is_paused, "is_declared": it.source.is_some(),
            })
        };
        Ok(json!({"schedules": Value::from_iter(queue.read(|tx| tx.schedules().all())?.iter().map(row)), "fault": fault}))
    })
    .await
}

pub async fn change_schedules(State(app): State<App>, Json(request): Json<ScheduleRequest>) -> Reply {
    reply(app, |app| {
        let home = &app.state.home;
        let schedule = app.state.queue()?.change(|tx| match request {
            ScheduleRequest::Add { when, goal, zone, agent, to } => {
                let spec = JobSpec {
                    kind: Kind::Schedule,
                    words: goal,
                    agents: Vec::from_iter(agent),
                    chat: to,
                    ..JobSpec::default()
                };
                let folder = Some(folder_for(home, &home.config()?, &spec.agents)?);
                tx.schedules().add(Schedule { folder, ..Schedule::new(&when, zone.as_deref(), spec, tx.now)? })
            }
            ScheduleRequest::Pause { id } => tx.schedules().set_paused(id, true),
            ScheduleRequest::Resume { id } => tx.schedules().set_paused(id, false),
            ScheduleRequest::Run { id } => tx.run_schedule(id),
            ScheduleRequest::Remove { id } => tx.schedules().remove(id),
        })?;
        Ok(json!({"next": schedule.next_run()}))
    })
    .await
}
