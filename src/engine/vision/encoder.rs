//! Turns an image into the tokens that stand for it, and into its embeddings.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_2::token::LlamaToken;

use super::mtmd::{Chunk, Chunks, Mtmd, Options};
use super::recent::{Embeddings, Recent};
use super::tokens;
use crate::kernels::Compute;
use crate::vocabulary::Vocabulary;
use crate::{AutoConfig, Cause, backend};
use claw_chat::{Error, Image};
use claw_util::{locked, os};

/// A projector that takes images of any size gets them scaled down to about this many tokens. Its time grows with their
/// square, and Qwen's own limit of 4,096 would give a photo half of the usual window.
const MAX_TOKENS: usize = 1024;
/// The most that one side of an image may be longer than the other. Scaled down further, the shorter one would vanish.
const MAX_ASPECT_RATIO: u32 = 200;
/// A longer image is scaled down before mtmd gets it, since mtmd makes several copies. It reaches any projector's limit.
const MAX_SIDE: u32 = 4096;
const LARGE: (u32, u32) = (MAX_SIDE, MAX_SIDE);

/// A loaded projector, with the embeddings that it made last.
pub struct Encoder {
    mtmd: Mtmd,
    /// Keeps the model alive for `mtmd`, which is dropped first.
    _vocabulary: Arc<Vocabulary>,
    compute: Compute,
    /// Has hashed what decides the embeddings besides the image.
    identity: blake3::Hasher,
    recent: Mutex<Recent>,
    /// Number of images that have been encoded. It is locked while one is.
    encoded: Mutex<usize>,
}

impl Encoder {
    pub(super) fn load(path: &Path, vocabulary: Arc<Vocabulary>, fit: AutoConfig) -> Result<Self, Cause> {
        let unfit = |reason: &str| {
            let reason = reason.lines().next().unwrap_or_default().trim_start_matches("error: ");
            Cause::Projector { path: path.to_owned(), reason: reason.to_owned() }
        };
        let gpu = fit.devices().first().copied().filter(|_| fit.gpu_layers == u32::MAX);
        let load = |max_tokens| {
            let options = Options { threads: fit.tuning.threads, gpu, max_tokens };
            // SAFETY: the encoder holds the model, and drops it last.
            let mtmd = unsafe { Mtmd::load(path, &vocabulary.model, options) }.map_err(|reason| unfit(&reason))?;
            let chunks = mtmd.chunks(LARGE, None).ok_or_else(|| unfit("it cannot scale an image"))?;
            // mtmd writes -1 for a tag that the vocabulary lacks.
            if chunks.iter().filter_map(Chunk::text).flatten().any(|token| token.0 < 0) {
                return Err(unfit("the model lacks the tokens that go around its images"));
            }
            let most = chunks.images().map(Chunk::tokens).max().unwrap_or(0);
            Ok((mtmd, most))
        };
        let (mut mtmd, mut most) = load(None)?;
        // A limit would also raise a projector's own, so it is given only to one that needs it.
        let limit = if mtmd.is_causal() { MAX_TOKENS } else { fit.tuning.batch };
        if most > limit {
            drop(mtmd);
            (mtmd, most) = load(Some(limit))?;
        }
        if most > limit && !mtmd.is_causal() {
            return Err(unfit(&format!("an image takes {most} tokens at once, and a batch holds {limit}")));
        }
        let file = path.metadata().map_err(|error| unfit(&error.to_string()))?;
        let mut identity = blake3::Hasher::new();
        identity.update(format!("{} {most}", os::fingerprint(&file)).as_bytes());
        let (recent, encoded) = (Mutex::default(), Mutex::default());
        Ok(Self { mtmd, _vocabulary: vocabulary, compute: fit.compute(), identity, recent, encoded })
    }

    pub(super) fn is_causal(&self) -> bool {
        self.mtmd.is_causal()
    }

    /// Returns an image's chunks, without their pixels, and the tokens that it has in a prompt.
    pub(super) fn lay_out(&self, image: &Image) -> Result<(Chunks, Vec<LlamaToken>), Error> {
        let (width, height) = image.size();
        if width.max(height) > width.min(height).saturating_mul(MAX_ASPECT_RATIO) {
            let fault = format!("is over {MAX_ASPECT_RATIO} times as long as it is wide; cut it into parts");
            return Err(Error::InvalidRequest(format!("an image of {width} by {height} pixels {fault}")));
        }
        let chunks = self.chunks(scaled_size(image.size()), None)?;
        let (mut identity, mut tokens) = (self.identity_of(image), Vec::new());
        for chunk in chunks.iter() {
            identity.update(b"+");
            match chunk.text() {
                Some(text) => tokens.extend(text),
                None => tokens.extend(tokens::of_chunk(&identity, chunk.tokens(), chunk.positions())),
            }
        }
        Ok((chunks, tokens))
    }

