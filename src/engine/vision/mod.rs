//! Images in prompts. A projector, which is a second GGUF file, turns an image into embeddings that the model reads
//! between the tokens of the text.

mod decode;
mod encoder;
mod file;
mod mtmd;
mod prompt_images;
mod recent;
pub mod tokens;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub use decode::EncodedChunk;
pub use encoder::{Encoder, try_out};
pub use file::memory_for;
pub use prompt_images::PromptImages;

use crate::vocabulary::Vocabulary;
use crate::{AutoConfig, Settings, load_trial};
use claw_chat::Error;
use claw_util::locked;

/// Smallest batch size beside a projector. Gemma 3 has to read the 256 tokens of an image at once.
pub const SMALLEST_BATCH: usize = 256;

/// A model's projector. It is loaded at the first image, so that a conversation without one does not pay for it.
pub struct Projector {
    path: PathBuf,
    model: PathBuf,
    vocabulary: Arc<Vocabulary>,
    fit: AutoConfig,
    settings: Settings,
    loaded: Mutex<Option<Arc<Encoder>>>,
}

impl Projector {
    /// Returns the projector that `settings` name for the model at `model`, if any.
    pub fn of(model: &Path, vocabulary: &Arc<Vocabulary>, fit: AutoConfig, settings: &Settings) -> Option<Self> {
        Some(Self {
            path: settings.projector.clone()?,
            model: model.to_owned(),
            vocabulary: Arc::clone(vocabulary),
            fit,
            settings: settings.clone(),
            loaded: Mutex::default(),
        })
    }

    pub fn encoder(&self) -> Result<Arc<Encoder>, Error> {
        let mut loaded = locked(&self.loaded);
        if let Some(encoder) = &*loaded {
            return Ok(Arc::clone(encoder));
        }
        let encoder = load_trial::check_projector(&self.model, &self.path, self.fit, &self.settings)
            .and_then(|()| Encoder::load(&self.path, Arc::clone(&self.vocabulary), self.fit))
            .map_err(|cause| Error::Failed(cause.to_string()))?;
        Ok(Arc::clone(loaded.insert(Arc::new(encoder))))
    }

    /// Waits until no image is being encoded, since a process that exits while llama.cpp computes may crash.
    pub fn finish(&self) {
        locked(&self.loaded).iter().for_each(|encoder| encoder.finish());
    }
}
