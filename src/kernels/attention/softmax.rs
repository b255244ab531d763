//! A softmax that takes one tile of scores at a time. Scores are in base 2, which makes the exponential cheap.

use std::f32::consts::LOG2_E;

use crate::simd::{Simd, lanes};

/// Adding this to a small `f32` leaves the nearest integer, plus the bias of an exponent, in its low bits.
const ROUNDING: f32 = 12_582_912.0 + 127.0;
/// Taylor's series for 2 to the power of x, highest power first. From -0.5 to 0.5 it is off by 2 parts in 10 million.
const SERIES: [f32; 7] =
    [1.540_353e-4, 1.333_355_8e-3, 9.618_129e-3, 5.550_411e-2, 0.240_226_5, std::f32::consts::LN_2, 1.0];

/// The state of the softmax for one query row.
#[derive(Clone, Copy)]
pub struct RunningSoftmax<S: Simd> {
    /// The greatest score so far. Weights are relative to it. It is always finite, so it can be subtracted.
    pub greatest: f32,
    weight_sums: S::Float,
}

impl<S: Simd> RunningSoftmax<S> {
    pub fn new(simd: S) -> Self {
        Self { greatest: f32::MIN, weight_sums: simd.splat_float(0.0) }
    }

    /// Masks `scores` and turns them into weights. If the greatest score rises, `value_sums` is scaled down to match.
    #[inline(always)]
    pub fn weigh(&mut self, simd: S, scores: &mut [S::Float], mask: &[u8], value_sums: &mut [S::Float]) {
        let mut greatest = simd.splat_float(self.greatest);
        for index in 0..scores.len() {
            let bias = simd.load_f16(&mask[2 * index * S::LANES..]);
            scores[index] = simd.mul_add(bias, simd.splat_float(LOG2_E), scores[index]);
            greatest = simd.max(scores[index], greatest);
        }
        let greatest = simd.reduce_max(greatest);
        if greatest > self.greatest {
            let factor = exp2(simd, simd.splat_float(self.greatest - greatest));
            for sum in value_sums {
                *sum = simd.mul_float(*sum, factor);
            }
            (self.greatest, self.weight_sums) = (greatest, simd.mul_float(self.weight_sums, factor));
        }
        for score in scores {
            *score = exp2(simd, simd.sub_float(*score, simd.splat_float(self.greatest)));
            self.weight_sums = simd.add_float(self.weight_sums, *score);
        }
    }

    pub fn total_weight(&self) -> f32 {
        lanes::<S>(&[self.weight_sums]).iter().sum()
    }
}

/// Returns 2 to the power of each lane, which must not be positive. From -127 down, the result is exactly 0.
#[inline(always)]
fn exp2<S: Simd>(simd: S, exponent: S::Float) -> S::Float {
    let exponent = simd.max(simd.splat_float(-127.0), exponent);
    let rounded = simd.add_float(exponent, simd.splat_float(ROUNDING));
    let fraction = simd.sub_float(exponent, simd.sub_float(rounded, simd.splat_float(ROUNDING)));
    let mut power = simd.splat_float(SERIES[0]);
    for &coefficient in &SERIES[1..] {
        power = simd.mul_add(power, fraction, simd.splat_float(coefficient));
    }
    simd.mul_float(power, simd.bits_to_float(simd.shift_left(simd.to_bits(rounded), 23)))
}
