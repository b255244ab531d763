//! The web app's routes for stored conversations, the same ones that `claw history` lists.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_DISPOSITION;
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::{Value, json};

use super::reply::{Reply, refused, reply};
use super::view::{self, TurnView};
use crate::ApiError;
use crate::blocking::blocking;
use crate::state::App;
use claw_agent::{Goal, History, Stored};
use claw_assistant::purge;
use claw_background::{Job, folder_for};
use claw_tools::{Direction, Journal, OnConflict, Workspace};

const LISTED: usize = 200;
const MAX_TITLE_CHARACTERS: usize = 120;

#[derive(Deserialize)]
pub struct Attachment {
    #[serde(default)]
    name: String,
}

#[derive(Deserialize)]
pub struct Search {
    #[serde(default)]
    pub q: String,
}

#[derive(Deserialize)]
pub struct Title {
    title: String,
}

#[derive(Deserialize)]
pub struct Pin {
    number: u32,
    is_pinned: bool,
}

#[derive(Deserialize)]
pub struct Restoration {
    /// The id of a turn in the journal.
    turn: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    Md,
    Json,
}

pub async fn list(State(app): State<App>, Query(Search { q }): Query<Search>) -> Reply {
    reply(app, move |app| {
        let history = app.state.history()?;
        let all = history.own_ids(None).map_err(ApiError::internal)?.into_iter().filter_map(|id| history.get(id).ok()?);
        let row = |stored: Stored| {
            let job = current(app, stored.id).ok().flatten();
            let is_busy = job.as_ref().is_some_and(|job| !job.is_over());
            json!({"id": stored.id, "title": title(&stored, job), "updated": stored.updated.as_millisecond(), "is_busy": is_busy})
        };
        Ok(all.filter(|stored| stored.has_all(q.split_whitespace())).take(LISTED).map(row).collect())
    })
    .await
}

pub async fn create(State(app): State<App>) -> Reply {
    reply(app, |app| {
        let folder = folder_for(&app.state.home, &app.state.home.config().map_err(refused)?, &[])?;
        Ok(json!({"id": app.state.queue()?.change(|tx| Ok(History::create(tx.sql, &folder, false)?))?}))
    })
    .await
}

pub async fn show(State(app): State<App>, Path(id): Path<i64>) -> Reply {
    reply(app, move |app| {
        // Read the job before the turns, so that a finished job has already stored all of its turns.
        let (job, stored) = (current(app, id)?, stored(app, id)?);
        // The job may be stale, because the conversation may have been continued in a terminal.
        let is_latest = |job: &&Job| !job.is_over() || job.goal.map_or(job.updated >= stored.updated.as_millisecond(), |it| it + 1 >= stored.conversation.goals.len());
        let live = job.as_ref().filter(is_latest).map(|job| app.state.progress.of(job, &stored));
        let tasks = Value::from_iter(app.state.queue()?.read(|tx| tx.reporting_to(id, None, false))?.iter().map(view::task));
        let turns: Vec<_> = stored.conversation.goals.iter().map(TurnView::from).collect();
        let recorded = journal(app, &stored).ok().and_then(|journal| journal.stored_turns().ok()).unwrap_or_default();
        let undo = |goal: &Goal| {
            let turn = recorded.iter().find(|turn| goal.turns.contains(&turn.id))?;
            Some(json!({"turn": turn.id, "is_undone": turn.undone.is_some()}))
        };
        let undo: Vec<_> = stored.conversation.goals.iter().map(undo).collect();
        Ok(json!({"id": id, "title": title(&stored, job), "tasks": tasks, "folder": stored.folder, "turns": turns, "live": live, "undo": undo}))
    })
    .await
}

pub async fn rename(State(app): State<App>, Path(id): Path<i64>, Json(Title { title }): Json<Title>) -> Reply {
    reply(app, move |app| {
        let title = Some(format!("{:.MAX_TITLE_CHARACTERS$}", title.trim())).filter(|title| !title.is_empty());
        done(app.state.history()?.rename(stored(app, id)?.id, title.as_deref()))
    })
    .await
}

pub async fn pin(State(app): State<App>, Path(id): Path<i64>, Json(pin): Json<Pin>) -> Reply {
    reply(app, move |app| done(app.state.history()?.pin(idle(app, id)?.id, pin.number, pin.is_pinned))).await
}

pub async fn delete(State(app): State<App>, Path(id): Path<i64>) -> Reply {
    reply(app, move |app| {
        done(purge::delete_conversations(&app.state.home, &app.state.history()?.0, &[idle(app, id)?.id], false))
    })
    .await
}

