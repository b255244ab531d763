//! Reads the multipart form of a transcription or a translation.

use std::collections::HashMap;

use axum::extract::multipart::MultipartError;
use axum::extract::{FromRequest, Multipart, Request};
use axum::http::StatusCode;
use tokio::sync::OwnedSemaphorePermit;

use super::MAX_AUDIO_BYTES;
use crate::ApiError;
use crate::body::{in_time, take_place};
use crate::state::App;
use claw_speech::{Language, Options, SpeechError};

/// OpenAI's API has about a dozen.
const MAX_FIELDS: usize = 64;

pub struct Form {
    pub file: Vec<u8>,
    pub model: String,
    pub options: Options,
    pub format: ResponseFormat,
    /// The request's queue permit, which also bounds the memory that waiting recordings take.
    pub place: OwnedSemaphorePermit,
}

pub enum ResponseFormat {
    Json,
    VerboseJson,
    Text,
    Srt,
    Vtt,
}

impl FromRequest<App> for Form {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &App) -> Result<Self, ApiError> {
        let place = take_place(app)?;
        let multipart = Multipart::from_request(request, app).await;
        let multipart =
            multipart.map_err(|_| ApiError::invalid("the body must be multipart/form-data, with a file"))?;
        let mut fields = in_time(read(multipart)).await?;
        let file = fields.remove("file").ok_or_else(|| fault("file", "is missing; attach a recording"))?;
        if file.len() > MAX_AUDIO_BYTES {
            return Err(too_large());
        }
        let text = |name: &str| String::from_utf8_lossy(fields.get(name).map_or(&[], Vec::as_slice)).trim().to_owned();
        if text("stream").eq_ignore_ascii_case("true") {
            return Err(fault("stream", "is not supported for audio; leave it out"));
        }
        let format = match text("response_format").as_str() {
            "" | "json" => ResponseFormat::Json,
            "verbose_json" => ResponseFormat::VerboseJson,
            "text" => ResponseFormat::Text,
            "srt" => ResponseFormat::Srt,
            "vtt" => ResponseFormat::Vtt,
            _ => return Err(fault("response_format", "must be json, verbose_json, text, srt or vtt")),
        };
        let options = Options { language: language(&text("language"))?, prompt: text("prompt"), translate: false };
        Ok(Self { file, model: text("model"), options, format, place })
    }
}

async fn read(mut multipart: Multipart) -> Result<HashMap<String, Vec<u8>>, ApiError> {
    let mut fields = HashMap::new();
    for _ in 0..=MAX_FIELDS {
        let Some(field) = multipart.next_field().await.map_err(unreadable)? else { return Ok(fields) };
        let name = field.name().unwrap_or_default().trim_end_matches("[]").to_owned();
        let value = field.bytes().await.map_err(unreadable)?;
        if name == "timestamp_granularities" && value != "segment" {
            return Err(fault(&name, "can only be segment, since claw does not time single words"));
        }
        fields.insert(name, value.into());
    }
    Err(ApiError::invalid(format!("the form has over {MAX_FIELDS} fields; send fewer")))
}

fn language(text: &str) -> Result<Option<Language>, ApiError> {
    let language = (!matches!(text, "" | "auto")).then(|| text.parse()).transpose();
    language.map_err(|error: SpeechError| ApiError::from(error).in_field("language"))
}

fn fault(field: &str, fault: &str) -> ApiError {
    ApiError::invalid(format!("{field} {fault}")).in_field(field)
}

fn unreadable(error: MultipartError) -> ApiError {
    match error.status() {
        StatusCode::PAYLOAD_TOO_LARGE => too_large(),
        _ => ApiError::invalid(format!("the form is damaged ({}); send it again", error.body_text())),
    }
}

fn too_large() -> ApiError {
    let limit = MAX_AUDIO_BYTES >> 20;
    let message = format!("the file is over the limit of {limit} MiB; compress it, or use `claw transcribe`");
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message).in_field("file")
}
