use fastrand::Rng;
use half::f16;

use super::{f16_at, for_each_case, pick};
use crate::{Attention, AttentionInputs, AttentionShape, CacheType, Strided};

struct Case {
    shape: AttentionShape,
    queries: Vec<f32>,
    keys: Vec<u8>,
    values: Vec<u8>,
    /// One bias for each token and position.
    mask: Vec<f32>,
}

impl Case {
    fn new(random: &mut Rng) -> Self {
        let kv_heads = random.usize(1..=3);
        let shape @ AttentionShape { tokens, heads, positions, key_size, value_size, .. } = AttentionShape {
            tokens: pick(random, &[1, 1, 2, 3, 5, 11, 35]),
            heads: kv_heads * pick(random, &[1, 2, 3, 4, 7]),
            kv_heads,
            positions: 32 * random.usize(1..=6),
            key_size: 32 * random.usize(1..=3),
            value_size: 32 * random.usize(1..=3),
            cache_type: pick(random, &[CacheType::F16, CacheType::Q8_0]),
            scale: pick(random, &[0.001, 0.1, 1.0, 20.0]),
        };
        let queries = (0..tokens * heads * key_size).map(|_| random.f32() * 2.0 - 1.0).collect();

        // A cell of another sequence is hidden from all tokens, and holds infinities.
        let foreign_share = pick(random, &[0.0, 0.3, 0.97]);
        let is_foreign: Vec<_> = (0..positions).map(|_| random.f32() < foreign_share).collect();
        let mut mask = Vec::new();
        for _ in 0..tokens {
            let (window, bias) = (random.usize(..positions / 2)..random.usize(..=positions), pick(random, &[0.0, 3.0]));
            let is_visible = |position| window.contains(&position) && !is_foreign[position];
            mask.extend(
                (0..positions).map(|at| if is_visible(at) { bias * (at % 2) as f32 } else { f32::NEG_INFINITY }),
            );
        }
        let mut cache = |size| is_foreign.iter().flat_map(|&it| cache_row(random, shape, size, it)).collect::<Vec<_>>();
        Self { shape, queries, keys: cache(key_size), values: cache(value_size), mask }
    }

    fn cache<'a>(&self, data: &'a [u8], size: usize) -> Strided<'a, u8> {
        let head_stride = self.shape.cache_type.bytes(size);
        Strided { data, row_stride: self.shape.kv_heads * head_stride, head_stride }
    }

    fn cached(&self, data: &[u8], size: usize, position: usize, head: usize) -> Vec<f64> {
        let kv_head = head / (self.shape.heads / self.shape.kv_heads);
        let row = &data[(position * self.shape.kv_heads + kv_head) * self.shape.cache_type.bytes(size)..];
        let value = |index: usize| match self.shape.cache_type {
            CacheType::F16 => f16_at(row, 2 * index),
            CacheType::Q8_0 => f16_at(row, index / 32 * 34) * f64::from(row[index / 32 * 34 + 2 + index % 32] as i8),
        };
        (0..size).map(value).collect()
    }

    fn expected(&self, token: usize, head: usize) -> Vec<f64> {
        let AttentionShape { heads, positions, key_size, value_size, scale, .. } = self.shape;
        let (query, mask) = (&self.queries[(token * heads + head) * key_size..], &self.mask[token * positions..]);
        let score = |position: usize| {
            let key = self.cached(&self.keys, key_size, position, head);
            let product: f64 = key.iter().zip(query).map(|(key, &query)| key * f64::from(query)).sum();
            (position, product * f64::from(scale) + f64::from(mask[position]))
        };
        let scores: Vec<_> = (0..positions).filter(|&position| mask[position].is_finite()).map(score).collect();
        let greatest = scores.iter().map(|&(_, score)| score).fold(f64::MIN, f64::max);
        let total: f64 = scores.iter().map(|(_, score)| (score - greatest).exp()).sum();
        let mut output = vec![0.0; value_size];
        for (position, score) in scores {
            let (weight, values) =
                ((score - greatest).exp() / total, self.cached(&self.values, value_size, position, head));
            output.iter_mut().zip(values).for_each(|(output, value)| *output += weight * value);
        }
        output
    }
}

/// Returns all the heads of one position, with values from -1 to 1.
fn cache_row(random: &mut Rng, shape: AttentionShape, size: usize, is_infinite: bool) -> Vec<u8> {
    let mut row = vec![0; shape.kv_heads * shape.cache_type.bytes(size)];
    random.fill(&mut row);
    let (step, largest) = if shape.cache_type == CacheType::F16 { (2, 1.0) } else { (34, 1.0 / 128.0) };
    for bytes in row.chunks_mut(step) {
        let value = if is_infinite { f32::INFINITY } else { (random.f32() * 2.0 - 1.0) * largest };
        bytes[..2].copy_from_slice(&f16::from_f32(value).to_le_bytes());
    }
    row
}

#[test]
fn attention_equals_a_plain_softmax_over_the_visible_positions() {
    for_each_case(100, |isa, random| {
        let case = Case::new(random);
        let shape @ AttentionShape { tokens, heads, positions, key_size, value_size, .. } = case.shape;
        let mask: Vec<_> = case.mask.iter().flat_map(|&bias| f16::from_f32(bias).to_le_bytes()).collect();
        let inputs = AttentionInputs {
            queries: Strided { data: &case.queries, row_stride: heads * key_size, head_stride: key_size },
            keys: case.cache(&case.keys, key_size),
            values: case.cache(&case.values, value_size),
            mask: Strided { data: &mask, row_stride: 2 * positions, head_stride: 0 },
        };
        let output = Attention::compute(isa, shape, random.usize(1..=4), inputs);

        // Rounding in a score grows with the scale.
        let tolerance = 3e-6 * f64::from(shape.scale.max(1.0));
        for row in (0..24).map(|_| random.usize(..tokens * heads)).chain([0, tokens * heads - 1]) {
            for (&actual, expected) in output[row * value_size..].iter().zip(case.expected(row / heads, row % heads)) {
                assert!((f64::from(actual) - expected).abs() <= tolerance, "{isa} {shape:?}: {actual} for {expected}");
            }
        }
    });
}