    pub(super) fn remembered(&self, image: &Image) -> Option<Embeddings> {
        locked(&self.recent).get(self.identity_of(image).finalize())
    }

    /// Encodes one image at a time, since each takes all threads. Fails soon after `is_wanted` turns false.
    pub fn encode(&self, image: &Image, is_wanted: impl Fn() -> bool + 'static) -> Result<Embeddings, Error> {
        let mut encoded = locked(&self.encoded);
        if let Some(embeddings) = self.remembered(image) {
            return Ok(embeddings);
        }
        let failed = || Error::Failed("llama.cpp could not encode an image; -v shows its log".to_owned());
        if !is_wanted() {
            return Err(failed());
        }
        let started = Instant::now();
        let pixels =
            image.pixels_within(MAX_SIDE).map_err(|error| Error::InvalidRequest(format!("an image {error}")))?;
        if pixels.dimensions() != scaled_size(image.size()) {
            return Err(Error::InvalidRequest("an image is not the size that its header says; save it again".into()));
        }
        let chunks = self.chunks(pixels.dimensions(), Some(&pixels))?;
        drop(pixels);
        let embeddings = Arc::new(self.compute.during(|| self.mtmd.encode(&chunks, is_wanted)).ok_or_else(failed)?);
        if !embeddings.iter().flatten().all(|value| value.is_finite()) {
            let fault = "the projector's output is not a number; its file may be damaged, so fetch it again";
            return Err(Error::Failed(fault.to_owned()));
        }
        locked(&self.recent).add(self.identity_of(image).finalize(), Arc::clone(&embeddings));
        *encoded += 1;
        tracing::info!("image {encoded} was encoded in {:.1?}", started.elapsed());
        Ok(embeddings)
    }

    pub(super) fn finish(&self) {
        drop(locked(&self.encoded));
    }

    #[cfg(test)]
    pub fn encoded(&self) -> usize {
        *locked(&self.encoded)
    }

    fn chunks(&self, size @ (width, height): (u32, u32), pixels: Option<&[u8]>) -> Result<Chunks, Error> {
        self.mtmd.chunks(size, pixels).ok_or_else(|| {
            Error::InvalidRequest(format!("this model cannot scale an image of {width} by {height} pixels; crop it"))
        })
    }

    fn identity_of(&self, image: &Image) -> blake3::Hasher {
        let mut identity = self.identity.clone();
        identity.update(image.hash().as_bytes());
        identity
    }
}

/// Returns the size that [`Image::pixels_within`] gives an image of this size, for [`MAX_SIDE`].
fn scaled_size((width, height): (u32, u32)) -> (u32, u32) {
    let factor = (f64::from(MAX_SIDE) / f64::from(width.max(height))).min(1.0);
    [width, height].map(|side| (f64::from(side) * factor).round() as u32).into()
}

/// Loads a projector and builds its graph, which is where llama.cpp's assertions are, but computes nothing.
pub fn try_out(model: &Path, projector: &Path) -> Option<()> {
    let model = LlamaModel::load_from_file(
        backend(),
        model,
        &LlamaModelParams::default().with_no_alloc(true).with_n_gpu_layers(0),
    )
    .ok()?;
    // SAFETY: the model is dropped last.
    let mtmd = unsafe { Mtmd::load(projector, &model, Options { threads: 1, gpu: None, max_tokens: None }) }.ok()?;
    mtmd.chunks(LARGE, None)?;
    let chunks = mtmd.chunks((256, 64), Some(&[0; 256 * 64 * 3]))?;
    // Nobody wants the result, so this ends with the first chunk.
    Compute::Skipped.during(|| mtmd.encode(&chunks, || false));
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_size_of_a_scaled_image_is_known_without_decoding_it() {
        for (width, height) in [(30, 20), (4096, 21), (4097, 33), (41, 5000), (6000, 52)] {
            let image = Image::from_rgb(width, height, vec![0; (width * height * 3) as usize]).unwrap();
            assert_eq!(scaled_size(image.size()), image.pixels_within(MAX_SIDE).unwrap().dimensions());
        }
    }
}
