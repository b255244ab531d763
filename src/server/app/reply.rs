//! Builds the JSON replies of the web app's routes.

use axum::Json;
use axum::http::StatusCode;
use serde_json::Value;

use crate::ApiError;
use crate::blocking::blocking;
use crate::state::App;

pub(super) type Reply = Result<Json<Value>, ApiError>;

/// Computes a JSON reply on a thread that may block on disk I/O.
pub(super) async fn reply(app: App, work: impl FnOnce(&App) -> Result<Value, ApiError> + Send + 'static) -> Reply {
    blocking(move || work(&app)).await.map(Json)
}

/// Like [`reply`], but for async work.
pub(super) async fn reply_later(
    app: App,
    work: impl AsyncFnOnce(&App) -> Result<Value, ApiError> + Send + 'static,
) -> Reply {
    reply(app, |app| tokio::runtime::Handle::current().block_on(work(app))).await
}

pub(super) fn refused(error: impl ToString) -> ApiError {
    ApiError::invalid(error.to_string())
}

/// The refusal of a request that was made on an outdated view of the state.
pub(super) fn conflict(message: impl Into<String>) -> ApiError {
    ApiError::new(StatusCode::CONFLICT, "conflict", message)
}
