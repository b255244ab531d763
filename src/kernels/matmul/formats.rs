//! The block formats of GGUF, and how each is unpacked to one byte for each weight.

use crate::simd::{Dot, Rows, Simd, unrolled};

const LOW_NIBBLES: i32 = 0x0f0f_0f0f;

/// Receives a block's weights as they are unpacked.
pub trait Sink<S: Simd> {
    /// Takes the `index`th four weights of each row, with one row in each lane.
    fn put(&mut self, simd: S, index: usize, quants: S::Int);
}

/// The scales of one block, with one row in each lane.
pub struct Scales<S: Simd> {
    /// The integer scale of each group. With [`Dot::Halves`] it is in both halves of the lane.
    pub groups: [S::Int; MAX_GROUPS],
    /// For [`Offset::Mins`], the eight integer minimums, two to a lane, as [`MIN_PAIRS`] orders them.
    pub mins: [S::Int; 4],
    pub block: S::Float,
    pub block_of_mins: S::Float,
}

pub const MAX_GROUPS: usize = 16;
/// The runs of 32 weights whose minimums share each vector of [`Scales::mins`].
pub const MIN_PAIRS: [(usize, usize); 4] = [(0, 2), (1, 3), (4, 6), (5, 7)];

impl<S: Simd> Scales<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        let (int, float) = (simd.splat(0), simd.splat_float(0.0));
        Self { groups: [int; MAX_GROUPS], mins: [int; 4], block: float, block_of_mins: float }
    }
}

/// What has to be taken off an unpacked weight, which is never negative. It is multiplied by a sum of inputs, instead
/// of being subtracted from each weight.
#[derive(PartialEq)]
pub enum Offset {
    /// Each run of 32 weights has a minimum of its own.
    Mins,
    /// 32, before the group's scale is applied.
    Group,
    /// 128, unless the instruction set multiplies signed weights.
    Block,
}

/// A block format. Its weights are multiplied in groups, each of which has one integer scale.
pub trait Format {
    const WEIGHTS: usize;
    const BYTES: usize;
    /// Weights in a group. It is small enough that the sums of [`Dot::Halves`] fit in 16 bits.
    const GROUP: usize;
    const OFFSET: Offset;

    fn unpack_weights<S: Simd>(simd: S, block: Rows<S>, sink: &mut impl Sink<S>);
    fn unpack_scales<S: Simd>(simd: S, block: Rows<S>, into: &mut Scales<S>);
}

/// A header of 16 bytes, then 4 bits for each weight.
pub struct Q4K;

impl Format for Q4K {
    const WEIGHTS: usize = 256;
    const BYTES: usize = 144;
    const GROUP: usize = 32;
    const OFFSET: Offset = Offset::Mins;

    #[inline(always)]
    fn unpack_scales<S: Simd>(simd: S, block: Rows<S>, into: &mut Scales<S>) {
        unpack_header::<S, Self>(simd, block, into);
    }

    #[inline(always)]
    fn unpack_weights<S: Simd>(simd: S, block: Rows<S>, sink: &mut impl Sink<S>) {
        // Each 32 bytes hold one run of weights in their low nibbles, and the next run in their high nibbles.
        unrolled!(for piece in [0, 1, 2, 3, 4, 5, 6, 7] {
            let packed = simd.load_columns(block, 16 + 16 * piece);
            for word in 0..4 {
                let at = piece / 2 * 16 + piece % 2 * 4 + word;
                sink.put(simd, at, field(simd, packed[word], 0, LOW_NIBBLES));
                sink.put(simd, at + 8, field(simd, packed[word], -4, LOW_NIBBLES));
            }
        });
    }
}

/// As [`Q4K`], with 32 bytes after the header. Bit `r` of those bytes is the fifth bit of the weights in run `r`.
pub struct Q5K;

impl Format for Q5K {
    const WEIGHTS: usize = 256;
    const BYTES: usize = 176;
    const GROUP: usize = 16;
    const OFFSET: Offset = Offset::Mins;

    #[inline(always)]
    fn unpack_scales<S: Simd>(simd: S, block: Rows<S>, into: &mut Scales<S>) {
        unpack_header::<S, Self>(simd, block, into);
    }

    #[inline(always)]
    fn unpack_weights<S: Simd>(simd: S, block: Rows<S>, sink: &mut impl Sink<S>) {
        unrolled!(for half in [0, 1] {
            let high = simd.load_columns(block, 16 + 16 * half);
            unrolled!(for pair in [0, 1, 2, 3] {
                let low = simd.load_columns(block, 48 + 32 * pair + 16 * half);
                unrolled!(for nibble in [0, 1] {
                    let run = 2 * pair + nibble;
                    for word in 0..4 {
                        let low = field(simd, low[word], -4 * nibble as i32, LOW_NIBBLES);
                        let high = field(simd, high[word], 4 - run as i32, 0x1010_1010);
                        sink.put(simd, 8 * run + 4 * half + word, simd.or(low, high));
                    }
                });
            });
        });
    }
}

/// 128 bytes of low nibbles, 64 bytes of high bit pairs, 16 signed scales, and an `f16` scale.
pub struct Q6K;

impl Format for Q6K {
    const WEIGHTS: usize = 256;
    const BYTES: usize = 210;
    const GROUP: usize = 16;
    const OFFSET: Offset = Offset::Group;