pub async fn diff(State(app): State<App>, Path((id, turn)): Path<(i64, i64)>) -> Reply {
    reply(app, move |app| {
        let journal = journal_with(app, &stored(app, id)?, turn)?;
        let turn = journal.choose(Some(turn), Direction::Undo).map_err(refused)?;
        Ok(json!({"diff": journal.diff(&journal.load(turn).map_err(refused)?)}))
    })
    .await
}

pub async fn undo(State(app): State<App>, Path(id): Path<i64>, Json(Restoration { turn }): Json<Restoration>) -> Reply {
    reply(app, move |app| restore(app, id, turn, Direction::Undo)).await
}

pub async fn redo(State(app): State<App>, Path(id): Path<i64>, Json(Restoration { turn }): Json<Restoration>) -> Reply {
    reply(app, move |app| restore(app, id, turn, Direction::Redo)).await
}

fn restore(app: &App, id: i64, turn: i64, direction: Direction) -> Result<Value, ApiError> {
    let journal = journal_with(app, &idle(app, id)?, turn)?;
    let outcome = journal.restore(Some(turn), direction, OnConflict::Refuse).map_err(refused)?;
    let left: Vec<_> = outcome.left.iter().map(|(path, reason)| format!("{path}: {reason}")).collect();
    if left.is_empty() {
        Ok(json!({}))
    } else {
        Err(refused(format!("this is not restored: {:.1000}", left.join("; "))))
    }
}

pub async fn export(
    State(app): State<App>,
    Path((id, form)): Path<(i64, Form)>,
) -> Result<impl IntoResponse, ApiError> {
    let stored = blocking(move || stored(&app, id)).await?;
    let (extension, text) = match form {
        Form::Md => ("md", stored.markdown()),
        Form::Json => ("json", format!("{:#}\n", stored.json())),
    };
    Ok(([(CONTENT_DISPOSITION, format!("attachment; filename=\"conversation-{id}.{extension}\""))], text))
}

/// Returns the text of an uploaded file. The file's name selects the parser, as it does for a file in the workspace.
pub async fn attach(Query(Attachment { name }): Query<Attachment>, bytes: Bytes) -> Reply {
    let read = move || claw_content::read_file(&name, &bytes).map_err(|cause| refused(format!("it {cause}")));
    let text = blocking(read).await?;
    Ok(Json(json!({"text": text.caveat().map(|caveat| caveat + "\n").unwrap_or_default() + &text.body})))
}

pub fn stored(app: &App, id: i64) -> Result<Stored, ApiError> {
    let stored = app.state.history()?.get(id).map_err(ApiError::internal)?;
    stored.ok_or_else(|| {
        ApiError::new(StatusCode::NOT_FOUND, "not_found", format!("there is no conversation {id}; start a new one"))
    })
}

pub fn busy() -> ApiError {
    ApiError::new(StatusCode::CONFLICT, "busy", "this conversation is still running; wait for it, or stop it")
}

fn idle(app: &App, id: i64) -> Result<Stored, ApiError> {
    if current(app, id)?.is_some_and(|job| !job.is_over()) { Err(busy()) } else { stored(app, id) }
}

/// Returns a conversation's title. It falls back to the job's message, because the first goal is stored only after the
/// model has loaded.
fn title(stored: &Stored, job: Option<Job>) -> String {
    let sent = || job.map(|job| job.spec.words);
    let title = Some(stored.name().to_owned()).filter(|name| !name.is_empty()).or_else(sent);
    format!("{:.MAX_TITLE_CHARACTERS$}", title.as_deref().unwrap_or("New conversation"))
}

fn journal(app: &App, stored: &Stored) -> Result<Journal, ApiError> {
    let (home, workspace) = (&app.state.home, Workspace::open(stored.folder.as_ref()).map_err(refused)?);
    Journal::of(&workspace.excluding_home(home).journaled(home, Ok(&app.state.history()?.0))).map_err(refused)
}

/// Returns the conversation's undo journal, or an error if `turn` does not belong to the conversation.
fn journal_with(app: &App, stored: &Stored, turn: i64) -> Result<Journal, ApiError> {
    match stored.conversation.goals.iter().chain(&stored.replaced).any(|goal| goal.turns.contains(&turn)) {
        true => journal(app, stored),
        false => Err(refused("that turn is not in this conversation; reload the page")),
    }
}

fn done(outcome: Result<(), impl ToString>) -> Result<Value, ApiError> {
    outcome.map(|()| json!({})).map_err(refused)
}

/// Returns the conversation's running job, or else its most recent one.
pub fn current(app: &App, id: i64) -> Result<Option<Job>, ApiError> {
    Ok(app.state.queue()?.read(|tx| tx.current_in(id))?)
}
