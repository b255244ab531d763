//! The web app's routes for stored conversations, the same ones that `claw history` lists.

use std::collections::HashMap;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_DISPOSITION;
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::{Value, json};

use super::live::Live;
use super::reply::{Reply, conflict, refused, reply};
use super::view::TurnView;
use super::{folder, undo};
use crate::ApiError;
use crate::blocking::blocking;
use crate::state::App;
use claw_agent::{Detail, History, Listed, Stored};
use claw_assistant::purge;
use claw_background::{Job, State as JobState};
use claw_engine::store::{Kind, Store};
use claw_providers::Provider;

/// Number of conversations on a page of the list.
const PAGE: u32 = 50;
const MAX_TITLE_CHARACTERS: usize = 120;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    pub q: String,
    offset: u32,
}

#[derive(Deserialize)]
pub struct Named {
    name: String,
}

#[derive(Deserialize)]
pub struct Extent {
    /// Number of turns to return, counted from the end. The default is all.
    last: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    Md,
    Json,
}

pub async fn list(State(app): State<App>, Query(Search { q, offset }): Query<Search>) -> Reply {
    reply(app, move |app| {
        let history = app.state.history()?;
        let mut page = if q.trim().is_empty() {
            history.page(offset, PAGE + 1).map_err(ApiError::internal)?
        } else {
            let matches = |listed: &Listed| {
                history.get(listed.id).ok().flatten().is_some_and(|it| it.has_words_starting(q.split_whitespace()))
            };
            let all = history.page(0, u32::MAX).map_err(ApiError::internal)?;
            all.into_iter().filter(matches).skip(offset as usize).take(PAGE as usize + 1).collect()
        };
        let next = (page.len() > PAGE as usize).then(|| offset.saturating_add(PAGE));
        page.truncate(PAGE as usize);
        let open = app.state.queue()?.read(|tx| tx.open())?;
        let states: HashMap<_, _> = open.iter().rev().map(|job| (job.conversation, job.state)).collect();
        let row = |Listed { id, title: own, updated, is_pinned }| {
            let title = title(&own, || current(app, id).ok().flatten());
            json!({"id": id, "title": title, "updated": updated, "is_pinned": is_pinned, "state": states.get(&id)})
        };
        Ok(json!({"conversations": Value::from_iter(page.into_iter().map(row)), "next": next}))
    })
    .await
}

pub async fn show(State(app): State<App>, Path(id): Path<i64>, Query(Extent { last }): Query<Extent>) -> Reply {
    reply(app, move |app| {
        // Read the job before the turns, so that a finished job has already stored all of its turns.
        let (job, stored) = (current(app, id)?, stored(app, id)?);
        let (goals, history) = (&stored.conversation.goals, app.state.history()?);
        let first = goals.len().saturating_sub(last.unwrap_or(usize::MAX));
        let turn = |(number, goal)| {
            let versions = stored.versions(number);
            let changes = versions.iter().filter_map(|&key| undo::changes_of(&history, key, stored.goal(key)?));
            let changes: Vec<_> = changes.collect();
            json!({"key": stored.keys[number], "versions": versions, "changes": changes, "turn": TurnView::from(goal)})
        };
        Ok(json!({
            "id": id,
            "title": title(stored.name(), || job.clone()),
            "given_title": stored.title,
            "folder": stored.folder,
            "model": stored.model,
            "is_pinned": stored.is_pinned,
            "first": first,
            "turns": Value::from_iter(goals.iter().enumerate().skip(first).map(turn)),
            "live": job.as_ref().and_then(|job| live(app, job, &stored)),
        }))
    })
    .await
}

/// Returns the state of the job, unless the conversation has since gone on in a terminal or to another branch.
fn live(app: &App, job: &Job, stored: &Stored) -> Option<Live> {
    if job.is_over() && job.updated < stored.updated.as_millisecond() {
        return None;
    }
    let mut live = app.state.progress.of(job, stored);
    if let Some(error) = app.state.home.config().err().filter(|_| job.state == JobState::Queued) {
        live.waiting = Some(format!("Nothing runs until the settings are mended: {error}"));
    }
    Some(live)
}

