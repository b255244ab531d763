//! Audio decoding, and speech to text with Whisper.
//!
//! A recording is decoded as a stream and transcribed 30 seconds at a time, so its length does not affect the memory
//! that it takes. The model runs on `claw-kernels`, from a GGUF file that the model store converts.

mod activity;
mod audio;
mod error;
mod language;
mod spectrogram;
#[cfg(test)]
mod testing;
mod transcript;
mod vector;
mod whisper;
mod windows;

pub use audio::Audio;
pub use error::SpeechError;
pub use language::Language;
pub use transcript::{Format, Segment, Transcript};
pub use whisper::{ARCHITECTURE, FORMAT_VERSION, Whisper};

/// The sample rate that Whisper takes.
const SAMPLE_RATE: usize = 16_000;

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The language that is spoken. If it is `None`, it is detected from the first speech.
    pub language: Option<Language>,
    /// Translates the speech into English.
    pub translate: bool,
    /// Text that the model takes for what was said before, which shows it how to spell names and terms.
    pub prompt: String,
}

/// How far a transcription has come.
#[derive(Debug, Clone, Copy)]
pub struct Progress<'a> {
    /// Seconds of the recording that are done.
    pub seconds: f64,
    /// The length of the recording in seconds, if its header gives it.
    pub total: Option<f64>,
    /// The segments since the last report.
    pub segments: &'a [Segment],
}
