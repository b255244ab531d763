//! `/health`, for monitors and for programs that wait for the server.

use axum::Json;
use serde_json::{Value, json};

pub async fn report() -> Json<Value> {
    Json(json!({"status": "ok"}))
}
