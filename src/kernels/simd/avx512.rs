//! 512-bit vectors on x86.

use std::arch::x86_64::*;

use super::{Dot, Rows, Simd};

/// AVX-512 as Skylake has it, and with VNNI if `VNNI` is true.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Avx512<const VNNI: bool>(());

impl<const VNNI: bool> Avx512<VNNI> {
    pub fn detect() -> Option<Self> {
        let has_base = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl");
        (has_base && (!VNNI || is_x86_feature_detected!("avx512vnni"))).then_some(Self(()))
    }
}

#[inline(never)]
#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
fn with_avx512<R>(work: impl FnOnce() -> R) -> R {
    work()
}

#[inline(never)]
#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")]
fn with_vnni<R>(work: impl FnOnce() -> R) -> R {
    work()
}

impl<const VNNI: bool> Simd for Avx512<VNNI> {
    const LANES: usize = 16;
    const TOKENS: usize = 6;
    const DOT: Dot = if VNNI { Dot::Unsigned } else { Dot::Halves };
    type Int = __m512i;
    type Float = __m512;

    #[inline(always)]
    fn with_features<R>(self, work: impl FnOnce() -> R) -> R {
        // SAFETY: `detect` found these features.
        unsafe { if VNNI { with_vnni(work) } else { with_avx512(work) } }
    }

    intrinsics! {
        fn prefetch(address: *const u8) { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }

        fn splat(value: i32) -> __m512i { _mm512_set1_epi32(value) }
        fn load_columns(rows: Rows<Self>, offset: usize) -> [__m512i; 4] {
            let (start, stride) = rows.column(offset);
            let mut loaded = [_mm512_setzero_si512(); 4];
            for row in 0..4 {
                let first = start.add(row * stride);
                let one = _mm512_castsi128_si512(_mm_loadu_si128(first.cast()));
                let two = _mm512_inserti32x4::<1>(one, _mm_loadu_si128(first.add(4 * stride).cast()));
                let three = _mm512_inserti32x4::<2>(two, _mm_loadu_si128(first.add(8 * stride).cast()));
                loaded[row] = _mm512_inserti32x4::<3>(three, _mm_loadu_si128(first.add(12 * stride).cast()));
            }
            let [a, b, c, d] = loaded;
            let (ab_low, cd_low) = (_mm512_unpacklo_epi32(a, b), _mm512_unpacklo_epi32(c, d));
            let (ab_high, cd_high) = (_mm512_unpackhi_epi32(a, b), _mm512_unpackhi_epi32(c, d));
            [
                _mm512_unpacklo_epi64(ab_low, cd_low),
                _mm512_unpackhi_epi64(ab_low, cd_low),
                _mm512_unpacklo_epi64(ab_high, cd_high),
                _mm512_unpackhi_epi64(ab_high, cd_high),
            ]
        }
        fn load_i8(bytes: &[u8]) -> __m512i { _mm512_cvtepi8_epi32(_mm_loadu_si128(bytes[..16].as_ptr().cast())) }
        fn and(a: __m512i, b: __m512i) -> __m512i { _mm512_and_si512(a, b) }
        fn or(a: __m512i, b: __m512i) -> __m512i { _mm512_or_si512(a, b) }
        fn xor(a: __m512i, b: __m512i) -> __m512i { _mm512_xor_si512(a, b) }
        fn shift_left(a: __m512i, bits: i32) -> __m512i { _mm512_sll_epi32(a, _mm_cvtsi32_si128(bits)) }
        fn shift_right(a: __m512i, bits: i32) -> __m512i { _mm512_sra_epi32(a, _mm_cvtsi32_si128(bits)) }
        fn add(a: __m512i, b: __m512i) -> __m512i { _mm512_add_epi32(a, b) }
        fn mul(a: __m512i, b: __m512i) -> __m512i { _mm512_mullo_epi32(a, b) }
        fn mul_halves(a: __m512i, b: __m512i) -> __m512i { _mm512_madd_epi16(a, b) }
        fn dot(sum: __m512i, weights: __m512i, inputs: __m512i) -> __m512i {
            if VNNI {
                _mm512_dpbusd_epi32(sum, weights, inputs)
            } else {
                _mm512_add_epi16(sum, _mm512_maddubs_epi16(weights, inputs))
            }
        }

        fn splat_float(value: f32) -> __m512 { _mm512_set1_ps(value) }
        fn load_f16(bytes: &[u8]) -> __m512 { _mm512_cvtph_ps(_mm256_loadu_si256(bytes[..32].as_ptr().cast())) }
        fn widen_f16(a: __m512i) -> __m512 { _mm512_cvtph_ps(_mm512_cvtepi32_epi16(a)) }
        fn to_float(a: __m512i) -> __m512 { _mm512_cvtepi32_ps(a) }
        fn to_bits(a: __m512) -> __m512i { _mm512_castps_si512(a) }
        fn bits_to_float(a: __m512i) -> __m512 { _mm512_castsi512_ps(a) }
        fn add_float(a: __m512, b: __m512) -> __m512 { _mm512_add_ps(a, b) }
        fn sub_float(a: __m512, b: __m512) -> __m512 { _mm512_sub_ps(a, b) }
        fn mul_float(a: __m512, b: __m512) -> __m512 { _mm512_mul_ps(a, b) }
        fn mul_add(a: __m512, b: __m512, c: __m512) -> __m512 { _mm512_fmadd_ps(a, b, c) }
        fn max(a: __m512, b: __m512) -> __m512 { _mm512_max_ps(a, b) }
        fn reduce_max(a: __m512) -> f32 { _mm512_reduce_max_ps(a) }
    }
}
