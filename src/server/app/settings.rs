//! The web app's routes for settings and profile files. Each run rereads them, so no change needs a restart.

use std::path::Path;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};

use super::reply::{Reply, refused, reply};
use crate::state::App;
use claw_assistant::profile;
use claw_background::{ROUTINES, usual_folder};
use claw_home::{Config, expanded, write_atomically};
use claw_tools::Workspace;

const WORKSPACE: &str = "serve.workspace";

#[derive(Deserialize)]
pub struct Setting {
    key: String,
    /// The new value. Null removes the setting.
    value: Option<toml::Value>,
}

#[derive(Deserialize)]
pub struct File {
    name: String,
    text: String,
    /// The text that the page loaded. It reveals whether the agent or an editor has changed the file since.
    was: String,
}

/// Returns every setting that the page may change, with its value. For a secret, the value only says whether it is set.
fn shown(Config { think, web, serve, advisor, heartbeat, channels, .. }: Config) -> Value {
    json!({
        WORKSPACE: serve.workspace.map(|folder| folder.display().to_string()),
        "think": think.unwrap_or(false),
        "web.off": web.off,
        "web.allow": web.allow,
        "web.provider": web.provider,
        "web.searxng_url": web.searxng_url.map(|url| regex!("//[^/]*@").replace(&url, "//").into_owned()),
        "web.tavily_key": web.tavily_key.is_some(),
        "web.brave_key": web.brave_key.is_some(),
        "advisor.model": advisor.model,
        "advisor.plan": advisor.plan,
        "advisor.rescue": advisor.rescue,
        "heartbeat.every": heartbeat.every.to_string(),
        "heartbeat.hours": heartbeat.hours,
        "heartbeat.to": heartbeat.to,
        "channels.telegram.token": channels.telegram.token.is_some(),
        "channels.discord.token": channels.discord.token.is_some(),
        "channels.whatsapp.token": channels.whatsapp.token.is_some(),
        "channels.whatsapp.phone_id": channels.whatsapp.phone_id,
        "channels.whatsapp.app_secret": channels.whatsapp.app_secret.is_some(),
        "channels.whatsapp.verify_token": channels.whatsapp.verify_token.is_some(),
    })
}

pub async fn show(State(app): State<App>) -> Reply {
    reply(app, |app| {
        let config = app.state.home.config().map_err(refused)?;
        Ok(json!({"workspace": usual_folder(&app.state.home, &config).display().to_string(), "values": shown(config)}))
    })
    .await
}

pub async fn set(State(app): State<App>, Json(Setting { key, value }): Json<Setting>) -> Reply {
    reply(app, move |app| {
        if shown(Config::default()).get(&key).is_none() {
            return Err(refused(format!("the page cannot set {key:.100}; `claw config set` can")));
        }
        if let Some(folder) = value.as_ref().and_then(toml::Value::as_str).filter(|_| key == WORKSPACE) {
            let folder = Some(expanded(Path::new(folder))).filter(|folder| folder.is_absolute());
            Workspace::open(&folder.ok_or_else(|| refused("give the folder's whole path"))?).map_err(refused)?;
        }
        app.state.home.set(&key, value.map(|value| value.to_string()).as_deref()).map_err(refused)?;
        Ok(json!({}))
    })
    .await
}

pub async fn profile(State(app): State<App>) -> Reply {
    reply(app, |app| {
        let file = |(name, template)| {
            Ok(json!({"name": name, "template": template, "text": profile::read(&app.state.home, name).map_err(refused)?}))
        };
        files().map(file).collect()
    })
    .await
}

pub async fn save_profile(State(app): State<App>, Json(File { name, text, was }): Json<File>) -> Reply {
    reply(app, move |app| {
        if !files().any(|(known, _)| known == name) {
            return Err(refused(format!("{name:.100} is not one of the profile's files")));
        } else if profile::read(&app.state.home, &name).map_err(refused)? != was {
            return Err(refused(format!("{name} has changed meanwhile; copy your text, and open this tab again")));
        }
        write_atomically(&app.state.home.find(&name), text.as_bytes()).map_err(refused)?;
        Ok(json!({}))
    })
    .await
}

/// Returns the name and template of each file that the page can edit: the profile files, plus the heartbeat and boot
/// files, which are not part of the prompt.
fn files() -> impl Iterator<Item = (&'static str, &'static str)> {
    profile::templates().chain(ROUTINES.map(|name| (name, "")))
}
