//! The facts that the APIs give about a model, and `/v1/models`. Only the GGUF headers are read.

use std::path::Path;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{self, State};
use axum::http::HeaderMap;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::ApiError;
use crate::blocking::blocking;
use crate::error::Api;
use crate::state::App;
use claw_engine::store::{Kind, ModelFile};
use claw_gguf::Header;

pub type Outcome = Result<Json<Value>, ApiError>;

pub struct Facts {
    /// The name that the model is listed under, which may be an alias.
    pub name: String,
    pub file: ModelFile,
    pub header: Header,
    /// The size that the context window can grow to, or `None` if the model cannot run on this machine.
    pub window: Option<usize>,
    /// The size that the window starts with, for which claw's own agent sizes its prompts.
    first_window: Option<usize>,
    pub modified: Timestamp,
    pub sees: bool,
}

impl Facts {
    pub fn read(app: &App, name: String, file: &ModelFile) -> Result<Self, ApiError> {
        let header = Header::read(&file.path).map_err(ApiError::internal)?;
        let (window, first_window) =
            app.pool.fit(file, &header).ok().map(|fit| (fit.max_window, fit.first_window)).unzip();
        Ok(Self {
            name,
            file: file.clone(),
            sees: app.pool.settings_for(file, &header).projector.is_some(),
            header,
            window,
            first_window,
            modified: modified(&file.path).unwrap_or_default(),
        })
    }

    /// Returns the facts about a model whose file cannot be read.
    pub fn without_header(file: ModelFile) -> Self {
        Self {
            name: file.name.clone(),
            file,
            header: Header::default(),
            window: None,
            first_window: None,
            modified: Timestamp::default(),
            sees: false,
        }
    }

    fn for_v1(&self, api: Api) -> Value {
        let Self { name, window, modified, .. } = self;
        // This is the form in which OpenRouter lists what a model takes.
        let architecture = json!({"input_modalities": if self.sees { &["text", "image"][..] } else { &["text"] }});
        match api {
            Api::Anthropic => json!({
                "id": name, "type": "model", "display_name": name, "created_at": modified.to_string(),
                "lifecycle": "active", "max_input_tokens": window, "max_tokens": window, "architecture": architecture,
            }),
            _ => json!({
                "id": name, "object": "model", "created": modified.as_second(), "owned_by": "claw",
                "context_length": window, "max_model_len": window, "initial_context_length": self.first_window,
                "task": task(Kind::of(&self.header)), "architecture": architecture,
            }),
        }
    }
}

fn task(kind: Kind) -> &'static str {
    match kind {
        Kind::Chat | Kind::Base => "chat",
        Kind::Embedding => "embedding",
        Kind::Reranker => "rerank",
        Kind::Speech => "transcription",
    }
}

fn modified(path: &Path) -> Option<Timestamp> {
    path.metadata().ok()?.modified().ok()?.try_into().ok()
}

/// Describes every model. One that cannot be read is skipped, so that the others are still listed.
pub async fn each(app: App, describe: impl Fn(&Facts) -> Value + Send + 'static) -> Result<Vec<Value>, ApiError> {
    blocking(move || {
        let models =
            app.model_resolver.all()?.into_iter().filter_map(|(name, file)| Facts::read(&app, name, &file).ok());
        Ok(models.map(|facts| describe(&facts)).collect())
    })
    .await
}

pub async fn one(app: App, name: String, describe: impl Fn(&Facts) -> Value + Send + 'static) -> Outcome {
    blocking(move || {
        let file = app.model_resolver.resolve(&name)?;
        Ok(Json(describe(&Facts::read(&app, if name.is_empty() { file.name.clone() } else { name }, &file)?)))
    })
    .await
}

pub async fn list(State(app): State<App>, headers: HeaderMap) -> Outcome {
    let api = Api::of("", &headers);
    let models = each(app, move |facts| facts.for_v1(api)).await?;
    let [first, last] = [models.first(), models.last()].map(|model| model.map(|model| &model["id"]));
    Ok(Json(match api {
        Api::Anthropic => json!({"data": models, "has_more": false, "first_id": first, "last_id": last}),
        _ => json!({"object": "list", "data": models}),
    }))
}

pub async fn retrieve(
    State(app): State<App>,
    headers: HeaderMap,
    id: Result<extract::Path<String>, PathRejection>,
) -> Outcome {
    let (api, id) = (Api::of("", &headers), id.map_err(|error| ApiError::invalid(error.body_text()))?);
    one(app, id.0, move |facts| facts.for_v1(api)).await
}
