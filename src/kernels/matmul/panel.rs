//! The inner loops of the matrix product: one panel of rows, times every token.

use std::marker::PhantomData;

use super::activations::{record_words, scale_index};
use super::formats::{Format, MAX_GROUPS, Offset, Scales, Sink};
use crate::simd::{CACHE_LINE, Dot, Rows, Simd, vectorized};

/// Vectors of rows in a panel.
pub const PANEL_VECTORS: usize = 2;
/// How far ahead of each row's reads its bytes are prefetched.
const PREFETCH_BYTES: usize = 256;

type Sums<S> = [<S as Simd>::Float; PANEL_VECTORS];

/// One block of each of [`Simd::LANES`] rows, unpacked for a batch of tokens.
pub struct Unpacked<S: Simd> {
    quants: [S::Int; 64],
    scales: Scales<S>,
}

impl<S: Simd> Unpacked<S> {
    pub fn new(simd: S) -> Self {
        Self { quants: [simd.splat(0); 64], scales: Scales::new(simd) }
    }
}

impl<S: Simd> Sink<S> for Unpacked<S> {
    #[inline(always)]
    fn put(&mut self, _: S, index: usize, quants: S::Int) {
        self.quants[index] = quants;
    }
}

/// Sets each token's `sums` to its product with `panel`, whose rows start `stride` bytes apart. For a single token, the
/// panel is one vector of rows.
pub fn multiply<S: Simd, F: Format>(
    simd: S,
    panel: &[u8],
    stride: usize,
    records: &[i32],
    unpacked: &mut [Unpacked<S>; PANEL_VECTORS],
    sums: &mut [Sums<S>],
) {
    if let [sums] = sums {
        return vectorized!(simd, { sums[0] = multiply_one::<S, F>(simd, panel, stride, records) });
    }
    vectorized!(simd, {
        sums.fill([simd.splat_float(0.0); PANEL_VECTORS]);
        for (block, mut records) in records.chunks_exact(sums.len() * record_words::<F>()).enumerate() {
            for vector in 0..PANEL_VECTORS {
                let packed = packed::<S, F>(simd, &panel[vector * S::LANES * stride..], stride, block);
                F::unpack_scales(simd, packed, &mut unpacked[vector].scales);
                F::unpack_weights(simd, packed, &mut unpacked[vector]);
            }
            let mut sums = &mut sums[..];
            while !sums.is_empty() {
                let tokens = match sums.len() {
                    6.. if S::TOKENS >= 6 => multiply_tile::<S, F, 6>(simd, unpacked, records, sums),
                    4.. => multiply_tile::<S, F, 4>(simd, unpacked, records, sums),
                    3 => multiply_tile::<S, F, 3>(simd, unpacked, records, sums),
                    2 => multiply_tile::<S, F, 2>(simd, unpacked, records, sums),
                    _ => multiply_tile::<S, F, 1>(simd, unpacked, records, sums),
                };
                (records, sums) = (&records[tokens * record_words::<F>()..], &mut sums[tokens..]);
            }
        }
    });
}

/// Returns one block of each of the first [`Simd::LANES`] rows, and prefetches what follows it.
#[inline(always)]
fn packed<S: Simd, F: Format>(simd: S, rows: &[u8], stride: usize, block: usize) -> Rows<'_, S> {
    let rows = &rows[block * F::BYTES..];
    for lane in 0..S::LANES {
        for line in 0..F::BYTES.div_ceil(CACHE_LINE) {
            simd.prefetch(rows.as_ptr().wrapping_add(lane * stride + PREFETCH_BYTES + line * CACHE_LINE));
        }
    }
    Rows::new(rows, stride, F::BYTES)
}

/// Multiplies a single token. Each weight is used once, so it is not stored.
#[inline(always)]
fn multiply_one<S: Simd, F: Format>(simd: S, rows: &[u8], stride: usize, records: &[i32]) -> S::Float {
    let mut sum = simd.splat_float(0.0);
    for (block, record) in records.chunks_exact(record_words::<F>()).enumerate() {
        let (token, packed) = (Token::<S, F>::new(simd, record), packed::<S, F>(simd, rows, stride, block));
        let mut sink = Multiplier { token: &token, partials: [simd.splat(0); MAX_GROUPS] };
        for group in 0..groups::<S, F>() {
            sink.partials[group] = token.start(group);
        }
        let (mut scales, mut total) = (Scales::new(simd), simd.splat(0));
        F::unpack_weights(simd, packed, &mut sink);
        F::unpack_scales(simd, packed, &mut scales);
        for group in 0..groups::<S, F>() {
            total = simd.add(total, scale_group::<S, F>(simd, &scales, group, sink.partials[group]));
        }
        sum = token.finish(&scales, total, sum);
    }
    sum
}

struct Multiplier<'a, S: Simd, F> {
    token: &'a Token<'a, S, F>,
    partials: [S::Int; MAX_GROUPS],
}

impl<S: Simd, F: Format> Sink<S> for Multiplier<'_, S, F> {
    #[inline(always)]
    fn put(&mut self, simd: S, index: usize, quants: S::Int) {
        let partial = &mut self.partials[index / (F::GROUP / 4)];
        *partial = simd.dot(*partial, quants, self.token.inputs(index));
    }
}

