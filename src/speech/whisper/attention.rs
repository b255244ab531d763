//! Attention layers, and the keys and values that they attend to.

use half::f16;
use half::slice::HalfFloatSliceExt;
use rayon::prelude::*;

use super::file::{HEAD_SIZE, ModelFile};
use super::layers::{ISA, LayerNorm, Linear, Matrix};
use crate::{SpeechError, vector};
use claw_kernels::{AttentionInputs, AttentionShape, CacheType, Isa, Strided};

/// The size of one head's key or value at one position, as `f16`.
const HEAD_BYTES: usize = 2 * HEAD_SIZE;
/// The kernels read a whole number of tiles of this many positions.
const TILE: usize = 32;
/// One over the square root of [`HEAD_SIZE`].
const SCALE: f32 = 0.125;

pub struct Attention {
    pub norm: LayerNorm,
    pub query: Linear,
    key: Matrix,
    value: Linear,
    output: Linear,
}

/// The keys and values of a run of positions.
pub struct Entries {
    keys: Vec<f16>,
    values: Vec<f16>,
}

/// Which positions a token sees.
#[derive(Clone, Copy)]
pub enum Mask {
    All,
    /// The tokens are the cache's last positions, and none sees those after it.
    Causal,
}

impl Attention {
    pub fn read(file: &ModelFile, name: &str) -> Result<Self, SpeechError> {
        let width = file.shape.width;
        let linear = |part: &str| Linear::read(file, &format!("{name}.{part}"), width, width);
        Ok(Self {
            norm: LayerNorm::read(file, &format!("{name}_layer_norm"))?,
            query: linear("q_proj")?,
            key: Matrix::read(file, &format!("{name}.k_proj"), width, width)?,
            value: linear("v_proj")?,
            output: linear("out_proj")?,
        })
    }

    pub fn entries(&self, input: &[f32]) -> Entries {
        Entries { keys: narrowed(&self.key.multiply(input)), values: narrowed(&self.value.apply(input)) }
    }

    /// Adds to `state` what its `queries` find in `cache`.
    pub fn update(&self, state: &mut [f32], queries: &[f32], cache: &KvCache, mask: Mask) {
        vector::add(state, &self.output.apply(&cache.attend(*ISA, queries, mask)));
    }
}

fn narrowed(values: &[f32]) -> Vec<f16> {
    let mut narrow = vec![f16::ZERO; values.len()];
    narrow.convert_from_f32_slice(values);
    narrow
}

/// One layer's keys and values. All the positions of a head lie together, since a head is read at a time.
pub struct KvCache {
    keys: Vec<u8>,
    values: Vec<u8>,
    heads: usize,
    head_stride: usize,
    pub length: usize,
}

impl KvCache {
    pub fn new(width: usize, capacity: usize) -> Self {
        let (heads, head_stride) = (width / HEAD_SIZE, capacity.next_multiple_of(TILE) * HEAD_BYTES);
        Self { keys: vec![0; heads * head_stride], values: vec![0; heads * head_stride], heads, head_stride, length: 0 }
    }

    pub fn push(&mut self, entries: &Entries) {
        for (cache, new) in [(&mut self.keys, &entries.keys), (&mut self.values, &entries.values)] {
            for (index, row) in new.chunks_exact(HEAD_SIZE).enumerate() {
                let start = index % self.heads * self.head_stride + (self.length + index / self.heads) * HEAD_BYTES;
                let cells = cache[start..][..HEAD_BYTES].as_chunks_mut().0;
                cells.iter_mut().zip(row).for_each(|(cell, value)| *cell = value.to_le_bytes());
            }
        }
        self.length += entries.keys.len() / (self.heads * HEAD_SIZE);
    }

