//! The web app's routes for models: listing them, checking whether they fit in memory, pulling one and switching to it.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::pull::{Pull, PullState};
use super::reply::{Reply, refused, reply};
use crate::state::App;
use crate::{ApiError, locked};
use claw_engine::store::{Catalog, Entry, PullOptions, Store};
use claw_engine::{AutoConfig, LoadError, Settings, machine};
use claw_gguf::Header;
use claw_providers::Provider;

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum ModelRequest {
    Use { name: String },
    Pull { name: String },
    Cancel,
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

pub async fn list(State(app): State<App>) -> Reply {
    reply(app, |app| {
        let pull = locked(&app.state.pull).as_ref().map(|pull| locked(&pull.state).clone());
        let (store, catalog) = (Store::new(&app.state.home), Catalog::load(&app.state.home).map_err(refused)?);
        let installed = store.installed().map_err(refused)?;
        let row = |name: &str, bytes: Option<u64>, chats: bool, fit: Option<Result<AutoConfig, LoadError>>| {
            let fit = fit.map(|fit| {
                fit.map_or_else(
                    |it| json!({"error": it.to_string()}),
                    |it| json!({"bytes": it.bytes, "window": it.window}),
                )
            });
            json!({"name": name, "bytes": bytes, "chats": chats, "fit": fit})
        };
        let here = installed.iter().map(|model| {
            let file = store.pulled(&model.manifest.name).ok().flatten();
            let fit = file.and_then(|file| Some(app.pool.fit(&file, &Header::read(&file.path).ok()?)));
            row(&model.manifest.name, Some(model.manifest.bytes), model.manifest.chat, fit)
        });
        let is_absent = |entry: &&Entry| !installed.iter().any(|model| model.manifest.name == entry.name);
        let others = catalog.entries().iter().filter(is_absent).map(|entry| {
            row(
                &entry.name,
                entry.size,
                true,
                entry.size.map(|bytes| AutoConfig::likely(&entry.name, bytes, &Settings::default())),
            )
        });
        Ok(json!({
            "current": current(app),
            "installed": Value::from_iter(here),
            "catalog": Value::from_iter(others),
            "advised": catalog.starters(machine::memory().available).first().map(|entry| &entry.name),
            "pull": pull,
        }))
    })
    .await
}

pub async fn change(State(app): State<App>, Json(request): Json<ModelRequest>) -> Reply {
    reply(app, |app| {
        match request {
            ModelRequest::Use { name } => {
                let home = &app.state.home;
                let is_provided = Provider::of(&home.config().map_err(refused)?, &name).map_err(refused)?.is_some();
                let model = (!is_provided).then(|| Store::new(home).require(&name)).transpose().map_err(refused)?;
                if model.as_ref().is_some_and(|model| !model.manifest.chat) {
                    return Err(refused(format!("{name} only makes embeddings; choose another")));
                }
                let name = model.map_or(name, |model| model.manifest.name);
                home.set_default_model(Some(&name)).map_err(refused)?;
                *locked(&app.state.chosen) = Some(name);
            }
            ModelRequest::Pull { name } => pull(app, name.trim().to_owned())?,
            ModelRequest::Cancel => locked(&app.state.pull).iter().for_each(|pull| pull.stop.cancel()),
        }
        Ok(json!({}))
    })
    .await
}

fn pull(app: &App, name: String) -> Result<(), ApiError> {
    let mut latest = locked(&app.state.pull);
    if latest.as_ref().is_some_and(|pull| !locked(&pull.state).is_over) {
        return Err(refused("another model is being pulled; wait for it, or cancel it"));
    }
    let state = PullState { name: name.clone(), step: "starting".into(), ..PullState::default() };
    let pull = Arc::clone(latest.insert(Arc::new(Pull { state: state.into(), stop: app.stopping.child_token() })));
    let (store, options) = (Store::new(&app.state.home), PullOptions::default());
    tokio::task::spawn_blocking(move || {
        let outcome = Handle::current().block_on(pull.stop.run_until_cancelled(claw_engine::store::pull(
            &store,
            &name,
            &options,
            pull.as_ref(),
        )));
        let mut state = locked(&pull.state);
        (state.error, state.is_over) = (outcome.and_then(Result::err).map(|error| error.to_string()), true);
    });
    Ok(())
}