/// Multiplies the first `TOKENS` tokens, whose integer sums stay in registers, and returns that number.
#[inline(always)]
fn multiply_tile<S: Simd, F: Format, const TOKENS: usize>(
    simd: S,
    panel: &[Unpacked<S>; PANEL_VECTORS],
    records: &[i32],
    sums: &mut [Sums<S>],
) -> usize {
    let (records, sums, steps) = (&records[..TOKENS * record_words::<F>()], &mut sums[..TOKENS], F::GROUP / 4);
    let mut totals = [[simd.splat(0); PANEL_VECTORS]; TOKENS];
    for group in 0..groups::<S, F>() {
        let mut partials = [[simd.splat(0); PANEL_VECTORS]; TOKENS];
        for token in 0..TOKENS {
            partials[token] = [Token::<S, F>::nth(simd, records, token).start(group); PANEL_VECTORS];
        }
        for step in 0..steps {
            let index = group * steps + step;
            for token in 0..TOKENS {
                let inputs = Token::<S, F>::nth(simd, records, token).inputs(index);
                for vector in 0..PANEL_VECTORS {
                    partials[token][vector] = simd.dot(partials[token][vector], panel[vector].quants[index], inputs);
                }
            }
        }
        for vector in 0..PANEL_VECTORS {
            for token in 0..TOKENS {
                let scaled = scale_group::<S, F>(simd, &panel[vector].scales, group, partials[token][vector]);
                totals[token][vector] = simd.add(totals[token][vector], scaled);
            }
        }
    }
    for token in 0..TOKENS {
        for vector in 0..PANEL_VECTORS {
            let (scales, sum) = (&panel[vector].scales, &mut sums[token][vector]);
            *sum = Token::<S, F>::nth(simd, records, token).finish(scales, totals[token][vector], *sum);
        }
    }
    TOKENS
}

/// Returns the number of groups in a block. Whole bytes make two groups of nibbles, where sums have 16 bits.
#[inline(always)]
fn groups<S: Simd, F: Format>() -> usize {
    if F::OFFSET == Offset::Block && S::DOT == Dot::Halves { 2 } else { F::WEIGHTS / F::GROUP }
}

/// Multiplies a group's sum by its scale, which gives a 32-bit integer.
#[inline(always)]
fn scale_group<S: Simd, F: Format>(simd: S, scales: &Scales<S>, group: usize, sum: S::Int) -> S::Int {
    match (F::OFFSET, S::DOT) {
        // The low nibbles count once and the high nibbles 16 times, in both halves of the lane.
        (Offset::Block, Dot::Halves) => simd.mul_halves(sum, simd.splat(0x0001_0001 << (4 * group))),
        (Offset::Block, _) => sum,
        (_, Dot::Halves) => simd.mul_halves(sum, scales.groups[group]),
        _ => simd.mul(sum, scales.groups[group]),
    }
}

/// One token's record for one block.
struct Token<'a, S, F> {
    simd: S,
    record: &'a [i32],
    format: PhantomData<F>,
}

impl<'a, S: Simd, F: Format> Token<'a, S, F> {
    #[inline(always)]
    fn new(simd: S, record: &'a [i32]) -> Self {
        Self { simd, record: &record[..record_words::<F>()], format: PhantomData }
    }

    #[inline(always)]
    fn nth(simd: S, records: &'a [i32], token: usize) -> Self {
        Self::new(simd, &records[token * record_words::<F>()..])
    }

    /// Returns the four inputs that go with the `index`th vector of unpacked weights, in every lane.
    #[inline(always)]
    fn inputs(&self, index: usize) -> S::Int {
        self.simd.splat(self.record[if F::OFFSET == Offset::Block { index % (F::WEIGHTS / 4) } else { index }])
    }

    #[inline(always)]
    fn offset(&self, index: usize) -> S::Int {
        self.simd.splat(self.record[scale_index::<F>() + 1 + index])
    }

    /// Returns the value that a group's sum starts from.
    #[inline(always)]
    fn start(&self, group: usize) -> S::Int {
        if F::OFFSET == Offset::Group { self.offset(group) } else { self.simd.splat(0) }
    }

    /// Turns the block's integer `total` into its product, and adds that to `sum`.
    #[inline(always)]
    fn finish(&self, scales: &Scales<S>, total: S::Int, sum: S::Float) -> S::Float {
        let simd = self.simd;
        let total = if F::OFFSET == Offset::Block { simd.add(total, self.offset(0)) } else { total };
        let mut product = simd.mul_float(simd.to_float(total), scales.block);
        if F::OFFSET == Offset::Mins {
            let mut mins = simd.splat(0);
            for pair in 0..scales.mins.len() {
                mins = simd.add(mins, simd.mul_halves(scales.mins[pair], self.offset(pair)));
            }
            product = simd.mul_add(simd.to_float(mins), scales.block_of_mins, product);
        }
        simd.mul_add(product, simd.bits_to_float(simd.splat(self.record[scale_index::<F>()])), sum)
    }
}
