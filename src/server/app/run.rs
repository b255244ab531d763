//! The web app's routes for sending a message, and for stopping or approving the agent's work on it. The work is a job
//! in the queue, so it continues when the page is closed.

use std::sync::atomic::Ordering;

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, State};
use serde::Deserialize;
use serde_json::{Value, json};

use super::attachments::unreceived;
use super::conversations::{busy, checked_model, stored};
use super::folder;
use super::reply::{Reply, conflict, refused, reply};
use super::turns::{UNRECEIVED, moved_on};
use crate::ApiError;
use crate::state::App;
use claw_agent::{Attachment, Detail, History, Stored};
use claw_background::{Answer, Job, JobSpec, QueueError, QueueTx, State as JobState};
use claw_chat::Image;

/// How long a message's key is remembered, in milliseconds. A draft whose sending had no answer may be sent again later.
const KEY_LIFE: i64 = 7 * 24 * 3600 * 1000;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Message {
    /// Names the draft, so that it is taken only once.
    key: Option<String>,
    text: String,
    attachments: Vec<Attachment>,
    images: Vec<Image>,
    zone: Option<String>,
    /// For an edit or a retry, the key of the turn of which this is a new version.
    replaces: Option<i64>,
    /// The key of the last turn that the page shows, and the id of the question that it shows.
    last: Option<i64>,
    question: Option<u32>,
    /// The folder and the model of a new conversation, unless they are the usual ones.
    folder: Option<String>,
    model: Option<String>,
}

#[derive(Deserialize)]
pub struct Approval {
    id: u32,
    answer: Answer,
}

#[derive(Deserialize)]
pub struct Stop {
    job: i64,
}

impl Message {
    fn spec(&self) -> JobSpec {
        JobSpec {
            words: self.text.clone(),
            input: Attachment::join(&self.attachments),
            images: self.images.iter().cloned().map(Into::into).collect(),
            zone: self.zone.clone().filter(|zone| claw_background::zone_named(Some(zone)).is_ok()),
            ..JobSpec::default()
        }
    }

    fn is_new(&self, tx: &QueueTx) -> Result<bool, QueueError> {
        self.key.as_ref().map_or(Ok(true), |key| tx.is_new(&format!("page:{key:.100}"), KEY_LIFE))
    }
}

/// Starts a conversation with its first message. The reply has no id if that message was taken before.
pub async fn start(State(app): State<App>, message: Result<Json<Message>, JsonRejection>) -> Reply {
    let Json(message) = message.map_err(|rejection| unreceived(rejection.status(), rejection.body_text()))?;
    reply(app, move |app| {
        check_served_here(app)?;
        let folder = message.folder.as_ref().map(|path| folder::checked(app, path, &[]));
        let folder = folder.unwrap_or_else(|| folder::usual_folder(app))?;
        let model = message.model.as_ref().map(|name| checked_model(app, name)).transpose()?;
        let id = app.state.queue()?.change(|tx| {
            if !message.is_new(tx)? {
                return Ok(None);
            }
            let id = History::create(tx.sql, &folder, false)?;
            History::set(tx.sql, id, &Detail::Model { to: model, was: None })?;
            tx.add(id, message.spec()).map(|_| Some(id))
        })?;
        Ok(json!({"id": id}))
    })
    .await
}

pub async fn send(State(app): State<App>, Path(id): Path<i64>, message: Result<Json<Message>, JsonRejection>) -> Reply {
    let Json(message) = message.map_err(|rejection| unreceived(rejection.status(), rejection.body_text()))?;
    reply(app, move |app| {
        check_served_here(app)?;
        let stored = stored(app, id)?;
        let mut stale = None;
        let outcome = app.state.queue()?.change(|tx| {
            if !message.is_new(tx)? {
                return Ok(json!({}));
            }
            // The refusal leaves as an error, so that the transaction forgets the message's key.
            deliver(tx, &stored, &message).map_err(|error| QueueError::Refused(stale.insert(error).message.clone()))
        });
        stale.map_or_else(|| Ok(outcome?), Err)
    })
    .await
}

/// Gives the message to the running job, to a job that waits for an answer, or to a new job.
fn deliver(tx: &QueueTx, stored: &Stored, message: &Message) -> Result<Value, ApiError> {
    let (spec, latest) = (message.spec(), tx.current_in(stored.id)?);
    if let Some(job) = latest.as_ref().filter(|job| !job.is_over()) {
        let has_files = spec.input.is_some() || !spec.images.is_empty();
        if message.replaces.is_some() || has_files || spec.words.trim().is_empty() {
            return Err(busy());
        } else if job.state != JobState::Waiting {
            tx.steer(job.id, spec.words)?;
            return Ok(json!({}));
        } else if job.open_question().map(|question| question.id) != message.question {
            return Err(conflict("claw has asked you something in the meantime; look at it, and send again"));
        }
    }
    let job = match message.replaces {
        None => claw_background::route_message(tx, stored.id, &[], spec)?,
        Some(key) => {
            let keys = History::keys(tx.sql, stored.id).map_err(ApiError::internal)?;
            if keys != stored.keys || keys.last() != message.last.as_ref() {
                return Err(moved_on());
            }
            claw_background::queue_message(tx, stored.id, replacing(key, stored, latest, spec).ok_or_else(moved_on)?)?
        }
    };
    Ok(json!({"task": (job.conversation != stored.id).then_some(job.id)}))
}

/// Makes `spec` a new version of the turn with this key. It gets no more trust than that turn had.
fn replacing(key: i64, stored: &Stored, latest: Option<Job>, spec: JobSpec) -> Option<JobSpec> {
    let (from, is_foreign, is_delegated) = if key == UNRECEIVED {
        let old = latest.filter(|job| job.goal.is_none())?.spec;
        (old.from, old.is_foreign, old.is_delegated && old.words == spec.words)
    } else {
        let number = stored.keys.iter().position(|own| *own == key)?;
        let old = &stored.conversation.goals[number];
        (number.try_into().ok(), old.is_foreign, old.is_delegated && old.words == spec.words)
    };
    Some(JobSpec { from, is_foreign, is_delegated, ..spec })
}

fn check_served_here(app: &App) -> Result<(), ApiError> {
    let is_elsewhere = !app.state.runs_queue.load(Ordering::Relaxed)
        && claw_home::ServerInfo::running(&app.state.home).len() > 1
        && app.state.queue()?.is_served();
    if is_elsewhere { Err(refused("another server of yours runs the assistant; `claw ps` shows it")) } else { Ok(()) }
}

/// Stops the job that the page shows. If that has ended, a later one goes on.
pub async fn stop(State(app): State<App>, Json(Stop { job }): Json<Stop>) -> Reply {
    reply(app, move |app| {
        app.state.queue()?.change(|tx| if tx.job(job)?.is_over() { Ok(()) } else { tx.cancel(job).map(drop) })?;
        Ok(json!({}))
    })
    .await
}

pub async fn approve(State(app): State<App>, Json(Approval { id, answer }): Json<Approval>) -> Reply {
    reply(app, move |app| {
        let job = app.state.queue()?.change(|tx| claw_background::answer_question(tx, id, answer))?;
        app.state.progress.restart_clock(&job);
        Ok(json!({}))
    })
    .await
}
