//! The layers that the encoder and the decoder share. Each takes and returns one row of values for each token.

use std::sync::LazyLock;

use half::f16;
use rayon::prelude::*;

use super::file::ModelFile;
use crate::{SpeechError, vector};
use claw_gguf::Element;
use claw_kernels::{Isa, MatMul, MatMulShape, WeightType};

/// The best instruction set that the kernels have for this CPU. Without one, plain loops do their work.
pub static ISA: LazyLock<Option<Isa>> = LazyLock::new(|| Isa::available().first().copied());

const BLOCK_WEIGHTS: usize = 32;
const BLOCK_BYTES: usize = 34;
/// A thread's share of a matrix is a multiple of this many rows, which the kernels take at a time.
const ROW_STEP: usize = 32;
const NORM_EPSILON: f32 = 1e-5;

/// A matrix of `Q8_0` weights.
pub struct Matrix {
    bytes: Vec<u8>,
    columns: usize,
}

impl Matrix {
    pub fn read(file: &ModelFile, name: &str, columns: usize, rows: usize) -> Result<Self, SpeechError> {
        Ok(Self { bytes: file.bytes(&format!("{name}.weight"), &[columns, rows], Element::Q8_0)?, columns })
    }

    pub fn row(&self, index: usize) -> Vec<f32> {
        dequantize(&self.bytes[index * self.row_bytes()..][..self.row_bytes()])
    }

    /// Multiplies each row of `input`. The threads share the matrix for a single token; a caller with many tokens
    /// shares those instead.
    pub fn multiply(&self, input: &[f32]) -> Vec<f32> {
        if input.len() > self.columns {
            return self.product(*ISA, &self.bytes, input);
        }
        let rows = self.bytes.len() / self.row_bytes();
        let share = rows.div_ceil(rayon::current_num_threads()).next_multiple_of(ROW_STEP);
        let shares = self.bytes.par_chunks(share * self.row_bytes());
        shares.map(|weights| self.product(*ISA, weights, input)).collect::<Vec<_>>().concat()
    }

    fn product(&self, isa: Option<Isa>, weights: &[u8], input: &[f32]) -> Vec<f32> {
        let (rows, columns, tokens) = (weights.len() / self.row_bytes(), self.columns, input.len() / self.columns);
        if let Some(isa) = isa {
            let shape = MatMulShape { weight_type: WeightType::Q8_0, rows, columns, tokens };
            return MatMul::compute(isa, shape, 1, weights, input);
        }
        let mut output = vec![0.0; tokens * rows];
        for (row, weights) in weights.chunks_exact(self.row_bytes()).map(dequantize).enumerate() {
            for (token, input) in input.chunks_exact(columns).enumerate() {
                output[token * rows + row] = vector::dot(&weights, input);
            }
        }
        output
    }

    fn row_bytes(&self) -> usize {
        self.columns / BLOCK_WEIGHTS * BLOCK_BYTES
    }
}

fn dequantize(row: &[u8]) -> Vec<f32> {
    let mut weights = Vec::with_capacity(row.len());
    for [low, high, quants @ ..] in row.as_chunks::<BLOCK_BYTES>().0 {
        let scale = f16::from_le_bytes([*low, *high]).to_f32();
        weights.extend(quants.iter().map(|&quant| scale * f32::from(quant as i8)));
    }
    weights
}

pub struct Linear {
    matrix: Matrix,
    bias: Vec<f32>,
}

impl Linear {
    pub fn read(file: &ModelFile, name: &str, inputs: usize, outputs: usize) -> Result<Self, SpeechError> {
        let bias = file.floats(&format!("{name}.bias"), &[outputs])?;
        Ok(Self { matrix: Matrix::read(file, name, inputs, outputs)?, bias })
    }

    pub fn apply(&self, input: &[f32]) -> Vec<f32> {
        let mut output = self.matrix.multiply(input);
        output.chunks_exact_mut(self.bias.len()).for_each(|row| vector::add(row, &self.bias));
        output
    }
}

pub struct LayerNorm {
    weight: Vec<f32>,
    bias: Vec<f32>,
}

impl LayerNorm {
    pub fn read(file: &ModelFile, name: &str) -> Result<Self, SpeechError> {
        let part = |part: &str| file.floats(&format!("{name}.{part}"), &[file.shape.width]);
        Ok(Self { weight: part("weight")?, bias: part("bias")? })
    }

    pub fn apply(&self, input: &[f32]) -> Vec<f32> {
        let (width, mut output) = (self.weight.len(), Vec::with_capacity(input.len()));
        for row in input.chunks_exact(width) {
            let mean = vector::sum(row, |value| value) / width as f32;
            let variance = vector::sum(row, |value| (value - mean) * (value - mean)) / width as f32;
            let factor = (variance + NORM_EPSILON).sqrt().recip();
            let terms = row.iter().zip(&self.weight).zip(&self.bias);
            output.extend(terms.map(|((value, weight), bias)| (value - mean) * factor * weight + bias));
        }
        output
    }
}

pub struct FeedForward {
    norm: LayerNorm,
    up: Linear,
    down: Linear,
}

impl FeedForward {
    pub fn read(file: &ModelFile, layer: &str) -> Result<Self, SpeechError> {
        let width = file.shape.width;
        Ok(Self {
            norm: LayerNorm::read(file, &format!("{layer}.final_layer_norm"))?,
            up: Linear::read(file, &format!("{layer}.fc1"), width, 4 * width)?,
            down: Linear::read(file, &format!("{layer}.fc2"), 4 * width, width)?,
        })
    }

    /// Adds the layer's output to its input.
    pub fn update(&self, state: &mut [f32]) {
        let mut hidden = self.up.apply(&self.norm.apply(state));
        gelu(&mut hidden);
        vector::add(state, &self.down.apply(&hidden));
    }
}

/// Applies GELU, in its approximation by a hyperbolic tangent. Its error is below that of the quantised weights.
pub fn gelu(values: &mut [f32]) {
    for value in values {
        *value /= 1.0 + vector::exp(-1.595_769 * *value * (1.0 + 0.044_715 * *value * *value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use claw_testing::fuzz::fuzz;

    #[test]
    fn a_product_is_the_same_with_and_without_the_kernels() {
        fuzz(30, |random| {
            let (rows, blocks, tokens) = (random.usize(1..200), random.usize(1..4), random.usize(1..4));
            let mut bytes = vec![0; rows * blocks * BLOCK_BYTES];
            random.fill(&mut bytes);
            let scale = f16::from_f32(0.01).to_le_bytes();
            bytes.chunks_mut(BLOCK_BYTES).for_each(|block| block[..2].copy_from_slice(&scale));
            let matrix = Matrix { bytes, columns: blocks * BLOCK_WEIGHTS };
            let input: Vec<_> = (0..tokens * matrix.columns).map(|_| random.f32() - 0.5).collect();
            let (actual, plain) = (matrix.multiply(&input), matrix.product(None, &matrix.bytes, &input));
            assert_eq!(actual.len(), plain.len());
            assert!(actual.iter().zip(plain).all(|(actual, plain)| (actual - plain).abs() < 0.05));
        });
    }
}
