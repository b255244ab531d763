//! The web app's routes for models: listing them, checking whether they fit in memory, and pulling, using, testing
//! and removing one.

use axum::Json;
use axum::extract::State;
use futures_util::TryStreamExt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::manage::config;
use super::pull;
use super::reply::{Reply, refused, reply, reply_later};
use crate::background_runner::PoolModelProvider;
use crate::state::App;
use crate::{ApiError, locked};
use claw_assistant::Models;
use claw_background::Host;
use claw_chat::{Message, Request};
use claw_engine::store::{Catalog, Entry, Kind, ModelFile, Store};
use claw_engine::{AutoConfig, LoadError, Settings, machine};
use claw_gguf::Header;
use claw_providers::Provider;
use claw_settings::{SettingsError, users_of_model};

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum ModelRequest {
    Use {
        name: String,
    },
    Pull {
        name: String,
    },
    /// Stops the pull of this model, or clears its error.
    Cancel {
        name: String,
    },
    Test {
        name: String,
    },
    Remove {
        name: String,
        is_forced: bool,
    },
}

/// Returns the name of the model to use for an agent that has none of its own.
pub fn chosen_model(app: &App) -> Result<String, ApiError> {
    match app.model_resolver.given() {
        Some(given) => Ok(locked(&app.state.chosen).clone().unwrap_or_else(|| given.name.clone())),
        None => app
            .state
            .home
            .config()
            .map_err(refused)?
            .model
            .ok_or_else(|| refused("no model is chosen; pick one in the settings")),
    }
}

/// Returns the chosen model's own name for display, or `None` if none is chosen or it no longer exists.
fn current(app: &App) -> Option<String> {
    let name = chosen_model(app).ok()?;
    let is_provided = Provider::of(&app.state.home.config().ok()?, &name).ok()?.is_some();
    if is_provided { Some(name) } else { app.model_resolver.target(&name).ok().map(|file| file.name) }
}

/// Lists the models. It reads no model's file, so the page can ask for it after every change.
pub async fn list(State(app): State<App>) -> Reply {
    reply(app, |app| {
        let (config, home) = (config(app)?, &app.state.home);
        let (catalog, installed) = (Catalog::load(home).map_err(refused)?, Store::new(home).installed().map_err(refused)?);
        let here = installed.iter().map(|model| {
            let it = &model.manifest;
            json!({
                "name": it.name, "bytes": it.bytes, "kind": it.kind, "chats": it.kind == Kind::Chat,
                "sees": it.projector.is_some(), "is_whole": model.is_whole(), "used_by": users_of_model(home, &config, &it.name),
            })
        });
        let is_absent = |entry: &&Entry| !installed.iter().any(|model| model.manifest.name == entry.name);
        let others = catalog.entries().iter().filter(is_absent).map(|it| {
            let size = it.size.filter(|_| it.kind == Kind::Chat);
            let fit = size.map(|bytes| fit_view(AutoConfig::likely(&it.name, bytes, &Settings::default())));
            json!({"name": it.name, "bytes": it.size, "kind": it.kind, "sees": it.projector.is_some(), "fit": fit})
        });
        Ok(json!({
            "current": current(app),
            "installed": Value::from_iter(here),
            "catalog": Value::from_iter(others),
            "advised": catalog.starters(machine::memory().available).first().map(|entry| &entry.name),
            "pull": locked(&app.state.pull).as_ref().map(|pull| pull.state()),
        }))
    })
    .await
}

/// Says for each installed chat model, by its name, whether it fits in memory.
pub async fn fits(State(app): State<App>) -> Reply {
    reply(app, |app| {
        let store = Store::new(&app.state.home);
        let fit = |name: String| {
            let file = store.pulled(&name).ok().flatten()?;
            Some((name, fit_view(app.pool.fit(&file, &Header::read(&file.path).ok()?))))
        };
        let chat_models = store.installed().map_err(refused)?.into_iter().filter(|it| it.manifest.kind == Kind::Chat);
        Ok(chat_models.filter_map(|model| fit(model.manifest.name)).collect())
    })
    .await
}

fn fit_view(fit: Result<AutoConfig, LoadError>) -> Value {
    fit.map_or_else(
        |error| json!({"error": error.to_string()}),
        |fit| json!({"bytes": fit.bytes, "window": fit.window}),
    )
}

pub async fn change(State(app): State<App>, Json(request): Json<ModelRequest>) -> Reply {
    reply_later(app, async |app| {
        match request {
            ModelRequest::Use { name } => choose(app, name)?,
            ModelRequest::Pull { name } => pull::start(app, name.trim().to_owned())?,
            ModelRequest::Cancel { name } => pull::cancel(app, &name).await,
            ModelRequest::Test { name } => try_model(app, Some(&name)).await?,
            ModelRequest::Remove { name, is_forced } => remove(app, name, is_forced).await?,
        }
        Ok(json!({}))
    })
    .await
}

/// Opens a model, or else the default one, and has it write one token.
pub async fn try_model(app: &App, name: Option<&str>) -> Result<(), ApiError> {
    let models = PoolModelProvider(app.clone());
    let attempt = async {
        let request = Request { messages: vec![Message::user("Hello")], max_tokens: Some(1), ..Request::default() };
        let (model, _) = models.open(name).await?;
        model.chat(request).try_collect::<Vec<_>>().await?;
        anyhow::Ok(())
    };
    let error = attempt.await.err().map(|error| format!("{error:#}"));
    models.note_model(name, error.as_deref());
    error.map_or(Ok(()), |error| Err(refused(error)))
}

fn choose(app: &App, name: String) -> Result<(), ApiError> {
    let home = &app.state.home;
    let is_provided = Provider::of(&config(app)?, &name).map_err(refused)?.is_some();
    let model = (!is_provided).then(|| Store::new(home).require(&name)).transpose().map_err(refused)?;
    if let Some(model) = &model {
        model.manifest.kind.require(Kind::Chat, &name).map_err(refused)?;
    }
    let name = model.map_or(name, |model| model.manifest.name);
    home.set_default_model(Some(&name)).map_err(refused)?;
    *locked(&app.state.chosen) = Some(name);
    Ok(())
}

async fn remove(app: &App, name: String, is_forced: bool) -> Result<(), ApiError> {
    let model = Store::new(&app.state.home).require(&name)?;
    let dependents = users_of_model(&app.state.home, &config(app)?, &model.manifest.name);
    if !is_forced && !dependents.is_empty() {
        return Err(SettingsError::InUse { name, dependents }.into());
    }
    let file = ModelFile { path: model.path(), ..ModelFile::default() };
    crate::api::delete_model(app, model.manifest.name.clone(), Some(file)).await?;
    locked(&app.state.chosen).take_if(|chosen| *chosen == model.manifest.name);
    Ok(())
}
