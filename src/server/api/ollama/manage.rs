//! ollama's `/api/copy` and `/api/delete`.

use axum::extract::State;
use axum::http::StatusCode;

use super::names;
use crate::ApiError;
use crate::blocking::blocking;
use crate::body::Body;
use crate::middleware::MayChangeModels;
use crate::model_resolver::{not_found, unknown};
use crate::state::App;
use claw_engine::store::{self, Catalog, Kind, ModelFile, Store, StoreError};
use claw_home::Home;

pub async fn copy(State(app): State<App>, _: MayChangeModels, body: Body) -> Result<(), ApiError> {
    let (source, destination) = (body.root().get("source"), body.root().get("destination"));
    let bare_source = names::untagged(source.required()?).ok_or_else(|| source.fault("is missing"))?;
    let source = source.text()?;
    let destination = names::untagged(destination.required()?).ok_or_else(|| destination.fault("is missing"))?;
    blocking(move || {
        let source = if is_installed_as(&app.state.home, &source) { source } else { bare_source };
        let file = app.model_resolver.resolve(&source)?;
        if file.source.is_none() {
            let message = format!("{source} is a file outside the store; `claw import FILE --name NAME` installs it");
            return Err(ApiError::invalid(message));
        }
        refuse_configured(&app, &destination)?;
        let store = Store::new(&app.state.home);
        Ok(store::copy::copy(&store, &store.require(&file.name)?, &destination)?)
    })
    .await
}

pub async fn delete(State(app): State<App>, _: MayChangeModels, body: Body) -> Result<(), ApiError> {
    let (exact, bare) = (names::optional(&body.root())?, names::required(&body.root())?);
    let lookup = {
        let app = app.clone();
        move || {
            let word = if is_installed_as(&app.state.home, &exact) { exact } else { bare };
            refuse_configured(&app, &word)?;
            to_delete(&app.state.home, word)
        }
    };
    let (name, file) = blocking(lookup).await?;
    delete_model(&app, name, file).await
}

/// Unloads a model and deletes it, unless it is answering a request.
pub async fn delete_model(app: &App, name: String, file: Option<ModelFile>) -> Result<(), ApiError> {
    if let Some(file) = &file
        && !app.pool.unload_unless_busy(file).await
    {
        let message = format!("{name} is answering a request; delete it once that is over");
        return Err(ApiError::new(StatusCode::CONFLICT, "model_in_use", message));
    }
    let home = app.state.home.clone();
    blocking(move || Ok(remove(&home, &name)?)).await?;
    // A request may have loaded the model again in the meantime.
    if let Some(file) = &file {
        app.pool.unload(file).await;
    }
    Ok(())
}

/// True if a model is installed under `name` as it stands. `x:latest` then means that model, and not `x`.
fn is_installed_as(home: &Home, name: &str) -> bool {
    matches!(Store::new(home).find(name), Ok(Some(_)) | Err(StoreError::Manifest { .. }))
}

/// Refuses a name that the server's settings define, since it hides any installed model of that name.
fn refuse_configured(app: &App, name: &str) -> Result<(), ApiError> {
    if app.model_resolver.is_configured(name) {
        let message = format!("{name} is set by --model, --alias or `aliases` in config.toml; change it there");
        return Err(ApiError::new(StatusCode::CONFLICT, "name_taken", message));
    }
    Ok(())
}

/// Returns the name to delete, and the model's file. An unfinished pull and a model with a damaged manifest have none.
fn to_delete(home: &Home, word: String) -> Result<(String, Option<ModelFile>), ApiError> {
    let catalog = Catalog::load(home)?;
    let entries = names::in_catalog(&catalog, &word);
    let model = match Store::new(home).find(&word) {
        Ok(Some(model)) => model,
        Ok(None) if entries.len() == 1 || names::is_on_hub(&word) => return Ok((word, None)),
        Ok(None) => return Err(unknown(&word)),
        Err(StoreError::Manifest { .. }) => return Ok((word, None)),
        Err(error) => return Err(error.into()),
    };
    // To ollama `x` means `x:latest`, so deleting it must not hit `x:4b`, unless pulling `x` installs that.
    let name = model.manifest.name.clone();
    let lacks_tag = word.matches(':').count() < name.matches(':').count();
    if lacks_tag && !matches!(entries[..], [entry] if entry.name == name) {
        return Err(not_found(format!("model \"{word}\" not found; to delete {name}, give its whole name")));
    }
    Ok((name, Some(ModelFile { path: model.path(), ..ModelFile::default() })))
}

/// Deletes a model. If it was the default, the largest chat model that is left takes its place, as after `claw rm`.
fn remove(home: &Home, name: &str) -> Result<(), StoreError> {
    let store = Store::new(home);
    let is_installed = |word: &String| !matches!(store.find(word), Ok(None));
    let default = home.config()?.model.filter(is_installed);
    store.remove(name)?;
    if default.is_some_and(|word| !is_installed(&word)) {
        let next = store.best(Kind::Chat).ok().map(|model| model.name);
        home.set_default_model(next.as_deref())?;
    }
    Ok(())
}
