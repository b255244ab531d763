//! Single settings and the profile's files. Each run rereads them, so no change needs a restart.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::providers::shown_url;
use super::{at_field, config};
use crate::ApiError;
use crate::app::reply::{Reply, refused, reply};
use crate::state::App;
use claw_assistant::profile;
use claw_background::{ROUTINES, usual_folder};
use claw_home::{Config, keys, write_atomically};
use claw_settings::{Editor, SettingsError, faults, revision};

#[derive(Deserialize)]
pub struct Setting {
    key: String,
    /// The new value. Null removes the setting.
    value: Option<toml::Value>,
    revision: String,
}

#[derive(Deserialize)]
pub struct File {
    name: String,
    text: String,
    revision: String,
}

/// Returns every setting that the page may change, with its value. For a secret, the value only says whether it is set.
fn shown(Config { think, web, serve, advisor, heartbeat, channels, .. }: Config) -> Value {
    json!({
        "serve.workspace": serve.workspace.map(|folder| folder.display().to_string()),
        "think": think.unwrap_or(false),
        "web.off": web.off,
        "web.allow": web.allow,
        "web.provider": web.provider,
        "web.searxng_url": web.searxng_url.as_deref().map(shown_url),
        "web.tavily_key": web.tavily_key.is_some(),
        "web.brave_key": web.brave_key.is_some(),
        "advisor.model": advisor.model,
        "advisor.plan": advisor.plan,
        "advisor.rescue": advisor.rescue,
        "heartbeat.every": heartbeat.every.to_string(),
        "heartbeat.hours": heartbeat.hours,
        "heartbeat.zone": heartbeat.zone,
        "heartbeat.to": heartbeat.to,
        "heartbeat.agent": heartbeat.agent,
        "channels.telegram.token": channels.telegram.token.is_some(),
        "channels.telegram.agent": channels.telegram.agent,
        "channels.discord.token": channels.discord.token.is_some(),
        "channels.discord.agent": channels.discord.agent,
        "channels.whatsapp.token": channels.whatsapp.token.is_some(),
        "channels.whatsapp.agent": channels.whatsapp.agent,
        "channels.whatsapp.phone_id": channels.whatsapp.phone_id,
        "channels.whatsapp.app_secret": channels.whatsapp.app_secret.is_some(),
        "channels.whatsapp.verify_token": channels.whatsapp.verify_token.is_some(),
    })
}

pub async fn show(State(app): State<App>) -> Reply {
    reply(app, |app| {
        let home = &app.state.home;
        // The revisions are read first. A change in between then makes a value look stale, and never look current.
        let (names, mut revisions) = (shown(Config::default()), Map::new());
        for key in names.as_object().into_iter().flat_map(Map::keys) {
            revisions.insert(key.clone(), json!(home.setting(Some(key)).ok().map(|value| revision(&value))));
        }
        let config = config(app)?;
        let workspace = usual_folder(home, &config).display().to_string();
        Ok(json!({"workspace": workspace, "faults": faults(home, &config), "revisions": revisions, "values": shown(config)}))
    })
    .await
}

pub async fn set(State(app): State<App>, Json(Setting { key, value, revision: seen }): Json<Setting>) -> Reply {
    reply(app, move |app| {
        let (home, value) = (&app.state.home, value.map(|value| value.to_string()));
        if shown(Config::default()).get(&key).is_none() {
            return Err(refused(format!("the page cannot set {key:.100}; `claw config set` can")));
        } else if value.as_ref().is_some_and(|value| value.contains(keys::MASK)) {
            return Err(at_field(&key)("part of the old value is hidden; type the new one in full"));
        }
        let editor = Editor::open(home)?;
        editor.set_if_unchanged(&key, value.as_deref(), &seen)?;
        Ok(json!({"revision": revision(&home.setting(Some(&key)).map_err(refused)?)}))
    })
    .await
}

pub async fn profile(State(app): State<App>) -> Reply {
    reply(app, |app| {
        let file = |(name, template)| {
            let text = profile::read(&app.state.home, name).map_err(refused)?;
            Ok(json!({"name": name, "template": template, "revision": revision(&text), "text": text}))
        };
        files().map(file).collect()
    })
    .await
}

pub async fn save_profile(State(app): State<App>, Json(File { name, text, revision: seen }): Json<File>) -> Reply {
    reply(app, move |app| {
        let home = &app.state.home;
        if !files().any(|(known, _)| known == name) {
            return Err(refused(format!("{name:.100} is not one of the profile's files")));
        }
        let _writer = home.settings_writer().map_err(ApiError::internal)?;
        let current = || profile::read(home, &name).map(|text| revision(&text)).map_err(refused);
        if current()? != seen {
            return Err(SettingsError::Stale(name).into());
        }
        write_atomically(&home.find(&name), text.as_bytes()).map_err(refused)?;
        Ok(json!({"revision": current()?}))
    })
    .await
}

/// Returns the name and template of each file that the page can edit: the profile files, plus the heartbeat and boot
/// files, which are not part of the prompt.
fn files() -> impl Iterator<Item = (&'static str, &'static str)> {
    profile::templates().chain(ROUTINES.map(|name| (name, "")))
}