    fn attend(&self, isa: Option<Isa>, queries: &[f32], mask: Mask) -> Vec<f32> {
        let (width, positions) = (self.heads * HEAD_SIZE, self.length.next_multiple_of(TILE));
        let tokens = queries.len() / width;
        let visible = |token: usize| match mask {
            Mask::All => self.length,
            Mask::Causal => self.length - tokens + token + 1,
        };
        let Some(isa) = isa else {
            let rows = queries.chunks_exact(HEAD_SIZE).enumerate();
            return rows
                .flat_map(|(row, it)| self.attend_plainly(it, row % self.heads, visible(row / self.heads)))
                .collect();
        };
        let (mask_rows, row_stride) = if let Mask::All = mask { (1, 0) } else { (tokens, 2 * positions) };
        let mut biases = vec![f16::NEG_INFINITY.to_le_bytes(); mask_rows * positions];
        (0..mask_rows).for_each(|token| biases[token * positions..][..visible(token)].fill([0; 2]));

        let attend = |first: usize, heads: usize| {
            let (key_size, value_size, cache_type) = (HEAD_SIZE, HEAD_SIZE, CacheType::F16);
            let shape = AttentionShape {
                tokens,
                heads,
                kv_heads: heads,
                positions,
                key_size,
                value_size,
                cache_type,
                scale: SCALE,
            };
            let [keys, values] = [&self.keys, &self.values].map(|cache| Strided {
                data: &cache[first * self.head_stride..],
                row_stride: HEAD_BYTES,
                head_stride: self.head_stride,
            });
            let queries = Strided { data: &queries[first * HEAD_SIZE..], row_stride: width, head_stride: HEAD_SIZE };
            let mask = Strided { data: biases.as_flattened(), row_stride, head_stride: 0 };
            claw_kernels::Attention::compute(isa, shape, 1, AttentionInputs { queries, keys, values, mask })
        };
        match tokens {
            1 => (0..self.heads).into_par_iter().map(|head| attend(head, 1)).collect::<Vec<_>>().concat(),
            _ => attend(0, self.heads),
        }
    }

    /// Attends with one head of one token, on a CPU that the kernels have no instructions for.
    fn attend_plainly(&self, query: &[f32], head: usize, positions: usize) -> [f32; HEAD_SIZE] {
        let row = |cache: &[u8], position: usize| -> [f32; HEAD_SIZE] {
            let cells = cache[head * self.head_stride + position * HEAD_BYTES..][..HEAD_BYTES].as_chunks().0;
            std::array::from_fn(|index| f16::from_le_bytes(cells[index]).to_f32())
        };
        let scores: Vec<_> = (0..positions).map(|at| SCALE * vector::dot(query, &row(&self.keys, at))).collect();
        let (total, mut output) = (vector::log_sum_exp(&scores), [0.0; HEAD_SIZE]);
        for (position, score) in scores.iter().enumerate() {
            vector::add_scaled(&mut output, &row(&self.values, position), vector::exp(score - total));
        }
        output
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use claw_testing::fuzz::fuzz;

    #[test]
    fn attention_is_the_same_with_and_without_the_kernels() {
        fuzz(30, |random| {
            let (width, earlier, tokens) = (HEAD_SIZE * random.usize(1..4), random.usize(..70), random.usize(1..4));
            let mut rows = |count: usize| (0..count * width).map(|_| 4.0 * random.f32() - 2.0).collect::<Vec<_>>();
            let mut cache = KvCache::new(width, earlier + tokens);
            for count in [earlier, tokens] {
                cache.push(&Entries { keys: narrowed(&rows(count)), values: narrowed(&rows(count)) });
            }
            let queries = rows(tokens);
            for mask in [Mask::All, Mask::Causal] {
                let (actual, plain) = (cache.attend(*ISA, &queries, mask), cache.attend(None, &queries, mask));
                assert_eq!(actual.len(), plain.len());
                assert!(actual.iter().zip(plain).all(|(actual, plain)| (actual - plain).abs() < 1e-3));
            }
        });
    }
}
