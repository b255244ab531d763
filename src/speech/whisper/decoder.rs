//! The decoder, which predicts the next token from the tokens so far and the encoder's output.

use rayon::prelude::*;

use super::attention::{Attention, KvCache, Mask};
use super::encoder::{BLOCK, POSITIONS};
use super::file::ModelFile;
use super::layers::{FeedForward, LayerNorm, Matrix};
use crate::{SpeechError, vector};

/// The most tokens that the decoder sees, including its prompt.
pub const CONTEXT: usize = 448;

pub struct Decoder {
    width: usize,
    /// The tokens' embeddings, which also give the logits.
    tokens: Matrix,
    positions: Vec<f32>,
    layers: Vec<Layer>,
    norm: LayerNorm,
}

struct Layer {
    to_text: Attention,
    to_audio: Attention,
    feed_forward: FeedForward,
}

/// The decoder at work on one window.
pub struct Session<'a> {
    decoder: &'a Decoder,
    /// For each layer, the keys and values of the tokens so far.
    text: Vec<KvCache>,
    /// For each layer, the keys and values of the encoder's output.
    audio: Vec<KvCache>,
}

impl Decoder {
    pub fn read(file: &ModelFile) -> Result<Self, SpeechError> {
        let width = file.shape.width;
        let layer = |index: usize| {
            let name = format!("decoder.layers.{index}");
            Ok(Layer {
                to_text: Attention::read(file, &format!("{name}.self_attn"))?,
                to_audio: Attention::read(file, &format!("{name}.encoder_attn"))?,
                feed_forward: FeedForward::read(file, &name)?,
            })
        };
        Ok(Self {
            width,
            tokens: Matrix::read(file, "decoder.embed_tokens", width, file.shape.vocabulary)?,
            positions: file.floats("decoder.embed_positions.weight", &[width, CONTEXT])?,
            layers: (0..file.shape.decoder_layers).map(layer).collect::<Result<_, SpeechError>>()?,
            norm: LayerNorm::read(file, "decoder.layer_norm")?,
        })
    }

    pub fn start(&self, encoded: &[f32]) -> Session<'_> {
        let audio_cache = |layer: &Layer| {
            let blocks: Vec<_> = encoded.par_chunks(BLOCK * self.width).map(|it| layer.to_audio.entries(it)).collect();
            let mut cache = KvCache::new(self.width, POSITIONS);
            blocks.iter().for_each(|entries| cache.push(entries));
            cache
        };
        Session {
            decoder: self,
            text: self.layers.iter().map(|_| KvCache::new(self.width, CONTEXT)).collect(),
            audio: self.layers.par_iter().map(audio_cache).collect(),
        }
    }
}

impl Session<'_> {
    /// Forgets the tokens, and keeps the audio.
    pub fn restart(&mut self) {
        self.text.iter_mut().for_each(|cache| cache.length = 0);
    }

    /// Appends at least one token, and returns the logits of the next.
    pub fn feed(&mut self, tokens: &[u32]) -> Vec<f32> {
        let Decoder { width, tokens: embeddings, positions, layers, norm } = self.decoder;
        let mut state: Vec<_> = tokens.iter().flat_map(|&token| embeddings.row(token as usize)).collect();
        vector::add(&mut state, &positions[self.text[0].length * width..]);
        for ((layer, text), audio) in layers.iter().zip(&mut self.text).zip(&self.audio) {
            let normed = layer.to_text.norm.apply(&state);
            text.push(&layer.to_text.entries(&normed));
            layer.to_text.update(&mut state, &layer.to_text.query.apply(&normed), text, Mask::Causal);

            let queries = layer.to_audio.query.apply(&layer.to_audio.norm.apply(&state));
            layer.to_audio.update(&mut state, &queries, audio, Mask::All);
            layer.feed_forward.update(&mut state);
        }
        embeddings.multiply(&norm.apply(&state[state.len() - width..]))
    }
}
