//! Computes one work item of attention: some query rows, over one span of positions.

use std::f32::consts::LOG2_E;
use std::ops::Range;

use super::cache::{CacheFormat, CacheTile};
use super::products::{Dense, Matrix, add_product, copy_rows, dot_products};
use super::softmax::RunningSoftmax;
use super::{AttentionInputs, AttentionShape, HIDDEN, Item, PARTIAL_HEADER, TILE};
use crate::simd::{Rows, Simd, bytes, lanes, lanes_mut, vectorized};

/// Up to this many query rows read the cache directly. For more, each tile is first widened to `f32`.
const DIRECT_ROWS: usize = 8;

/// One thread's buffers. A row is one query head of one token.
pub struct Workspace<S: Simd> {
    simd: S,
    shape: AttentionShape,
    /// Each row's query, already scaled.
    queries: Vec<S::Float>,
    /// The keys of one vector of positions, before they are transposed.
    staged_keys: Vec<S::Float>,
    /// A tile's transposed keys, and then its values.
    widened: Vec<S::Float>,
    /// A tile's scores, and then its weights, for each row of one KV head.
    scores: Vec<S::Float>,
    softmaxes: Vec<RunningSoftmax<S>>,
    /// Each row's weighted sum of values.
    sums: Vec<S::Float>,
}

impl<S: Simd> Workspace<S> {
    pub fn new(simd: S, shape: AttentionShape, rows: usize) -> Self {
        let zeros = |values: usize| vec![simd.splat_float(0.0); values / S::LANES];
        Self {
            simd,
            shape,
            queries: zeros(rows * shape.key_size),
            staged_keys: zeros(S::LANES * shape.key_size),
            widened: zeros(TILE * shape.key_size.max(shape.value_size)),
            scores: zeros(rows * TILE),
            softmaxes: vec![RunningSoftmax::new(simd); rows],
            sums: zeros(rows * shape.value_size),
        }
    }

    pub fn attend<C: CacheFormat>(&mut self, inputs: &AttentionInputs, item: &Item) {
        let (simd, AttentionShape { key_size, value_size, .. }) = (self.simd, self.shape);
        let head_rows = item.tokens.len() * self.shape.group();
        self.start(inputs, item);
        vectorized!(simd, {
            for first in item.positions.clone().step_by(TILE) {
                let Some(positions) = visible_positions(inputs, item, first) else { continue };
                for (index, kv_head) in item.kv_heads.clone().enumerate() {
                    let rows = index * head_rows..(index + 1) * head_rows;
                    self.score(&CacheTile::<C>::new(&inputs.keys, &positions, kv_head, key_size), rows.clone());
                    self.weigh(inputs, item, first, rows.start);
                    self.add_values(&CacheTile::<C>::new(&inputs.values, &positions, kv_head, value_size), rows);
                }
            }
        });
    }

    /// Writes a row's result for the item that was last attended to.
    pub fn write_partial(&self, row: usize, partial: &mut [f32]) {
        let (softmax, size) = (&self.softmaxes[row], self.shape.value_size);
        partial[..PARTIAL_HEADER].copy_from_slice(&[softmax.greatest, softmax.total_weight()]);
        partial[PARTIAL_HEADER..].copy_from_slice(&lanes::<S>(&self.sums)[row * size..][..size]);
    }

    fn start(&mut self, inputs: &AttentionInputs, item: &Item) {
        let (size, scale) = (self.shape.key_size, self.shape.scale * LOG2_E);
        let rows = lanes_mut::<S>(&mut self.queries).chunks_exact_mut(size);
        for (scaled, (token, head)) in rows.zip(item.rows(self.shape.group())) {
            let query = &inputs.queries.at(token, head)[..size];
            scaled.iter_mut().zip(query).for_each(|(scaled, value)| *scaled = value * scale);
        }
        self.softmaxes.fill(RunningSoftmax::new(self.simd));
        self.sums.fill(self.simd.splat_float(0.0));
    }

    #[inline(always)]
    fn score(&mut self, keys: &impl Matrix<S>, rows: Range<usize>) {
        let (simd, key_size, tile_width) = (self.simd, self.shape.key_size, TILE / S::LANES);
        let (queries, scores) =
            (&self.queries[rows.start * keys.width()..], &mut self.scores[..rows.len() * tile_width]);
        if rows.len() <= DIRECT_ROWS {
            return dot_products(simd, queries, keys, scores);
        }
        // The keys are transposed to one dimension in each row, and one position in each lane.
        let transposed = &mut self.widened[..key_size * tile_width];
        for column in 0..tile_width {
            copy_rows(simd, keys, column * S::LANES, &mut self.staged_keys);
            let staged = Rows::new(bytes::<S>(&self.staged_keys), 4 * key_size, 4 * key_size);
            for (index, four_rows) in transposed.chunks_exact_mut(4 * tile_width).enumerate() {
                let dimensions = simd.load_columns(staged, 16 * index);
                for row in 0..4 {
                    four_rows[row * tile_width + column] = simd.bits_to_float(dimensions[row]);
                }
            }
        }
        scores.fill(simd.splat_float(0.0));
        add_product(simd, lanes::<S>(queries), &Dense::new(transposed, tile_width), scores);
    }

    /// Turns the scores into weights, for the KV head whose rows start at `first_row`.
    #[inline(always)]
    fn weigh(&mut self, inputs: &AttentionInputs, item: &Item, first_position: usize, first_row: usize) {
        let (group, tile_width, value_width) = (self.shape.group(), TILE / S::LANES, self.shape.value_size / S::LANES);
        for (index, token) in item.tokens.clone().enumerate() {
            let mask = &inputs.mask.at(token, 0)[2 * first_position..][..2 * TILE];
            for row in index * group..(index + 1) * group {
                let scores = &mut self.scores[row * tile_width..][..tile_width];
                let sums = &mut self.sums[(first_row + row) * value_width..][..value_width];
                self.softmaxes[first_row + row].weigh(self.simd, scores, mask, sums);
            }
        }
    }

    #[inline(always)]
    fn add_values(&mut self, values: &impl Matrix<S>, rows: Range<usize>) {
        let (weights, width) = (lanes::<S>(&self.scores), values.width());
        let sums = &mut self.sums[rows.start * width..rows.end * width];
        if rows.len() <= DIRECT_ROWS {
            return add_product(self.simd, weights, values, sums);
        }
        let widened = &mut self.widened[..TILE * width];
        copy_rows(self.simd, values, 0, widened);
        add_product(self.simd, weights, &Dense::new(widened, width), sums);
    }
}

/// Returns the positions to read for the tile at `first`, or `None` if none of the item's tokens sees any of them.
///
/// The cell of a hidden position may hold anything, and zero times infinity is not zero. So a visible one stands in.
#[inline(always)]
fn visible_positions(inputs: &AttentionInputs, item: &Item, first: usize) -> Option<[usize; TILE]> {
    let mut visible = [false; TILE];
    for token in item.tokens.clone() {
        let mask = inputs.mask.at(token, 0)[2 * first..][..2 * TILE].as_chunks().0;
        for index in 0..TILE {
            visible[index] |= u16::from_le_bytes(mask[index]) != HIDDEN;
        }
    }
    let stand_in = visible.iter().position(|&is_visible| is_visible)?;
    Some(std::array::from_fn(|index| first + if visible[index] { index } else { stand_in }))
}
