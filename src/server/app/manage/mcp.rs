//! The MCP servers of `mcp.json`, and their tools.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Connection, at_field};
use crate::ApiError;
use crate::app::reply::{Reply, refused, reply, reply_later};
use crate::state::App;
use claw_mcp::{McpError, ServerEntry, Servers, update_server};
use claw_settings::{SettingsError, revision};

const MAX_DESCRIPTION_CHARACTERS: usize = 300;

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum ServerRequest {
    /// Adds a server, or with a revision, changes it. An empty `target` then keeps its command or URL. `secrets` has
    /// one variable or header per line.
    Save {
        id: String,
        revision: Option<String>,
        target: String,
        secrets: String,
    },
    Enable {
        id: String,
        is_enabled: bool,
    },
    EnableTool {
        id: String,
        tool: String,
        is_enabled: bool,
    },
    /// Starts the server, and lists all of its tools.
    Test {
        id: String,
    },
    Remove {
        id: String,
        revision: String,
    },
}

/// Lists the servers. Only the program or the host is shown, because a command's arguments and a URL's path may contain
/// a key too.
pub async fn list(State(app): State<App>) -> Reply {
    reply(app, |app| {
        let agents = app.state.home.config().map(|config| config.agents).unwrap_or_default();
        let row = |(name, entry): (&String, &ServerEntry)| {
            let host = entry.url.as_ref().and_then(|url| Some(reqwest::Url::parse(url).ok()?.host_str()?.to_owned()));
            // The command may be a whole command line, with a key in it.
            let program = entry.command.as_ref().and_then(|command| shlex::split(command)?.into_iter().next());
            let prefix = format!("{}_", name.to_lowercase());
            let denying =
                agents.iter().filter(|agent| agent.deny.iter().any(|tool| tool.to_lowercase().starts_with(&prefix)));
            json!({
                "id": name, "revision": revision(entry), "target": program.or(host), "is_enabled": !entry.disabled,
                "secrets": Vec::from_iter(entry.env.keys().chain(entry.headers.keys())),
                "included": entry.include_tools, "excluded": entry.exclude_tools,
                "used_by": Value::from_iter(denying.map(|agent| format!("the denied tools of the agent {}", agent.id))),
                "latest": app.state.connections.of(Connection::McpServer, name),
            })
        };
        Ok(Servers::of(&app.state.home)?.entries.iter().map(row).collect())
    })
    .await
}

pub async fn change(State(app): State<App>, Json(request): Json<ServerRequest>) -> Reply {
    reply_later(app, async |app| {
        let home = &app.state.home;
        match request {
            ServerRequest::Test { id } => return test(app, &id).await,
            ServerRequest::Save { id, revision: None, target, secrets } => {
                if id.trim().is_empty() || Servers::of(home)?.entries.contains_key(id.trim()) {
                    return Err(at_field("id")("the server needs a name that no other has"));
                }
                claw_mcp::add_servers(home, &[(id.trim().into(), edited(ServerEntry::default(), &target, &secrets)?)])?;
            }
            ServerRequest::Save { id, revision: Some(seen), target, secrets } => {
                update_server(home, &id, |old| {
                    edited(unless_stale(&id, Some(old), &seen)?.clone(), &target, &secrets)
                })?;
                app.state.connections.forget(Connection::McpServer, &id);
            }
            ServerRequest::Enable { id, is_enabled } => {
                update_server(home, &id, |old| {
                    Ok::<_, ApiError>(ServerEntry { disabled: !is_enabled, ..old.clone() })
                })?;
            }
            ServerRequest::EnableTool { id, tool, is_enabled } => {
                update_server(home, &id, |old| with_tool(old.clone(), tool, is_enabled))?
            }
            ServerRequest::Remove { id, revision: seen } => {
                unless_stale(&id, Servers::of(home)?.entries.get(&id), &seen)?;
                claw_mcp::remove_server(home, &id)?;
                app.state.connections.forget(Connection::McpServer, &id);
            }
        }
        Ok(json!({}))
    })
    .await
}

