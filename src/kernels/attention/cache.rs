//! Reads a tile of the KV cache as `f32`.

use std::marker::PhantomData;

use super::products::{Matrix, WIDTH};
use super::{Strided, TILE};
use crate::simd::Simd;

const Q8_VALUES: usize = 32;
const Q8_BYTES: usize = 34;

/// A type of KV cache that the kernels can read, by its name in ggml.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CacheType {
    F16,
    Q8_0,
}

impl CacheType {
    /// Returns the size of a row of `values` values.
    #[inline(always)]
    pub fn bytes(self, values: usize) -> usize {
        match self {
            Self::F16 => 2 * values,
            Self::Q8_0 => values / Q8_VALUES * Q8_BYTES,
        }
    }
}

/// A [`CacheType`] that is known when the kernel is compiled.
pub trait CacheFormat {
    const TYPE: CacheType;
}

pub struct F16;

impl CacheFormat for F16 {
    const TYPE: CacheType = CacheType::F16;
}

pub struct Q8;

impl CacheFormat for Q8 {
    const TYPE: CacheType = CacheType::Q8_0;
}

/// The keys or the values of one head, at [`TILE`] positions.
pub struct CacheTile<'a, C> {
    /// Where each row starts in `data`. Each has `size` values there.
    starts: [usize; TILE],
    data: &'a [u8],
    size: usize,
    /// The distance to the same row of the next tile.
    ahead: usize,
    format: PhantomData<C>,
}

impl<'a, C: CacheFormat> CacheTile<'a, C> {
    #[inline(always)]
    pub fn new(cache: &Strided<'a, u8>, positions: &[usize; TILE], head: usize, size: usize) -> Self {
        let mut starts = [0; TILE];
        for (start, position) in starts.iter_mut().zip(positions) {
            *start = position * cache.row_stride + head * cache.head_stride;
            assert!(C::TYPE.bytes(size) <= cache.data[*start..].len());
        }
        assert!(size.is_multiple_of(Q8_VALUES));
        Self { starts, data: cache.data, size, ahead: TILE * cache.row_stride, format: PhantomData }
    }
}

impl<S: Simd, C: CacheFormat> Matrix<S> for CacheTile<'_, C> {
    #[inline(always)]
    fn rows(&self) -> usize {
        TILE
    }

    #[inline(always)]
    fn width(&self) -> usize {
        self.size / S::LANES
    }

    #[inline(always)]
    unsafe fn load(&self, simd: S, row: usize, column: usize) -> [S::Float; WIDTH] {
        let (first, mut vectors) = (column * S::LANES, [simd.splat_float(0.0); WIDTH]);
        // The whole of a Q8_0 block is taken, since it starts with its scale.
        let length = C::TYPE.bytes(if C::TYPE == CacheType::F16 { WIDTH * S::LANES } else { Q8_VALUES });
        // SAFETY: `new` checked every row, and the caller keeps within one.
        let bytes = unsafe {
            let start = self.starts.get_unchecked(row) + C::TYPE.bytes(first);
            self.data.get_unchecked(start..start + length)
        };
        simd.prefetch(bytes.as_ptr().wrapping_add(self.ahead));
        for index in 0..WIDTH {
            vectors[index] = match C::TYPE {
                CacheType::F16 => simd.load_f16(&bytes[2 * index * S::LANES..]),
                CacheType::Q8_0 => {
                    let scale = simd.widen_f16(simd.splat(u16::from_le_bytes([bytes[0], bytes[1]]).into()));
                    let quants = simd.load_i8(&bytes[2 + (first + index * S::LANES) % Q8_VALUES..]);
                    simd.mul_float(simd.to_float(quants), scale)
                }
            };
        }
        vectors
    }
}
