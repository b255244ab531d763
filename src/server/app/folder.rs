//! The web app's routes for choosing a conversation's folder, and for looking at the files in it.

use std::io::Read;
use std::path::PathBuf;

use axum::extract::{Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::reply::{Reply, refused, reply};
use crate::ApiError;
use crate::blocking::blocking;
use crate::state::App;
use claw_assistant::{AgentPermissions, CONTENT_CACHE};
use claw_background::folder_for;
use claw_home::expanded;
use claw_tools::{Found, ToolError, Workspace};

const RECENT_FOLDERS: u32 = 6;
const MAX_ENTRIES: usize = 1000;
/// Number of lines of a file that are sent at a time.
const SHOWN_LINES: usize = 400;
const MAX_LINE_CHARACTERS: usize = 5000;
const MAX_DOWNLOAD_BYTES: u64 = 200_000_000;

#[derive(Deserialize)]
pub struct Folder {
    path: String,
}

#[derive(Deserialize)]
pub struct File {
    folder: String,
    path: String,
    /// The 1-based line to show, with those around it.
    #[serde(default)]
    line: usize,
}

#[derive(Serialize)]
struct Entry {
    name: String,
    is_folder: bool,
    bytes: u64,
}

/// Returns the folder of a new conversation, and those that were used last.
pub async fn usual(State(app): State<App>) -> Reply {
    reply(app, |app| {
        let recent = app.state.history()?.recent_folders(RECENT_FOLDERS).map_err(ApiError::internal)?;
        Ok(json!({"usual": usual_folder(app)?, "recent": recent}))
    })
    .await
}

pub fn usual_folder(app: &App) -> Result<String, ApiError> {
    Ok(folder_for(&app.state.home, &app.state.home.config().map_err(refused)?, &[])?)
}

/// Lists a folder without its hidden files, folders first.
pub async fn list(State(app): State<App>, Query(Folder { path }): Query<Folder>) -> Reply {
    reply(app, move |_| {
        let folder = existing(&path)?;
        let unreadable = |cause| refused(format!("{path} cannot be read: {cause}"));
        let entry = |entry: std::fs::DirEntry| {
            let name = entry.file_name().into_string().ok().filter(|name| !name.starts_with('.'))?;
            let facts = entry.path().metadata().ok()?;
            Some(Entry { name, is_folder: facts.is_dir(), bytes: facts.len() })
        };
        let mut entries: Vec<_> = folder.read_dir().map_err(unreadable)?.flatten().filter_map(entry).collect();
        entries.sort_by_cached_key(|entry| (!entry.is_folder, entry.name.to_lowercase()));
        let left_out = entries.len().saturating_sub(MAX_ENTRIES);
        entries.truncate(MAX_ENTRIES);
        let parent = folder.parent().map(|parent| parent.to_string_lossy());
        Ok(json!({"path": folder.to_string_lossy(), "parent": parent, "entries": entries, "left_out": left_out}))
    })
    .await
}

/// Returns some lines of a file's text, as the model's tools read it.
pub async fn text(State(app): State<App>, Query(File { folder, path, line }): Query<File>) -> Reply {
    reply(app, move |app| {
        let workspace = workspace(app, &folder)?;
        let Found::File(path) = workspace.find(&path).map_err(for_user)? else {
            return Err(refused(format!("{path} is no longer in {folder}")));
        };
        let text = workspace.reader().read_text(&path).map_err(for_user)?;
        let count = text.body.lines().count();
        let first = line.saturating_sub(SHOWN_LINES / 2).min(count.saturating_sub(SHOWN_LINES));
        let shown = |(index, line): (usize, &str)| {
            json!({"number": index + 1, "page": text.page_of(index), "text": format!("{line:.MAX_LINE_CHARACTERS$}")})
        };
        let lines = text.body.lines().enumerate().skip(first).take(SHOWN_LINES).map(shown);
        Ok(json!({"lines": Value::from_iter(lines), "count": count}))
    })
    .await
}

pub async fn download(State(app): State<App>, Query(file): Query<File>) -> Result<impl IntoResponse, ApiError> {
    let read = move || {
        let (mut bytes, path) = (Vec::new(), &file.path);
        let opened = workspace(&app, &file.folder)?.open_as_named(path).map_err(for_user)?;
        match opened.take(MAX_DOWNLOAD_BYTES + 1).read_to_end(&mut bytes) {
            Ok(count) if count as u64 <= MAX_DOWNLOAD_BYTES => Ok(bytes),
            Ok(_) => {
                Err(refused(format!("{path} is over {} MB; open it in its folder", MAX_DOWNLOAD_BYTES / 1_000_000)))
            }
            Err(cause) => Err(refused(format!("{path} cannot be read: {cause}"))),
        }
    };
    Ok(([(CONTENT_TYPE, "application/octet-stream")], blocking(read).await?))
}

/// Returns the key of a folder that a conversation of these agents may work in.
pub fn checked(app: &App, path: &str, agents: &[String]) -> Result<String, ApiError> {
    let (home, folder) = (&app.state.home, existing(path)?);
    if home.join("").canonicalize().is_ok_and(|claws| folder.starts_with(claws)) {
        return Err(refused("that folder holds claw's own data; choose another"));
    }
    let key = Workspace::open(&folder).map_err(refused)?.key();
    let permissions = AgentPermissions::of(&home.config().map_err(refused)?, agents).map_err(refused)?;
    match permissions.confined(key.clone()).map_err(refused)? {
        allowed if allowed == key => Ok(key),
        own => Err(refused(format!("this conversation's agent works only in {own}; choose a folder there"))),
    }
}

fn existing(path: &str) -> Result<PathBuf, ApiError> {
    let folder = expanded(path.trim().as_ref());
    if folder.is_relative() {
        return Err(refused("give the folder's full path, such as ~/Documents"));
    }
    let found = folder.canonicalize().ok().filter(|folder| folder.is_dir());
    found.ok_or_else(|| refused(format!("there is no folder {path}; choose another")))
}

pub fn workspace(app: &App, folder: &str) -> Result<Workspace, ApiError> {
    let (home, workspace) = (&app.state.home, Workspace::open(&existing(folder)?).map_err(refused)?);
    Ok(workspace.excluding_home(home).indexed(Some(home.join(CONTENT_CACHE)), None))
}

pub fn for_user(error: ToolError) -> ApiError {
    refused(error.for_user())
}
