//! Lists and describes models in the formats of all three APIs. Only the GGUF headers are read.

use std::path::Path;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{self, State};
use axum::http::HeaderMap;
use jiff::Timestamp;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::fields::with;
use crate::ApiError;
use crate::blocking::blocking;
use crate::body::Body;
use crate::error::Api;
use crate::state::App;
use claw_chat_format::ChatFormat;
use claw_engine::convert::Quant;
use claw_engine::store::ModelFile;
use claw_gguf::Header;

type Outcome = Result<Json<Value>, ApiError>;

struct Facts {
    name: String,
    /// The model's own name, where `name` is an alias.
    parent: Option<String>,
    header: Header,
    /// Size of the context window, or `None` if the model cannot run on this machine.
    window: Option<usize>,
    modified: Timestamp,
}

impl Facts {
    fn read(app: &App, name: String, file: &ModelFile) -> Result<Self, ApiError> {
        let header = Header::read(&file.path).map_err(ApiError::internal)?;
        let window = app.pool.fit(file, &header).ok().map(|fit| fit.window);
        let parent = (!file.name.eq_ignore_ascii_case(name.trim_end_matches(":latest"))).then(|| file.name.clone());
        Ok(Self { name, parent, header, window, modified: modified(&file.path).unwrap_or_default() })
    }

    fn for_v1(&self, api: Api) -> Value {
        let Self { name, window, modified, .. } = self;
        match api {
            Api::Anthropic => json!({
                "id": name, "type": "model", "display_name": name, "created_at": modified.to_string(),
                "lifecycle": "active", "max_input_tokens": window, "max_tokens": window,
            }),
            _ => json!({
                "id": name, "object": "model", "created": modified.as_second(), "owned_by": "claw",
                "context_length": window, "max_model_len": window,
                "task": if self.header.embeds() { "embedding" } else { "chat" },
            }),
        }
    }

    fn for_ollama(&self) -> Value {
        let Self { name, header, modified, .. } = self;
        // Clients only use the digest to tell models apart, and hashing the weights would take a minute.
        let digest = Sha256::digest(format!("{name} {} {modified}", header.file_bytes));
        json!({
            "name": name, "model": name, "modified_at": modified.to_string(), "size": header.file_bytes,
            "digest": claw_util::hex(&digest),
            "details": self.details(),
        })
    }

    fn details(&self) -> Value {
        let (family, quant) = (self.header.architecture(), Quant::of(&self.header));
        json!({
            "parent_model": self.parent.as_deref().unwrap_or_default(),
            "format": "gguf", "family": family, "families": [family],
            "parameter_size": self.header.size_label(), "quantization_level": quant.map_or("unknown", |it| it.name),
        })
    }
}

fn modified(path: &Path) -> Option<Timestamp> {
    path.metadata().ok()?.modified().ok()?.try_into().ok()
}

/// Describes every model. One that cannot be read is skipped, so that the others are still listed.
async fn each(app: App, describe: impl Fn(&Facts) -> Value + Send + 'static) -> Result<Vec<Value>, ApiError> {
    blocking(move || {
        let models =
            app.model_resolver.all()?.into_iter().filter_map(|(name, file)| Facts::read(&app, name, &file).ok());
        Ok(models.map(|facts| describe(&facts)).collect())
    })
    .await
}

async fn one(app: App, name: String, describe: impl Fn(&Facts) -> Value + Send + 'static) -> Outcome {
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

pub async fn tags(State(app): State<App>) -> Outcome {
    Ok(Json(json!({"models": each(app, Facts::for_ollama).await?})))
}

pub async fn loaded(State(app): State<App>) -> Outcome {
    blocking(move || {
        let models = app.pool.loaded().into_iter().map(|(file, fit, stay)| {
            // The file may have been deleted while its model is still loaded.
            let facts = Facts::read(&app, file.name.clone(), &file).map(|facts| facts.for_ollama());
            let running = json!({
                "size": fit.bytes, "size_vram": if fit.gpu_layers > 0 { fit.bytes } else { 0 },
                "context_length": fit.window, "expires_at": (Timestamp::now() + stay).to_string(),
            });
            with(facts.unwrap_or_else(|_| json!({"name": file.name, "model": file.name})), running)
        });
        Ok(Json(json!({"models": Value::from_iter(models)})))
    })
    .await
}

pub async fn show(State(app): State<App>, body: Body) -> Outcome {
    let name = body.root().get("model").or(body.root().get("name")).text()?;
    one(app, name, |facts @ Facts { header, window, modified, .. }| {
        let mut info: Map<_, _> =
            header.metadata.iter().filter_map(|(key, value)| Some((key.clone(), scalar(value)?))).collect();
        info.retain(|key, _| !key.starts_with("tokenizer.chat_template"));
        info.insert("general.parameter_count".into(), header.parameters().into());
        // Clients fill their prompts up to this length, so report the actual context window, not the trained one.
        info.extend(window.map(|window| (format!("{}.context_length", header.architecture()), window.into())));
        json!({
            "license": header.text("general.license").unwrap_or_default(), "modelfile": "", "parameters": "",
            "template": header.text("tokenizer.chat_template").unwrap_or_default(), "details": facts.details(),
            "model_info": info, "capabilities": capabilities(header), "modified_at": modified.to_string(),
        })
    })
    .await
}

fn scalar(value: &claw_gguf::Value) -> Option<Value> {
    match value {
        claw_gguf::Value::Int(number) => Some(json!(number)),
        claw_gguf::Value::Float(number) => Some(json!(number)),
        claw_gguf::Value::Bool(flag) => Some(json!(flag)),
        claw_gguf::Value::Text(text) => Some(json!(text)),
        claw_gguf::Value::List(_) | claw_gguf::Value::Bytes(_) => None,
    }
}

fn capabilities(header: &Header) -> Vec<&'static str> {
    if header.embeds() {
        return vec!["embedding"];
    }
    let thinks = ChatFormat::new(header, None).is_ok_and(|chat_format| chat_format.can_think());
    ["completion", "tools"].into_iter().chain(thinks.then_some("thinking")).collect()
}