async fn test(app: &App, name: &str) -> Result<Value, ApiError> {
    let entry = Servers::of(&app.state.home)?.entries.remove(name).ok_or_else(|| McpError::Unknown(name.to_owned()))?;
    let entry = ServerEntry { include_tools: None, exclude_tools: Vec::new(), ..entry };
    let connection = claw_mcp::Connection::open(name, &entry, &app.state.home).await.map_err(|error| error.to_string());
    app.state.connections.note(Connection::McpServer, name, connection.as_ref().err().map(String::as_str));
    let tools = connection.map_err(refused)?.tools;
    let rows = tools.iter().map(|tool| {
        json!({"name": tool.name, "description": format!("{:.MAX_DESCRIPTION_CHARACTERS$}", tool.description.as_deref().unwrap_or_default())})
    });
    Ok(rows.collect())
}

fn unless_stale<'a>(name: &str, entry: Option<&'a ServerEntry>, seen: &str) -> Result<&'a ServerEntry, SettingsError> {
    entry.filter(|entry| revision(entry) == seen).ok_or_else(|| SettingsError::Stale(format!("the server {name}")))
}

/// Applies a form to an entry. A variable or header that the form does not name stays, and one without a value goes.
fn edited(mut entry: ServerEntry, target: &str, secrets: &str) -> Result<ServerEntry, ApiError> {
    let target = target.trim();
    if regex!(r"(?i)^[a-z][a-z0-9+.-]*://").is_match(target) {
        let is_usable = reqwest::Url::parse(target).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        is_usable
            .then_some(())
            .ok_or("that is no address; write it like https://example.com/mcp")
            .map_err(at_field("target"))?;
        let base = if entry.url.is_some() {
            entry
        } else {
            ServerEntry { disabled: entry.disabled, ..ServerEntry::default() }
        };
        entry = ServerEntry { url: Some(target.to_owned()), ..base };
    } else if !target.is_empty() || entry == ServerEntry::default() {
        let mut words = shlex::split(target).unwrap_or_default().into_iter();
        let command =
            words.next().ok_or("give a URL, or a command whose quotes are closed").map_err(at_field("target"))?;
        let base = if entry.url.is_none() {
            entry
        } else {
            ServerEntry { disabled: entry.disabled, ..ServerEntry::default() }
        };
        entry = ServerEntry { command: Some(command), args: words.collect(), ..base };
    }
    let pairs: &mut BTreeMap<_, _> = if entry.url.is_some() { &mut entry.headers } else { &mut entry.env };
    for line in secrets.lines().filter(|line| !line.trim().is_empty()) {
        let pair = regex!(r"^\s*([A-Za-z0-9_.-]+)\s*[:=]\s*(.*?)\s*$").captures(line);
        let pair = pair
            .ok_or("write each variable as NAME=VALUE, and each header as NAME: VALUE")
            .map_err(at_field("secrets"))?;
        match &pair[2] {
            "" => pairs.remove(&pair[1]),
            value => pairs.insert(pair[1].to_owned(), value.to_owned()),
        };
    }
    Ok(entry)
}

fn with_tool(mut entry: ServerEntry, tool: String, is_enabled: bool) -> Result<ServerEntry, ApiError> {
    if is_enabled && entry.exclude_tools.iter().any(|name| name == "*") {
        return Err(refused("`excludeTools` in mcp.json has \"*\", which excludes every tool; take that out first"));
    }
    entry.exclude_tools.retain(|name| *name != tool);
    match &mut entry.include_tools {
        _ if !is_enabled => entry.exclude_tools.push(tool),
        Some(included) if !included.iter().any(|name| *name == tool || name == "*") => included.push(tool),
        _ => {}
    }
    Ok(entry)
}

impl From<McpError> for ApiError {
    fn from(error: McpError) -> Self {
        refused(error)
    }
}
