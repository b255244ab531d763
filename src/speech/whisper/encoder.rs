//! The encoder, which turns a window's spectrogram into one vector for each 20 ms.

use rayon::prelude::*;

use super::attention::{Attention, KvCache, Mask};
use super::file::ModelFile;
use super::layers::{FeedForward, LayerNorm, Linear, gelu};
use crate::spectrogram::{Spectrogram, WINDOW_FRAMES};
use crate::{SpeechError, vector};

pub const FRAMES_PER_POSITION: usize = 2;
pub const POSITIONS: usize = WINDOW_FRAMES / FRAMES_PER_POSITION;
/// Positions that a thread takes through a layer together. Their intermediate values stay in its own cache.
pub const BLOCK: usize = 96;
/// Frames that each output of a convolution is made from.
const TAPS: usize = 3;

pub struct Encoder {
    width: usize,
    /// The first convolution is not quantised, since its rows are not a whole number of blocks.
    first_weights: Vec<f32>,
    first_bias: Vec<f32>,
    second: Linear,
    positions: Vec<f32>,
    layers: Vec<(Attention, FeedForward)>,
    norm: LayerNorm,
}

impl Encoder {
    pub fn read(file: &ModelFile) -> Result<Self, SpeechError> {
        let width = file.shape.width;
        let layer = |index: usize| {
            let name = format!("encoder.layers.{index}");
            Ok((Attention::read(file, &format!("{name}.self_attn"))?, FeedForward::read(file, &name)?))
        };
        Ok(Self {
            width,
            first_weights: file.floats("encoder.conv1.weight", &[TAPS * file.shape.mel_bands, width])?,
            first_bias: file.floats("encoder.conv1.bias", &[width])?,
            second: Linear::read(file, "encoder.conv2", TAPS * width, width)?,
            positions: file.floats("encoder.embed_positions.weight", &[width, POSITIONS])?,
            layers: (0..file.shape.encoder_layers).map(layer).collect::<Result<_, SpeechError>>()?,
            norm: LayerNorm::read(file, "encoder.layer_norm")?,
        })
    }

    pub fn encode(&self, spectrogram: &Spectrogram) -> Vec<f32> {
        let (mut state, block) = (self.embed(spectrogram), BLOCK * self.width);
        let mut cache = KvCache::new(self.width, POSITIONS);
        for (attention, feed_forward) in &self.layers {
            let project = |rows: &[f32]| {
                let normed = attention.norm.apply(rows);
                (attention.query.apply(&normed), attention.entries(&normed))
            };
            let (queries, entries): (Vec<_>, Vec<_>) = state.par_chunks(block).map(project).unzip();
            cache.length = 0;
            entries.iter().for_each(|entries| cache.push(entries));
            state.par_chunks_mut(block).zip(queries).with_max_len(1).for_each(|(rows, queries)| {
                attention.update(rows, &queries, &cache, Mask::All);
                feed_forward.update(rows);
            });
        }
        self.norm.apply(&state)
    }

    /// Applies the two convolutions, of which the second halves the number of frames, and adds the positions.
    fn embed(&self, spectrogram: &Spectrogram) -> Vec<f32> {
        let mut frames = vec![0.0; WINDOW_FRAMES * self.width];
        frames.par_chunks_mut(self.width).enumerate().for_each(|(frame, output)| {
            let input = around(&spectrogram.values, spectrogram.bands, frame);
            let filters = self.first_weights.chunks_exact(input.len()).zip(&self.first_bias);
            output.iter_mut().zip(filters).for_each(|(output, (it, bias))| *output = vector::dot(it, &input) + bias);
            gelu(output);
        });
        let mut state = self.positions.clone();
        state.par_chunks_mut(BLOCK * self.width).enumerate().for_each(|(block, rows)| {
            let centres = (block * BLOCK..).take(rows.len() / self.width).map(|at| at * FRAMES_PER_POSITION);
            let inputs: Vec<_> = centres.map(|centre| around(&frames, self.width, centre)).collect();
            let mut output = self.second.apply(&inputs.concat());
            gelu(&mut output);
            vector::add(rows, &output);
        });
        state
    }
}

/// Returns a convolution's input at one frame: for each channel, its values before, at and after `centre`.
fn around(frames: &[f32], channels: usize, centre: usize) -> Vec<f32> {
    let mut input = vec![[0.0; TAPS]; channels];
    for tap in 0..TAPS {
        let frame = (centre + tap).checked_sub(1).and_then(|frame| frames.chunks_exact(channels).nth(frame));
        input.iter_mut().zip(frame.unwrap_or_default()).for_each(|(taps, &value)| taps[tap] = value);
    }
    input.into_flattened()
}
