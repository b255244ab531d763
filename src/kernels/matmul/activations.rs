//! Quantises the input to signed bytes, with one scale for each block of weights, as ggml does.
//!
//! One block of one token is a record of 32-bit words: the bytes, the scale as an `f32`, and then the sums of inputs
//! that the format's [`Offset`] needs.

use super::formats::{Format, MIN_PAIRS, Offset};
use crate::simd::{Dot, Simd};

/// Adding this to a small `f32` leaves the nearest integer in its low bits.
const ROUNDING: f32 = 12_582_912.0;

/// Returns the index of the scale in a record. The sums follow it.
pub const fn scale_index<F: Format>() -> usize {
    F::WEIGHTS / 4
}

pub const fn record_words<F: Format>() -> usize {
    let sums = match F::OFFSET {
        Offset::Mins => MIN_PAIRS.len(),
        Offset::Group => F::WEIGHTS / F::GROUP,
        Offset::Block => 1,
    };
    scale_index::<F>() + 1 + sums
}

/// Writes the record of one block of `values`. The loops are plain, so that the compiler can vectorise them.
#[inline(always)]
pub fn quantize<S: Simd, F: Format>(values: &[f32], record: &mut [i32]) {
    // Magnitudes compare as their bits do. A NaN is then the largest, and reaches the output through the scale.
    let mut largest = 0;
    for value in values {
        largest = value.abs().to_bits().max(largest);
    }
    let largest = f32::from_bits(largest);
    let factor = if largest > 0.0 { 127.0 / largest } else { 0.0 };
    let mut quants = [0; 256];
    for index in 0..F::WEIGHTS {
        quants[index] = (values[index] * factor + ROUNDING).to_bits() as i8;
    }
    for (word, &[a, b, c, d]) in quants[..F::WEIGHTS].as_chunks().0.iter().enumerate() {
        record[word] = i32::from_le_bytes([a as u8, b as u8, c as u8, d as u8]);
    }
    record[scale_index::<F>()] = (largest / 127.0).to_bits() as i32;

    let sums = &mut record[scale_index::<F>() + 1..];
    match F::OFFSET {
        Offset::Mins => {
            for (index, (low, high)) in MIN_PAIRS.into_iter().enumerate() {
                sums[index] = halves(-sum(&quants[32 * low..][..32]), -sum(&quants[32 * high..][..32]));
            }
        }
        Offset::Group => {
            for group in 0..F::WEIGHTS / F::GROUP {
                let quants = &quants[group * F::GROUP..][..F::GROUP];
                sums[group] = if S::DOT == Dot::Halves { offset_of_halves(quants) } else { -32 * sum(quants) };
            }
        }
        Offset::Block => sums[0] = if S::DOT == Dot::Signed { 0 } else { -128 * sum(&quants[..F::WEIGHTS]) },
    }
}

/// Returns [`Offset::Group`] for each half of a lane. A half may wrap while products are added to it, but its true
/// value, of eight products of at most 32 by 127, fits.
#[inline(always)]
fn offset_of_halves(quants: &[i8]) -> i32 {
    let (mut low, mut high) = (0, 0);
    for word in quants.as_chunks::<4>().0 {
        low += sum(&word[..2]);
        high += sum(&word[2..]);
    }
    halves(-32 * low, -32 * high)
}

#[inline(always)]
fn sum(quants: &[i8]) -> i32 {
    let mut sum = 0;
    for &quant in quants {
        sum += i32::from(quant);
    }
    sum
}

#[inline(always)]
fn halves(low: i32, high: i32) -> i32 {
    low & 0xffff | high << 16
}
