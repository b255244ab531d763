//! The Whisper model: an encoder that reads a window's spectrogram, and a decoder that writes its text.

mod attention;
mod decoder;
mod encoder;
mod file;
mod layers;
mod repetition;
mod sampler;
mod search;
mod vocabulary;

use std::ops::ControlFlow;
use std::path::Path;

use crate::audio::Samples;
use crate::spectrogram::MelFilters;
use crate::{Audio, Options, Progress, SpeechError, Transcript, windows};
use decoder::Decoder;
use encoder::Encoder;
use file::ModelFile;
use search::Search;
use vocabulary::Vocabulary;

/// The `general.architecture` of a Whisper model's GGUF file.
pub const ARCHITECTURE: &str = "whisper";
/// The version of claw's layout for such a file, which is stored as `whisper.format_version`.
pub const FORMAT_VERSION: u32 = 1;

pub struct Whisper {
    filters: MelFilters,
    encoder: Encoder,
    decoder: Decoder,
    vocabulary: Vocabulary,
}

impl Whisper {
    pub fn load(path: &Path) -> Result<Self, SpeechError> {
        let file = ModelFile::open(path)?;
        Ok(Self {
            filters: MelFilters::new(file.shape.mel_bands),
            vocabulary: Vocabulary::read(&file)?,
            encoder: Encoder::read(&file)?,
            decoder: Decoder::read(&file)?,
        })
    }

    /// Transcribes a recording. `report` is called after each window, and can cancel the rest.
    pub fn transcribe(
        &self,
        audio: Audio,
        options: &Options,
        threads: usize,
        report: &mut (dyn FnMut(Progress) -> ControlFlow<()> + Send),
    ) -> Result<Transcript, SpeechError> {
        let mut search = Search::new(self, options)?;
        rayon::ThreadPoolBuilder::new().num_threads(threads).build()?.install(|| {
            let listen = |spectrogram: &_| search.listen(spectrogram);
            let transcript = windows::transcribe(Samples::open(audio)?, &self.filters, listen, report)?;
            Ok(Transcript { language: search.language, ..transcript })
        })
    }
}