    #[inline(always)]
    fn unpack_weights<S: Simd>(simd: S, block: Rows<S>, sink: &mut impl Sink<S>) {
        unrolled!(for piece in [0, 1, 2, 3] {
            // Each half of the block has four runs of 32 weights. Runs 0 and 2 share their low bytes, as do 1 and 3.
            let (block_half, run_half) = (piece / 2, piece % 2);
            let high = simd.load_columns(block, 128 + 16 * piece);
            unrolled!(for odd in [0, 1] {
                let low = simd.load_columns(block, 64 * block_half + 32 * odd + 16 * run_half);
                unrolled!(for nibble in [0, 1] {
                    let run = 2 * nibble + odd;
                    for word in 0..4 {
                        let low = field(simd, low[word], -4 * nibble as i32, LOW_NIBBLES);
                        let high = field(simd, high[word], 4 - 2 * run as i32, 0x3030_3030);
                        sink.put(simd, 32 * block_half + 8 * run + 4 * run_half + word, simd.or(low, high));
                    }
                });
            });
        });
    }

    #[inline(always)]
    fn unpack_scales<S: Simd>(simd: S, block: Rows<S>, into: &mut Scales<S>) {
        let scales = simd.load_columns(block, 192);
        for group in 0..16 {
            let scale = simd.shift_right(simd.shift_left(scales[group / 4], 24 - 8 * (group % 4) as i32), 24);
            into.groups[group] = group_scale(simd, scale);
        }
        let last_word = simd.load_columns(block, Self::BYTES - 16)[3];
        into.block = simd.widen_f16(simd.shift_right(last_word, 16));
    }
}

/// An `f16` scale, then 32 signed bytes.
///
/// The products of whole bytes would overflow the sums of [`Dot::Halves`], which gets the low nibbles as one group and
/// the high nibbles as a second.
pub struct Q8;

impl Format for Q8 {
    const WEIGHTS: usize = 32;
    const BYTES: usize = 34;
    const GROUP: usize = 32;
    const OFFSET: Offset = Offset::Block;

    #[inline(always)]
    fn unpack_scales<S: Simd>(simd: S, block: Rows<S>, into: &mut Scales<S>) {
        into.block = simd.widen_f16(simd.load_columns(block, 0)[0]);
    }

    #[inline(always)]
    fn unpack_weights<S: Simd>(simd: S, block: Rows<S>, sink: &mut impl Sink<S>) {
        unrolled!(for half in [0, 1] {
            let signed = simd.load_columns(block, 2 + 16 * half);
            for word in 0..4 {
                let (at, unsigned) = (4 * half + word, simd.xor(signed[word], simd.splat(0x8080_8080_u32 as i32)));
                match S::DOT {
                    Dot::Signed => sink.put(simd, at, signed[word]),
                    Dot::Unsigned => sink.put(simd, at, unsigned),
                    Dot::Halves => {
                        sink.put(simd, at, field(simd, unsigned, 0, LOW_NIBBLES));
                        sink.put(simd, at + 8, field(simd, unsigned, -4, LOW_NIBBLES));
                    }
                }
            }
        });
    }
}

/// Unpacks two `f16` scales, and then eight scales and eight minimums of 6 bits each, which share 12 bytes.
#[inline(always)]
fn unpack_header<S: Simd, F: Format>(simd: S, block: Rows<S>, into: &mut Scales<S>) {
    let [floats, scales, mins, nibbles] = simd.load_columns(block, 0);
    into.block = simd.widen_f16(floats);
    into.block_of_mins = simd.widen_f16(simd.shift_right(floats, 16));
    // The first four of each kind have a byte of their own. The last four have a nibble, and those bytes' spare bits.
    let scales = [
        field(simd, scales, 0, 0x3f3f_3f3f),
        simd.or(field(simd, nibbles, 0, LOW_NIBBLES), field(simd, scales, -2, 0x3030_3030)),
    ];
    let mins = [
        field(simd, mins, 0, 0x3f3f_3f3f),
        simd.or(field(simd, nibbles, -4, LOW_NIBBLES), field(simd, mins, -2, 0x3030_3030)),
    ];
    unrolled!(for group in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] {
        if group < F::WEIGHTS / F::GROUP {
            let run = group * F::GROUP / 32;
            into.groups[group] = group_scale(simd, field(simd, scales[run / 4], -8 * (run % 4) as i32, 0xff));
        }
    });
    for pair in 0..4 {
        into.mins[pair] = field(simd, mins[pair / 2], -8 * (pair % 2) as i32, 0x00ff_00ff);
    }
}

/// Shifts left by `shift`, or right if that is negative, and keeps the bits of `mask`.
#[inline(always)]
fn field<S: Simd>(simd: S, packed: S::Int, shift: i32, mask: i32) -> S::Int {
    let shifted = if shift < 0 { simd.shift_right(packed, -shift) } else { simd.shift_left(packed, shift) };
    simd.and(shifted, simd.splat(mask))
}

#[inline(always)]
fn group_scale<S: Simd>(simd: S, scale: S::Int) -> S::Int {
    match S::DOT {
        Dot::Halves => simd.or(field(simd, scale, 0, 0xffff), simd.shift_left(scale, 16)),
        Dot::Unsigned | Dot::Signed => scale,
    }
}
