//! ollama's API, under `/api`.

mod chat;
mod manage;
mod models;
mod names;
mod pull;

use axum::http::StatusCode;
use axum::routing::{any, delete, get, post};
use axum::{Extension, Json, Router};
use serde_json::{Value, json};

use crate::ApiError;
use crate::state::App;
pub use chat::keep_alive;
pub use manage::delete_model;

/// The ollama version that this API was checked against. Clients compare it with the one that they need.
const API_VERSION: &str = "0.24.0";

/// Returns the routes, apart from those for embeddings.
pub fn routes() -> Router<App> {
    Router::new()
        .route("/api/chat", post(chat::chat))
        .route("/api/generate", post(chat::generate))
        .route("/api/tags", get(models::tags))
        .route("/api/show", post(models::show))
        .route("/api/ps", get(models::loaded))
        .route("/api/version", get(version))
        .route("/api/pull", post(pull::pull).layer(Extension(pull::Turn::default())))
        .route("/api/copy", post(manage::copy))
        .route("/api/delete", delete(manage::delete))
        .route("/api/create", post(refuse_create))
        .route("/api/blobs/{digest}", any(refuse_create))
        .route("/api/push", post(refuse_push))
        // The CLI asks who is signed in before it pushes to ollama.com.
        .route("/api/me", post(refuse_push))
}

async fn version() -> Json<Value> {
    Json(json!({"version": API_VERSION, "claw": env!("CARGO_PKG_VERSION")}))
}

async fn refuse_create() -> ApiError {
    let message = "claw does not create models from a Modelfile; `claw import FILE` installs a GGUF file, and \
        `ollama cp` gives a model a second name";
    ApiError::new(StatusCode::NOT_IMPLEMENTED, "not_supported", message)
}

async fn refuse_push() -> ApiError {
    let message =
        "claw neither signs in to a registry nor pushes to one; `claw export` packs a model for another machine";
    ApiError::new(StatusCode::NOT_IMPLEMENTED, "not_supported", message)
}
