//! 128-bit vectors on Arm.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use super::{Dot, Rows, Simd};

/// NEON with the dot product extension.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Neon(());

impl Neon {
    pub fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("dotprod").then_some(Self(()))
    }
}

#[inline(never)]
#[target_feature(enable = "neon,dotprod")]
fn with_dotprod<R>(work: impl FnOnce() -> R) -> R {
    work()
}

/// The `sdot` instruction, whose intrinsic is not yet stable.
#[inline]
#[target_feature(enable = "neon,dotprod")]
fn sdot(mut sum: int32x4_t, weights: int32x4_t, inputs: int32x4_t) -> int32x4_t {
    // SAFETY: the instruction touches only these registers.
    unsafe {
        asm!(
            "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
            inout(vreg) sum, in(vreg) weights, in(vreg) inputs,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sum
}

impl Simd for Neon {
    const LANES: usize = 4;
    const TOKENS: usize = 6;
    const DOT: Dot = Dot::Signed;
    type Int = int32x4_t;
    type Float = float32x4_t;

    #[inline(always)]
    fn with_features<R>(self, work: impl FnOnce() -> R) -> R {
        // SAFETY: `detect` found these features.
        unsafe { with_dotprod(work) }
    }

    intrinsics! {
        fn prefetch(address: *const u8) {
            asm!("prfm pldl2keep, [{0}]", in(reg) address, options(readonly, nostack, preserves_flags))
        }

        fn splat(value: i32) -> int32x4_t { vdupq_n_s32(value) }
        fn load_columns(rows: Rows<Self>, offset: usize) -> [int32x4_t; 4] {
            let (start, stride) = rows.column(offset);
            let mut loaded = [vdupq_n_s32(0); 4];
            for row in 0..4 {
                loaded[row] = vreinterpretq_s32_u8(vld1q_u8(start.add(row * stride)));
            }
            let [a, b, c, d] = loaded;
            let (ac_low, bd_low) = (vzip1q_s32(a, c), vzip1q_s32(b, d));
            let (ac_high, bd_high) = (vzip2q_s32(a, c), vzip2q_s32(b, d));
            [
                vzip1q_s32(ac_low, bd_low),
                vzip2q_s32(ac_low, bd_low),
                vzip1q_s32(ac_high, bd_high),
                vzip2q_s32(ac_high, bd_high),
            ]
        }
        fn load_i8(bytes: &[u8]) -> int32x4_t {
            let four = vdup_n_s32(bytes[..4].as_ptr().cast::<i32>().read_unaligned());
            vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(four))))
        }
        fn and(a: int32x4_t, b: int32x4_t) -> int32x4_t { vandq_s32(a, b) }
        fn or(a: int32x4_t, b: int32x4_t) -> int32x4_t { vorrq_s32(a, b) }
        fn xor(a: int32x4_t, b: int32x4_t) -> int32x4_t { veorq_s32(a, b) }
        fn shift_left(a: int32x4_t, bits: i32) -> int32x4_t { vshlq_s32(a, vdupq_n_s32(bits)) }
        fn shift_right(a: int32x4_t, bits: i32) -> int32x4_t { vshlq_s32(a, vdupq_n_s32(-bits)) }
        fn add(a: int32x4_t, b: int32x4_t) -> int32x4_t { vaddq_s32(a, b) }
        fn mul(a: int32x4_t, b: int32x4_t) -> int32x4_t { vmulq_s32(a, b) }
        fn mul_halves(a: int32x4_t, b: int32x4_t) -> int32x4_t {
            let (a, b) = (vreinterpretq_s16_s32(a), vreinterpretq_s16_s32(b));
            vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b))
        }
        fn dot(sum: int32x4_t, weights: int32x4_t, inputs: int32x4_t) -> int32x4_t { sdot(sum, weights, inputs) }

        fn splat_float(value: f32) -> float32x4_t { vdupq_n_f32(value) }
        fn load_f16(bytes: &[u8]) -> float32x4_t { vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(bytes[..8].as_ptr()))) }
        fn widen_f16(a: int32x4_t) -> float32x4_t { vcvt_f32_f16(vreinterpret_f16_s16(vmovn_s32(a))) }
        fn to_float(a: int32x4_t) -> float32x4_t { vcvtq_f32_s32(a) }
        fn to_bits(a: float32x4_t) -> int32x4_t { vreinterpretq_s32_f32(a) }
        fn bits_to_float(a: int32x4_t) -> float32x4_t { vreinterpretq_f32_s32(a) }
        fn add_float(a: float32x4_t, b: float32x4_t) -> float32x4_t { vaddq_f32(a, b) }
        fn sub_float(a: float32x4_t, b: float32x4_t) -> float32x4_t { vsubq_f32(a, b) }
        fn mul_float(a: float32x4_t, b: float32x4_t) -> float32x4_t { vmulq_f32(a, b) }
        fn mul_add(a: float32x4_t, b: float32x4_t, c: float32x4_t) -> float32x4_t { vfmaq_f32(c, a, b) }
        fn max(a: float32x4_t, b: float32x4_t) -> float32x4_t { vmaxq_f32(a, b) }
        fn reduce_max(a: float32x4_t) -> f32 { vmaxvq_f32(a) }
    }
}
