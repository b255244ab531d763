//! The web app's routes for extending the assistant: memory notes, skills and MCP servers.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Query, State};
use serde::Deserialize;
use serde_json::{Value, json};

use super::conversations::Search;
use super::reply::{Reply, refused, reply, reply_later};
use crate::ApiError;
use crate::state::App;
use claw_assistant::{Memory, Skills, purge, skills};
use claw_mcp::{Connection, ServerEntry, Servers};

const LISTED_NOTES: usize = 100;

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum MemoryRequest {
    Add { text: String },
    Forget { id: i64 },
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum SkillRequest {
    Install { source: String },
    Enable { name: String, is_enabled: bool },
    Remove { name: String },
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum ServerRequest {
    /// Adds a server. `secrets` has one environment variable or HTTP header per line.
    Add {
        name: String,
        target: String,
        secrets: String,
    },
    Test {
        name: String,
    },
    Remove {
        name: String,
    },
}

pub async fn notes(State(app): State<App>, Query(Search { q }): Query<Search>) -> Reply {
    reply_later(app, async move |app| {
        let memory = memory(app)?;
        let found = if q.trim().is_empty() { memory.list(LISTED_NOTES) } else { memory.search(&q, LISTED_NOTES).await };
        let found = found.map_err(refused)?;
        let notes = found.notes.iter().map(|note| json!({"id": note.id, "path": note.path, "text": note.text}));
        Ok(json!({"notes": Value::from_iter(notes), "faults": found.faults}))
    })
    .await
}

pub async fn change_memory(State(app): State<App>, Json(request): Json<MemoryRequest>) -> Reply {
    reply(app, |app| {
        match request {
            MemoryRequest::Add { text } => drop(memory(app)?.write(None, &text).map_err(refused)?),
            MemoryRequest::Forget { id } => {
                purge::forget_notes(&app.state.home, &app.state.history()?.0, &[id]).map_err(refused)?;
            }
        }
        Ok(json!({}))
    })
    .await
}

pub async fn skills(State(app): State<App>) -> Reply {
    reply(app, |app| {
        let Skills { all, faults } = Skills::of(&app.state.home).map_err(refused)?;
        let all =
            all.iter().map(|it| json!({"name": it.name, "description": it.description, "is_enabled": it.is_enabled}));
        Ok(json!({"skills": Value::from_iter(all), "faults": faults}))
    })
    .await
}

pub async fn change_skills(State(app): State<App>, Json(request): Json<SkillRequest>) -> Reply {
    reply_later(app, async |app| {
        let (home, mut skipped) = (&app.state.home, Vec::new());
        match request {
            SkillRequest::Install { source } => {
                let source = claw_home::expanded(source.trim().as_ref()).display().to_string();
                skipped = skills::install(home, &source).await.map_err(refused)?.skipped;
            }
            SkillRequest::Enable { name, is_enabled } => skills::enable(home, &name, is_enabled).map_err(refused)?,
            SkillRequest::Remove { name } => skills::remove(home, &name).map_err(refused)?,
        }
        Ok(json!({"skipped": Value::from_iter(skipped.iter().map(ToString::to_string))}))
    })
    .await
}

/// Lists the MCP servers. Only the program or the host is shown, because a command's arguments and a URL's path may
/// contain a key too.
pub async fn servers(State(app): State<App>) -> Reply {
    reply(app, |app| {
        let row = |(name, entry): (String, ServerEntry)| {
            let host = entry.url.and_then(|url| Some(reqwest::Url::parse(&url).ok()?.host_str()?.to_owned()));
            // The command may be a whole command line, with a key in it.
            let program = entry.command.and_then(|command| shlex::split(&command)?.into_iter().next());
            json!({"name": name, "target": program.or(host), "is_disabled": entry.disabled})
        };
        Ok(Servers::of(&app.state.home).map_err(refused)?.entries.into_iter().map(row).collect())
    })
    .await
}

pub async fn change_servers(State(app): State<App>, Json(request): Json<ServerRequest>) -> Reply {
    reply_later(app, async |app| {
        let (home, unknown) = (&app.state.home, || refused("there is no such server; reload the page"));
        let servers = Servers::of(home).map_err(refused)?;
        let outcome = match request {
            ServerRequest::Add { name, .. } if name.trim().is_empty() || servers.entries.contains_key(name.trim()) => {
                return Err(refused("the server needs a name of its own"));
            }
            ServerRequest::Add { name, target, secrets } => {
                claw_mcp::add_servers(home, &[(name.trim().into(), entry(target.trim(), &secrets)?)])
            }
            ServerRequest::Remove { name } => claw_mcp::remove_server(home, &name),
            ServerRequest::Test { name } => {
                let connection = Connection::open(&name, servers.entries.get(&name).ok_or_else(unknown)?, home).await;
                return Ok(connection.map_err(refused)?.tools.iter().map(|tool| json!(tool.name)).collect());
            }
        };
        outcome.map(|()| json!({})).map_err(refused)
    })
    .await
}

fn entry(target: &str, secrets: &str) -> Result<ServerEntry, ApiError> {
    let pair =
        |line: &str| line.split_once([':', '=']).map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()));
    let pairs: Option<BTreeMap<_, _>> = secrets.lines().filter(|line| !line.trim().is_empty()).map(pair).collect();
    let pairs = pairs.ok_or_else(|| refused("write each variable as NAME=VALUE, and each header as NAME: VALUE"))?;
    if regex!("(?i)^https?://").is_match(target) {
        return Ok(ServerEntry { url: Some(target.to_owned()), headers: pairs, ..ServerEntry::default() });
    }
    let mut words = shlex::split(target).unwrap_or_default().into_iter();
    let command = words.next().ok_or_else(|| refused("give a URL, or a command whose quotes are closed"))?;
    Ok(ServerEntry { command: Some(command), args: words.collect(), env: pairs, ..ServerEntry::default() })
}

fn memory(app: &App) -> Result<Memory, ApiError> {
    Ok(Memory::new(&app.state.home, app.state.history()?.0))
}
