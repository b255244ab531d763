//! The web app's routes for what comes with a message: files, which become text, images, and dictation.

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::json;

use super::folder::usual_folder;
use super::reply::{Reply, refused};
use crate::ApiError;
use crate::blocking::blocking;
use crate::state::App;
use claw_assistant::Toolbox;
use claw_chat::Image;
use claw_content::tables;
use claw_tools::Senses;

/// The limit for a file, and for a message with all of its files.
pub const MAX_BYTES: usize = 64_000_000;

#[derive(Deserialize)]
pub struct Upload {
    #[serde(default)]
    name: String,
}

/// Returns the text of an uploaded file, or only checks it if it is an image. The file's name selects the parser, as it
/// does for a file in the workspace.
pub async fn read(
    State(app): State<App>,
    Query(Upload { name }): Query<Upload>,
    bytes: Result<Bytes, BytesRejection>,
) -> Reply {
    let bytes = bytes.map_err(|rejection| unreceived(rejection.status(), rejection.body_text()))?;
    if Image::has_signature(&bytes) || Image::has_extension(name.as_ref()) {
        Image::new(bytes).map_err(|cause| refused(format!("{name} {cause}")))?;
        return Ok(Json(json!({"is_image": true})));
    }
    let (file, content) = (name.clone(), bytes.clone());
    let prepare = move || {
        let toolbox = Toolbox::ephemeral(&app.state.home, usual_folder(&app)?.as_ref(), Default::default());
        Ok((toolbox.map_err(refused)?.workspace, tables::as_csv(&file, &content).ok().flatten()))
    };
    // As plain CSV, a workbook's only table can be queried.
    let text = match blocking(prepare).await? {
        (_, Some(csv)) => csv,
        (workspace, None) => {
            let text = Senses::new(&workspace, drop).read(&name, bytes.into()).await;
            let text = text.map_err(|error| refused(error.for_user()))?;
            text.caveat().map(|caveat| caveat + "\n").unwrap_or_default() + &text.body
        }
    };
    Ok(Json(json!({"text": text})))
}

/// Returns the words in a recording from the microphone.
pub async fn dictation(State(app): State<App>, bytes: Result<Bytes, BytesRejection>) -> Reply {
    let bytes = bytes.map_err(|rejection| unreceived(rejection.status(), rejection.body_text()))?;
    Ok(Json(json!({"text": app.transcribe(bytes.into()).await?})))
}

pub async fn image(State(app): State<App>, Path(hash): Path<String>) -> Result<impl IntoResponse, ApiError> {
    let image = blocking(move || stored_image(&app, &hash)).await?;
    Ok(([(CONTENT_TYPE, image.media_type())], image.bytes().to_vec()))
}

fn stored_image(app: &App, hash: &str) -> Result<Image, ApiError> {
    let image = app.state.history()?.image(hash).map_err(ApiError::internal)?;
    image.ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "not_found", "that image is no longer stored"))
}

/// Explains why a request's body could not be read.
pub fn unreceived(status: StatusCode, cause: String) -> ApiError {
    let too_large =
        || format!("that is over the limit of {} MB; put the file in the folder instead", MAX_BYTES / 1_000_000);
    ApiError::new(status, "invalid_request", if status == StatusCode::PAYLOAD_TOO_LARGE { too_large() } else { cause })
}
