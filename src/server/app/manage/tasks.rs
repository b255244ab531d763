//! Background tasks: listing, starting and steering them.

use axum::Json;
use axum::extract::{Path, Query, State};
use serde::Deserialize;
use serde_json::{Value, json};

use super::deliveries::{self, Delivery};
use super::paging::{Listing, PAGE_SIZE};
use super::{at_field, config};
use crate::ApiError;
use crate::app::reply::{Reply, reply};
use crate::app::{markdown, view};
use crate::state::App;
use claw_background::{Job, JobSpec, Kind, check_chat, folder_for};

/// How much of a goal and of a result a list shows. The task's conversation has all of it.
const GOAL_CHARACTERS: usize = 200;
const RESULT_CHARACTERS: usize = 1200;

/// What to do, who does it, and where the result goes.
#[derive(Deserialize)]
pub struct Assignment {
    goal: String,
    agent: Option<String>,
    to: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum TaskRequest {
    Start(Assignment),
    Pause { id: i64 },
    Resume { id: i64 },
    Cancel { id: i64 },
    Retry { id: i64 },
}

/// Turns jobs into what the page shows of them.
pub struct TaskViews {
    pub deliveries: Vec<Delivery>,
    /// True if `config.toml` cannot be read, which holds up the whole queue.
    is_blocked: bool,
}

pub async fn list(State(app): State<App>, Query(listing): Query<Listing>) -> Reply {
    reply(app, move |app| {
        let matches = listing.matcher();
        let is_wanted =
            |job: &Job| matches(&format!("{}\n{}", job.spec.words, job.result.as_deref().unwrap_or_default()));
        let mut jobs = app.state.queue()?.read(|tx| {
            let open: Vec<_> =
                tx.open()?.into_iter().filter(|job| job.spec.kind != Kind::Message && is_wanted(job)).collect();
            let finished = tx.finished(is_wanted, listing.skipped().saturating_sub(open.len()), PAGE_SIZE + 1)?;
            Ok(Vec::from_iter(open.into_iter().skip(listing.skipped()).chain(finished)))
        })?;
        let has_more = jobs.len() > PAGE_SIZE;
        jobs.truncate(PAGE_SIZE);
        Ok(json!({"tasks": TaskViews::new(app)?.all(&jobs), "has_more": has_more}))
    })
    .await
}

/// Lists the tasks that were started from a conversation, oldest first.
pub async fn of_conversation(State(app): State<App>, Path(conversation): Path<i64>) -> Reply {
    reply(app, move |app| {
        let jobs = app.state.queue()?.read(|tx| tx.reporting_to(conversation, None, false))?;
        Ok(TaskViews::new(app)?.all(jobs.iter().rev()))
    })
    .await
}

pub async fn change(State(app): State<App>, Json(request): Json<TaskRequest>) -> Reply {
    reply(app, |app| {
        let queue = app.state.queue()?;
        let job = match request {
            TaskRequest::Start(assignment) => {
                let (spec, folder) = assignment.into_spec(Kind::Task, app)?;
                queue.change(|tx| tx.start(&folder, spec))
            }
            TaskRequest::Pause { id } => queue.change(|tx| tx.pause(id)),
            TaskRequest::Resume { id } => queue.change(|tx| tx.resume(id)),
            TaskRequest::Cancel { id } => queue.change(|tx| tx.cancel(id)),
            TaskRequest::Retry { id } => queue.change(|tx| tx.retry(id)),
        }?;
        Ok(TaskViews::new(app)?.one(&job))
    })
    .await
}

impl Assignment {
    /// Returns the job's specification, and the folder that it runs in.
    pub fn into_spec(self, kind: Kind, app: &App) -> Result<(JobSpec, String), ApiError> {
        if self.goal.trim().is_empty() {
            return Err(at_field("goal")("say what to do"));
        }
        let (agents, chat) =
            (Vec::from_iter(self.agent), self.to.as_deref().map(check_chat).transpose().map_err(at_field("to"))?);
        let folder = folder_for(&app.state.home, &config(app)?, &agents).map_err(at_field("agent"))?;
        Ok((JobSpec { kind, words: self.goal.trim().to_owned(), agents, chat, ..JobSpec::default() }, folder))
    }
}

impl TaskViews {
    pub fn new(app: &App) -> Result<Self, ApiError> {
        Ok(Self { deliveries: deliveries::pending(app)?, is_blocked: app.state.home.config().is_err() })
    }

    pub fn all<'a>(&self, jobs: impl IntoIterator<Item = &'a Job>) -> Value {
        jobs.into_iter().map(|job| self.one(job)).collect()
    }

    pub fn one(&self, job: &Job) -> Value {
        use claw_background::State::{Done, Queued};
        let result = job.result.as_deref().map(|text| shortened(text, RESULT_CHARACTERS));
        let state = match job.state {
            Queued if self.is_blocked => "blocked".to_owned(),
            _ => job.status(),
        };
        json!({
            "id": job.id,
            "conversation": job.conversation,
            "kind": job.spec.kind,
            "state": state,
            "is_over": job.is_over(),
            "is_unread": job.is_unread,
            "updated": job.updated,
            "goal": shortened(job.spec.words.trim(), GOAL_CHARACTERS),
            "agent": job.spec.agents.last(),
            "answer": result.as_ref().filter(|_| job.state == Done).map(|text| json!({"text": text, "html": markdown::html(text)})),
            "changes": job.changes,
            "error": job.error(),
            "next_try": job.last_error.as_ref().map(|_| job.not_before),
            "retried_as": job.retried_as,
            "question": job.open_question().map(view::question),
            "delivery": self.deliveries.iter().rfind(|delivery| delivery.job == Some(job.id)),
        })
    }
}

fn shortened(text: &str, characters: usize) -> String {
    text.char_indices().nth(characters).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
