//! 256-bit vectors on x86.

use std::arch::x86_64::*;

use super::{Dot, Rows, Simd};

/// AVX2 with FMA and F16C, and with AVX-VNNI if `VNNI` is true.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Avx2<const VNNI: bool>(());

impl<const VNNI: bool> Avx2<VNNI> {
    pub fn detect() -> Option<Self> {
        let has_base =
            is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c");
        (has_base && (!VNNI || is_x86_feature_detected!("avxvnni"))).then_some(Self(()))
    }
}

#[inline(never)]
#[target_feature(enable = "avx2,fma,f16c")]
fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
    work()
}

#[inline(never)]
#[target_feature(enable = "avx2,fma,f16c,avxvnni")]
fn with_vnni<R>(work: impl FnOnce() -> R) -> R {
    work()
}

impl<const VNNI: bool> Simd for Avx2<VNNI> {
    const LANES: usize = 8;
    const TOKENS: usize = if VNNI { 6 } else { 4 };
    const DOT: Dot = if VNNI { Dot::Unsigned } else { Dot::Halves };
    type Int = __m256i;
    type Float = __m256;

    #[inline(always)]
    fn with_features<R>(self, work: impl FnOnce() -> R) -> R {
        // SAFETY: `detect` found these features.
        unsafe { if VNNI { with_vnni(work) } else { with_avx2(work) } }
    }

    intrinsics! {
        fn prefetch(address: *const u8) { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }

        fn splat(value: i32) -> __m256i { _mm256_set1_epi32(value) }
        fn load_columns(rows: Rows<Self>, offset: usize) -> [__m256i; 4] {
            let (start, stride) = rows.column(offset);
            let mut loaded = [_mm256_setzero_si256(); 4];
            for row in 0..4 {
                let first = start.add(row * stride);
                loaded[row] = _mm256_loadu2_m128i(first.add(4 * stride).cast(), first.cast());
            }
            let [a, b, c, d] = loaded;
            let (ab_low, cd_low) = (_mm256_unpacklo_epi32(a, b), _mm256_unpacklo_epi32(c, d));
            let (ab_high, cd_high) = (_mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d));
            [
                _mm256_unpacklo_epi64(ab_low, cd_low),
                _mm256_unpackhi_epi64(ab_low, cd_low),
                _mm256_unpacklo_epi64(ab_high, cd_high),
                _mm256_unpackhi_epi64(ab_high, cd_high),
            ]
        }
        fn load_i8(bytes: &[u8]) -> __m256i { _mm256_cvtepi8_epi32(_mm_loadl_epi64(bytes[..8].as_ptr().cast())) }
        fn and(a: __m256i, b: __m256i) -> __m256i { _mm256_and_si256(a, b) }
        fn or(a: __m256i, b: __m256i) -> __m256i { _mm256_or_si256(a, b) }
        fn xor(a: __m256i, b: __m256i) -> __m256i { _mm256_xor_si256(a, b) }
        fn shift_left(a: __m256i, bits: i32) -> __m256i { _mm256_sll_epi32(a, _mm_cvtsi32_si128(bits)) }
        fn shift_right(a: __m256i, bits: i32) -> __m256i { _mm256_sra_epi32(a, _mm_cvtsi32_si128(bits)) }
        fn add(a: __m256i, b: __m256i) -> __m256i { _mm256_add_epi32(a, b) }
        fn mul(a: __m256i, b: __m256i) -> __m256i { _mm256_mullo_epi32(a, b) }
        fn mul_halves(a: __m256i, b: __m256i) -> __m256i { _mm256_madd_epi16(a, b) }
        fn dot(sum: __m256i, weights: __m256i, inputs: __m256i) -> __m256i {
            if VNNI {
                _mm256_dpbusd_avx_epi32(sum, weights, inputs)
            } else {
                _mm256_add_epi16(sum, _mm256_maddubs_epi16(weights, inputs))
            }
        }

        fn splat_float(value: f32) -> __m256 { _mm256_set1_ps(value) }
        fn load_f16(bytes: &[u8]) -> __m256 { _mm256_cvtph_ps(_mm_loadu_si128(bytes[..16].as_ptr().cast())) }
        fn widen_f16(a: __m256i) -> __m256 {
            let low = _mm256_and_si256(a, _mm256_set1_epi32(0xffff));
            _mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256::<1>(low)))
        }
        fn to_float(a: __m256i) -> __m256 { _mm256_cvtepi32_ps(a) }
        fn to_bits(a: __m256) -> __m256i { _mm256_castps_si256(a) }
        fn bits_to_float(a: __m256i) -> __m256 { _mm256_castsi256_ps(a) }
        fn add_float(a: __m256, b: __m256) -> __m256 { _mm256_add_ps(a, b) }
        fn sub_float(a: __m256, b: __m256) -> __m256 { _mm256_sub_ps(a, b) }
        fn mul_float(a: __m256, b: __m256) -> __m256 { _mm256_mul_ps(a, b) }
        fn mul_add(a: __m256, b: __m256, c: __m256) -> __m256 { _mm256_fmadd_ps(a, b, c) }
        fn max(a: __m256, b: __m256) -> __m256 { _mm256_max_ps(a, b) }
        fn reduce_max(a: __m256) -> f32 {
            let four = _mm_max_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps::<1>(a));
            let two = _mm_max_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)))
        }
    }
}