/// Changes the title, folder, model or pin.
pub async fn set(State(app): State<App>, Path(id): Path<i64>, Json(detail): Json<Detail>) -> Reply {
    reply(app, move |app| {
        let detail = match detail {
            Detail::Title { to, was } => {
                let to = to.map(|title| format!("{:.MAX_TITLE_CHARACTERS$}", title.trim()));
                Detail::Title { to: to.filter(|title| !title.is_empty()), was }
            }
            Detail::Folder { to, was } => {
                Detail::Folder { to: folder::checked(app, &to, &idle(app, id)?.conversation.agents())?, was }
            }
            Detail::Model { to, was } => {
                Detail::Model { to: to.map(|name| checked_model(app, &name)).transpose()?, was }
            }
            pin @ Detail::Pin { .. } => pin,
        };
        let id = stored(app, id)?.id;
        match app.state.queue()?.change(|tx| Ok(History::set(tx.sql, id, &detail)?))? {
            true => Ok(json!({})),
            false => Err(conflict("that was changed elsewhere in the meantime; look at it, and try again")),
        }
    })
    .await
}

/// Checks a model's name before the conversation that is to use it exists.
pub async fn check_model(State(app): State<App>, Query(Named { name }): Query<Named>) -> Reply {
    reply(app, move |app| Ok(json!({"name": checked_model(app, &name)?}))).await
}

/// Returns the full name of a model that a conversation can use.
pub fn checked_model(app: &App, name: &str) -> Result<String, ApiError> {
    let (home, name) = (&app.state.home, name.trim());
    if Provider::of(&home.config().map_err(refused)?, name).map_err(refused)?.is_some() {
        return Ok(name.to_owned());
    }
    let name = app.model_resolver.target(name)?.name;
    if let Ok(model) = Store::new(home).require(&name) {
        model.manifest.kind.require(Kind::Chat, &name).map_err(refused)?;
    }
    Ok(name)
}

pub async fn delete(State(app): State<App>, Path(id): Path<i64>) -> Reply {
    reply(app, move |app| {
        let ids = [idle(app, id)?.id];
        purge::delete_conversations(&app.state.home, &app.state.history()?.0, &ids, false).map_err(refused)?;
        Ok(json!({}))
    })
    .await
}

pub async fn export(
    State(app): State<App>,
    Path((id, form)): Path<(i64, Form)>,
) -> Result<impl IntoResponse, ApiError> {
    let stored =
        blocking(move || app.state.history()?.with_images(stored(&app, id)?).map_err(ApiError::internal)).await?;
    let (extension, text) = match form {
        Form::Md => ("md", stored.markdown()),
        Form::Json => ("json", format!("{:#}\n", stored.json())),
    };
    Ok(([(CONTENT_DISPOSITION, format!("attachment; filename=\"conversation-{id}.{extension}\""))], text))
}

pub fn stored(app: &App, id: i64) -> Result<Stored, ApiError> {
    let stored = app.state.history()?.get(id).map_err(ApiError::internal)?;
    stored.ok_or_else(|| {
        ApiError::new(StatusCode::NOT_FOUND, "not_found", format!("there is no conversation {id}; start a new one"))
    })
}

pub fn busy() -> ApiError {
    conflict("this conversation is still running; wait for it, or stop it")
}

/// Returns the conversation, or an error if a job is at work in it.
pub fn idle(app: &App, id: i64) -> Result<Stored, ApiError> {
    if current(app, id)?.is_some_and(|job| !job.is_over()) { Err(busy()) } else { stored(app, id) }
}

/// Returns a conversation's title. It falls back to the job's message, because the first goal is stored only after the
/// model has loaded.
fn title(own: &str, job: impl FnOnce() -> Option<Job>) -> String {
    let title = if own.is_empty() { job().map(|job| job.summary_line()) } else { Some(own.to_owned()) };
    format!("{:.MAX_TITLE_CHARACTERS$}", title.as_deref().unwrap_or("New conversation"))
}

/// Returns the conversation's running job, or else its most recent one.
pub fn current(app: &App, id: i64) -> Result<Option<Job>, ApiError> {
    Ok(app.state.queue()?.read(|tx| tx.current_in(id))?)
}
