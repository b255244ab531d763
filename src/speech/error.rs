//! What can go wrong in a transcription.

use std::io;
use std::path::PathBuf;

use crate::audio::{MAX_HOURS, SAMPLE_RATES};
use claw_gguf::GgufError;

#[derive(Debug, thiserror::Error)]
pub enum SpeechError {
    #[error(transparent)]
    Read(#[from] io::Error),
    #[error("this is not audio that claw reads; convert it to WAV, MP3, M4A, FLAC, Ogg or WebM")]
    NotAudio,
    #[error("claw cannot decode this audio ({0}); convert it to WAV, MP3 or FLAC")]
    Codec(String),
    #[error("the audio is damaged ({0}); record or copy it again")]
    Damaged(String),
    #[error("the sample rate is {0} Hz; convert the audio to a rate from {low} to {high}", low = SAMPLE_RATES.start(), high = SAMPLE_RATES.end())]
    SampleRate(u32),
    #[error("the recording is over the limit of {MAX_HOURS} hours; split it")]
    TooLong,
    #[error("Whisper knows no language {0:.40}; give a code or an English name, such as de or German")]
    UnknownLanguage(String),
    #[error("this model was not trained on {0}; `claw pull whisper:base` fetches one with 99 languages")]
    UntrainedLanguage(&'static str),
    #[error(transparent)]
    Gguf(#[from] GgufError),
    #[error("{path} is not a Whisper model that claw runs: {fault}; `claw pull whisper:base` fetches one")]
    Model { path: PathBuf, fault: String },
    #[error("cannot start the threads that transcribe: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),
    #[error("the transcription was cancelled")]
    Cancelled,
}

impl SpeechError {
    /// True if the recording or the options are at fault, rather than the model or the machine.
    pub fn is_bad_input(&self) -> bool {
        !matches!(self, Self::Gguf(_) | Self::Model { .. } | Self::Threads(_) | Self::Cancelled)
    }
}
