//! The images of one prompt. Each is encoded when the prefill reaches it, so one that is in the KV cache never is.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use llama_cpp_2::token::LlamaToken;

use super::decode::EncodedChunk;
use super::mtmd::Chunks;
use super::recent::Embeddings;
use super::{Encoder, tokens};
use crate::{broke_down, lanes};
use claw_chat::{Error, Image};

#[derive(Default)]
pub struct PromptImages {
    images: Vec<PromptImage>,
    /// The index of the image that the prefill has reached, and its embeddings.
    current: Option<(usize, Outcome)>,
}

struct PromptImage {
    image: Image,
    chunks: Chunks,
    encoder: Arc<Encoder>,
}

/// Where the encoder's thread puts its result. Dropping this stops it.
type Outcome = Arc<OnceLock<Result<Embeddings, Error>>>;

impl PromptImages {
    /// Adds the prompt's next image, and returns its tokens.
    pub fn add(&mut self, encoder: Arc<Encoder>, image: &Image) -> Result<Vec<LlamaToken>, Error> {
        let (chunks, tokens) = encoder.lay_out(image)?;
        self.images.push(PromptImage { image: image.clone(), chunks, encoder });
        Ok(tokens)
    }

    /// Has the image that follows the `read` tokens encoded on another thread. Fails once that has failed.
    pub fn encode_next(&mut self, read: &[LlamaToken]) -> Result<(), Error> {
        let (index, _) = self.next(read).ok_or_else(broke_down)?;
        let (_, outcome) = match &mut self.current {
            Some(current) if current.0 == index => current,
            current => current.insert((index, self.images[index].start_encoding()?)),
        };
        outcome.get().cloned().transpose().map(drop)
    }

    /// Returns the chunk that the `read` tokens end in or before, if its image has been encoded.
    pub fn next_chunk(&self, read: &[LlamaToken]) -> Option<EncodedChunk<'_>> {
        let (index, number) = self.next(read)?;
        let (_, outcome) = self.current.as_ref().filter(|(current, _)| *current == index)?;
        let embeddings = outcome.get()?.as_ref().ok()?;
        let PromptImage { chunks, encoder, .. } = &self.images[index];
        let (chunk, embeddings) = chunks.images().zip(embeddings.iter()).nth(number)?;
        Some(EncodedChunk { chunk, embeddings, is_causal: encoder.is_causal() })
    }

    /// Returns the first chunk that is not wholly among the `read` tokens: its image's index, and its number there.
    fn next(&self, read: &[LlamaToken]) -> Option<(usize, usize)> {
        let numbered = self.images.iter().enumerate();
        let mut chunks = numbered.flat_map(|(index, it)| (0..it.chunks.images().count()).map(move |at| (index, at)));
        chunks.nth(tokens::whole_chunks(read))
    }
}

impl PromptImage {
    fn start_encoding(&self) -> Result<Outcome, Error> {
        if let Some(embeddings) = self.encoder.remembered(&self.image) {
            return Ok(Arc::new(Ok(embeddings).into()));
        }
        let (encoder, image) = (Arc::clone(&self.encoder), self.image.clone());
        let outcome = Outcome::default();
        let awaited = Arc::downgrade(&outcome);
        // The thread is a new one each time, so that its OpenMP threads end with it and do not slow the model's.
        lanes::start_thread(move || {
            let watched = awaited.clone();
            let encode = AssertUnwindSafe(move || encoder.encode(&image, move || watched.strong_count() > 0));
            let embeddings = catch_unwind(encode).unwrap_or_else(|_| Err(broke_down()));
            drop(awaited.upgrade().map(|outcome| outcome.set(embeddings)));
        })?;
        Ok(outcome)
    }
}
