//! The web app's routes for sending a message and following the agent's work on it. The work is a job in the queue, so
//! it continues when the page is closed.

use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::response::IntoResponse;
use axum::response::sse::{self, KeepAlive, Sse};
use serde::Deserialize;
use serde_json::json;

use super::conversations::{busy, current, stored};
use super::reply::{Reply, refused, reply};
use crate::ApiError;
use crate::blocking::blocking;
use crate::state::App;
use claw_background::{Answer, JobSpec, State as JobState};

/// Minimum interval between updates to the page. Each update carries the whole state.
const FRAME: Duration = Duration::from_millis(60);

#[derive(Deserialize)]
pub struct Message {
    text: String,
    input: Option<String>,
    /// Index of the turn that this message replaces, along with all later turns.
    from: Option<u32>,
    /// Number of turns that the page shows. It reveals whether another page has added turns since.
    seen: Option<usize>,
}

#[derive(Deserialize)]
pub struct Approval {
    id: u32,
    answer: Answer,
}

pub async fn send(State(app): State<App>, Path(id): Path<i64>, Json(message): Json<Message>) -> Reply {
    reply(app, move |app| {
        let (queue, Message { text, input, from, seen }) = (app.state.queue()?, message);
        if from.is_some() && seen < Some(stored(app, id)?.conversation.goals.len()) {
            return Err(refused("this conversation was continued elsewhere; reload the page"));
        } else if !app.state.runs_queue.load(Ordering::Relaxed)
            && claw_home::ServerInfo::running(&app.state.home).len() > 1
            && queue.is_served()
        {
            return Err(refused("another server of yours runs the assistant; `claw ps` shows it"));
        }
        if let Some(job) = current(app, stored(app, id)?.id)?.filter(|job| !job.is_over()) {
            if from.is_some() || input.is_some() || text.trim().is_empty() {
                return Err(busy());
            } else if job.state != JobState::Waiting {
                queue.change(|tx| tx.steer(job.id, text))?;
                return Ok(json!({"task": null}));
            }
        }
        // A retry gets no more trust than the turn that it replaces.
        let goals = stored(app, id)?.conversation.goals;
        let replaced = from.and_then(|from| goals.get(from as usize));
        let is_foreign = replaced.is_some_and(|goal| goal.is_foreign);
        let is_delegated = replaced.is_some_and(|goal| goal.is_delegated && goal.words == text);
        let spec = JobSpec { words: text, input, from, is_foreign, is_delegated, ..JobSpec::default() };
        // An edited message is never treated as the answer to a pending question.
        let job = queue.change(|tx| {
            if from.is_some() {
                claw_background::queue_message(tx, id, spec)
            } else {
                claw_background::route_message(tx, id, &[], spec)
            }
        })?;
        Ok(json!({"task": (job.conversation != id).then_some(job.id)}))
    })
    .await
}

pub async fn watch(State(app): State<App>, Path(id): Path<i64>) -> Result<impl IntoResponse, ApiError> {
    let (job, stored) = {
        let app = app.clone();
        blocking(move || Ok((current(&app, id)?.ok_or_else(idle)?.id, stored(&app, id)?))).await?
    };
    let queue = app.state.queue()?;
    let states = async_stream::stream! {
        let mut last = String::new();
        while !app.stopping.is_cancelled() {
            let queue = queue.clone();
            let Ok(job) = blocking(move || Ok(queue.read(|tx| tx.job(job))?)).await else { break };
            let state = json!(app.state.progress.of(&job, &stored)).to_string();
            if state != std::mem::replace(&mut last, state.clone()) {
                yield Ok::<_, std::convert::Infallible>(sse::Event::default().data(state));
            }
            if job.is_over() {
                break;
            }
            tokio::time::sleep(FRAME).await;
        }
    };
    Ok(Sse::new(states).keep_alive(KeepAlive::default()))
}

pub async fn stop(State(app): State<App>, Path(id): Path<i64>) -> Reply {
    reply(app, move |app| {
        let job = current(app, id)?.ok_or_else(idle)?;
        // The error is ignored, because the job may just have finished by itself.
        drop(app.state.queue()?.change(|tx| tx.cancel(job.id)));
        Ok(json!({}))
    })
    .await
}

pub async fn approve(State(app): State<App>, Json(Approval { id, answer }): Json<Approval>) -> Reply {
    reply(app, move |app| {
        app.state
            .progress
            .restart_clock(&app.state.queue()?.change(|tx| claw_background::answer_question(tx, id, answer))?);
        Ok(json!({}))
    })
    .await
}

fn idle() -> ApiError {
    refused("nothing runs in this conversation; reload the page")
}
