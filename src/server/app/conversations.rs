//! The stored conversations, which are also those of `claw history`.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_DISPOSITION;
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::{Value, json};

use super::run::current;
use super::view::{self, Turn};
use super::{Reply, refused, reply};
use crate::agent::{History, Stored};
use crate::background::{Job, folder_for};
use crate::content::Text;
use crate::engine::Library;
use crate::server::{App, Failure, blocking};
use crate::tools::{Change, Journal, Workspace};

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
pub struct Undo {
    /// What the page has shown. Any other changes are left alone.
    diff: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    Md,
    Json,
}

pub async fn list(State(app): State<App>, Query(Search { q }): Query<Search>) -> Reply {
    reply(app, move |app| {
        let history = app.desk.history()?;
        let all = history.own_ids(None).map_err(Failure::internal)?.into_iter().filter_map(|id| history.get(id).ok()?);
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
        let folder = folder_for(&app.desk.home, &app.desk.home.config().map_err(refused)?, &[])?;
        Ok(json!({"id": app.desk.queue()?.change(|ledger| Ok(History::create(ledger.sql, &folder, false)?))?}))
    })
    .await
}

pub async fn show(State(app): State<App>, Path(id): Path<i64>) -> Reply {
    reply(app, move |app| {
        // Before the turns, so that a run that is over has stored all of its own.
        let (job, stored) = (current(app, id)?, stored(app, id)?);
        // The conversation may have gone on in a terminal.
        let is_latest = |job: &&Job| !job.is_over() || job.goal.map_or(job.updated >= stored.updated.as_millisecond(), |it| it + 1 >= stored.conversation.goals.len());
        let live = job.as_ref().filter(is_latest).map(|job| app.desk.progress.of(job, &stored));
        let tasks = Value::from_iter(app.desk.queue()?.read(|ledger| ledger.reporting_to(id, None, false))?.iter().map(view::task));
        let turns: Vec<_> = stored.conversation.goals.iter().map(Turn::from).collect();
        let undo = journal(app, &stored).ok().and_then(|(journal, _)| journal.last_turn().ok()?).and_then(|last| {
            let number = turns.iter().rposition(|turn| format!("{:.200}", turn.words) == last.label)?;
            Some(json!({"number": number, "diff": diff(&last.net_changes())}))
        });
        Ok(json!({"id": id, "title": title(&stored, job), "tasks": tasks, "folder": stored.folder, "turns": turns, "live": live, "undo": undo}))
    })
    .await
}

pub async fn rename(State(app): State<App>, Path(id): Path<i64>, Json(Title { title }): Json<Title>) -> Reply {
    reply(app, move |app| {
        let title = Some(format!("{:.MAX_TITLE_CHARACTERS$}", title.trim())).filter(|title| !title.is_empty());
        done(app.desk.history()?.rename(stored(app, id)?.id, title.as_deref()))
    })
    .await
}

pub async fn pin(State(app): State<App>, Path(id): Path<i64>, Json(pin): Json<Pin>) -> Reply {
    reply(app, move |app| done(app.desk.history()?.pin(idle(app, id)?.id, pin.number, pin.is_pinned))).await
}

pub async fn delete(State(app): State<App>, Path(id): Path<i64>) -> Reply {
    reply(app, move |app| {
        done(app.desk.history()?.delete(&[idle(app, id)?.id]))?;
        // It holds the conversation's tokens.
        done(Library::of(&app.desk.home, &Default::default()).clear())
    })
    .await
}

pub async fn undo(State(app): State<App>, Path(id): Path<i64>, Json(shown): Json<Undo>) -> Reply {
    reply(app, move |app| {
        let (journal, workspace) = journal(app, &idle(app, id)?)?;
        let last = journal.last_turn().map_err(refused)?.filter(|last| diff(&last.net_changes()) == shown.diff);
        done(
            journal.undo(
                last.ok_or_else(|| refused("those are no longer the latest changes; reload the page"))?,
                &workspace,
            ),
        )
    })
    .await
}

pub async fn export(State(app): State<App>, Path((id, form)): Path<(i64, Form)>) -> Result<impl IntoResponse, Failure> {
    let stored = blocking(move || stored(&app, id)).await?;
    let (extension, text) = match form {
        Form::Md => ("md", stored.markdown()),
        Form::Json => ("json", format!("{:#}\n", stored.json())),
    };
    Ok(([(CONTENT_DISPOSITION, format!("attachment; filename=\"conversation-{id}.{extension}\""))], text))
}

/// A file's text. Its name picks the reader, as for a file in the folder.
pub async fn attach(Query(Attachment { name }): Query<Attachment>, bytes: Bytes) -> Reply {
    let read = move || Text::read(&name, &bytes).map_err(|cause| refused(format!("it {cause}")));
    let text = blocking(read).await?;
    Ok(Json(json!({"text": text.caveat().map(|caveat| caveat + "\n").unwrap_or_default() + &text.body})))
}

pub fn stored(app: &App, id: i64) -> Result<Stored, Failure> {
    let stored = app.desk.history()?.get(id).map_err(Failure::internal)?;
    stored.ok_or_else(|| {
        Failure::new(StatusCode::NOT_FOUND, "not_found", format!("there is no conversation {id}; start a new one"))
    })
}

pub fn busy() -> Failure {
    Failure::new(StatusCode::CONFLICT, "busy", "this conversation is at work; wait for it, or stop it")
}

fn idle(app: &App, id: i64) -> Result<Stored, Failure> {
    if current(app, id)?.is_some_and(|job| !job.is_over()) { Err(busy()) } else { stored(app, id) }
}

/// Its first goal is stored only once the model has been loaded.
fn title(stored: &Stored, job: Option<Job>) -> String {
    let sent = || job.map(|job| job.order.words);
    let title = Some(stored.name().to_owned()).filter(|name| !name.is_empty()).or_else(sent);
    format!("{:.MAX_TITLE_CHARACTERS$}", title.as_deref().unwrap_or("New conversation"))
}

fn journal(app: &App, stored: &Stored) -> Result<(Journal, Workspace), Failure> {
    let workspace = Workspace::open(stored.folder.as_ref()).map_err(refused)?.beside(&app.desk.home);
    Ok((Journal::new(app.desk.history()?.0, &workspace), workspace))
}

fn diff(changes: &[Change]) -> String {
    changes.iter().map(Change::diff).collect()
}

fn done(outcome: Result<(), impl ToString>) -> Result<Value, Failure> {
    outcome.map(|()| json!({})).map_err(refused)
}
