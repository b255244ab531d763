//! The transcription and translation routes of the OpenAI API, and transcription for the page and the channels.

mod form;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::json;

use crate::ApiError;
use crate::blocking::blocking;
use crate::state::{App, Shared};
use claw_engine::Transcriber;
use claw_engine::store::Kind;
use claw_gguf::Header;
use claw_speech::{Audio, Format, Options, SpeechError, Transcript};
use form::{Form, ResponseFormat};

/// OpenAI's limit.
const MAX_AUDIO_BYTES: usize = 25 << 20;
/// Room for a form's other fields.
const MAX_FIELD_BYTES: usize = 1 << 20;
/// The names that mean whichever speech model is installed, unless an alias has taken them.
const GENERIC_NAMES: [&str; 5] = ["", "whisper", "whisper-1", "gpt-4o-transcribe", "gpt-4o-mini-transcribe"];

pub fn routes() -> Router<App> {
    Router::new()
        .route("/v1/audio/transcriptions", post(|State(app), form| answer(app, form, false)))
        .route("/v1/audio/translations", post(|State(app), form| answer(app, form, true)))
        .layer(DefaultBodyLimit::max(MAX_AUDIO_BYTES + MAX_FIELD_BYTES))
}

async fn answer(app: App, form: Form, translate: bool) -> Result<Response, ApiError> {
    let Form { file, model, options, format, place: _place } = form;
    let transcript =
        app.run_transcriber(&app.transcriber(&model).await?, file, Options { translate, ..options }).await?;
    let usage = json!({"type": "duration", "seconds": transcript.duration.ceil() as u64});
    Ok(match format {
        ResponseFormat::Json => Json(json!({"text": transcript.text(), "usage": usage})).into_response(),
        ResponseFormat::VerboseJson => {
            let mut json = transcript.json();
            json["task"] = if translate { "translate" } else { "transcribe" }.into();
            json["usage"] = usage;
            if translate {
                // The API gives the language of the text here, and not that of the speech.
                json["language"] = "english".into();
            }
            Json(json).into_response()
        }
        ResponseFormat::Text => format!("{}\n", transcript.text()).into_response(),
        ResponseFormat::Srt => transcript.write(Format::Srt).into_response(),
        ResponseFormat::Vtt => {
            ([(CONTENT_TYPE, "text/vtt; charset=utf-8")], transcript.write(Format::Vtt)).into_response()
        }
    })
}

impl Shared {
    /// Returns what is said in a recording, which is empty if no speech was heard.
    pub async fn transcribe(&self, recording: Vec<u8>) -> Result<String, ApiError> {
        Ok(self.run_transcriber(&self.transcriber("").await?, recording, Options::default()).await?.text())
    }

    async fn transcriber(&self, name: &str) -> Result<Transcriber, ApiError> {
        if GENERIC_NAMES.contains(&name) && !self.model_resolver.is_configured(name) {
            return self.model_resolver.best(Kind::Speech).map(Transcriber::new);
        }
        let model = self.model_resolver.resolve(name)?;
        let path = model.path.clone();
        let kind = blocking(move || Header::read(&path).map(|it| Kind::of(&it)).map_err(ApiError::internal)).await?;
        kind.require(Kind::Speech, &model.name).map_err(|it| ApiError::invalid(it.to_string()).in_field("model"))?;
        Ok(Transcriber::new(model))
    }

    async fn run_transcriber(
        &self,
        transcriber: &Transcriber,
        recording: Vec<u8>,
        options: Options,
    ) -> Result<Transcript, ApiError> {
        let _room = self.pool.reserve(&transcriber.model.name, transcriber.memory()).await?;
        Ok(transcriber.transcribe(Audio::Bytes(recording), options, |_| {}).await?)
    }
}

impl From<SpeechError> for ApiError {
    fn from(error: SpeechError) -> Self {
        if error.is_bad_input() { Self::invalid(error.to_string()) } else { Self::internal(error) }
    }
}
