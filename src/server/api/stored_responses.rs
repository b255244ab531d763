//! The routes that return and delete a stored response.

use axum::Json;
use axum::extract::State;
use axum::http::Uri;
use serde_json::{Value, json};

use crate::ApiError;
use crate::state::App;
use claw_chat::Error;

pub async fn retrieve(State(app): State<App>, uri: Uri) -> Result<Json<Value>, ApiError> {
    if uri.query().unwrap_or_default().split('&').any(|pair| pair == "stream=true") {
        return Err(Error::field("stream", "cannot replay a response in claw; leave it out").into());
    }
    Ok(Json(app.responses.response(id_in(&uri))?.response.clone()))
}

pub async fn delete(State(app): State<App>, uri: Uri) -> Result<Json<Value>, ApiError> {
    app.responses.remove(id_in(&uri))?;
    Ok(Json(json!({"id": id_in(&uri), "object": "response", "deleted": true})))
}

fn id_in(uri: &Uri) -> &str {
    uri.path().rsplit('/').next().unwrap_or_default()
}
