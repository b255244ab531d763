//! `/health`, for monitors and for programs that wait for the server.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value, json};

use super::ApiError;
use super::state::App;

pub async fn report(State(app): State<App>) -> Result<Json<Value>, ApiError> {
    // The route needs no key, so only the log names the model.
    if let Some(model) = app.pool.stuck() {
        tracing::warn!("the thread of {model} is stuck");
        let message = "a model's thread is stuck; restart the server";
        return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "model_unavailable", message));
    }
    Ok(Json(json!({"status": "ok"})))
}
