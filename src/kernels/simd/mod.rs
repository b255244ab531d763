//! The vector operations that the kernels are written in, with one implementation for each instruction set.

use std::marker::PhantomData;

pub const CACHE_LINE: usize = 64;

/// Defines methods of [`Simd`] whose bodies call intrinsics.
macro_rules! intrinsics {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $type),*) $(-> $result)? {
            // SAFETY: `self` exists only if the CPU has the instructions. A body that reads memory first checks that
            // its slice is long enough.
            unsafe { $body }
        }
    )*};
}

/// Compiles a block with the features of a [`Simd`], and runs it. Whatever the block calls must be inlined.
macro_rules! vectorized {
    ($simd:expr, $body:block) => {
        $simd.with_features(
            #[inline(always)]
            || $body,
        )
    };
}

/// A `for` loop that is always unrolled, so that its index is a constant and the arrays that it indexes can stay in
/// registers.
macro_rules! unrolled {
    (for $index:ident in [$($value:literal),*] $body:block) => {$({
        let $index: usize = $value;
        $body
    })*};
}

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;

#[cfg(target_arch = "aarch64")]
pub use neon::Neon;
#[cfg(target_arch = "x86_64")]
pub use {avx2::Avx2, avx512::Avx512};
pub(crate) use {unrolled, vectorized};

/// What [`Simd::dot`] does with the four bytes in each lane.
#[derive(PartialEq)]
pub enum Dot {
    /// Unsigned weights. Two products are added to each 16-bit half of the lane, which wraps on overflow.
    Halves,
    /// Unsigned weights. All four products are added to the lane.
    #[cfg_attr(target_arch = "aarch64", allow(dead_code))]
    Unsigned,
    /// Signed weights. All four products are added to the lane.
    Signed,
}

/// An instruction set with vectors of 32-bit lanes. A value of this type is proof that the CPU has it.
pub trait Simd: Copy {
    const LANES: usize;
    /// The most tokens whose integer sums, of two vectors each, stay in registers.
    const TOKENS: usize;
    const DOT: Dot;
    type Int: Copy;
    /// [`Self::LANES`] values of `f32`, and nothing else.
    type Float: Copy;

    /// Calls `work` from a function of its own that is compiled with this instruction set. Use [`vectorized`].
    fn with_features<R>(self, work: impl FnOnce() -> R) -> R;
    /// Starts to load the cache line at `address`, which need not be valid.
    fn prefetch(self, address: *const u8);

    fn splat(self, value: i32) -> Self::Int;
    /// Loads 16 bytes from `offset` in each row, and transposes them. Lane `r` of vector `j` holds the `j`th four bytes
    /// of row `r`.
    fn load_columns(self, rows: Rows<Self>, offset: usize) -> [Self::Int; 4];
    /// Loads [`Self::LANES`] signed bytes, one to a lane.
    fn load_i8(self, bytes: &[u8]) -> Self::Int;
    fn and(self, a: Self::Int, b: Self::Int) -> Self::Int;
    fn or(self, a: Self::Int, b: Self::Int) -> Self::Int;
    fn xor(self, a: Self::Int, b: Self::Int) -> Self::Int;
    fn shift_left(self, a: Self::Int, bits: i32) -> Self::Int;
    /// Shifts right, and copies the sign bit.
    fn shift_right(self, a: Self::Int, bits: i32) -> Self::Int;
    fn add(self, a: Self::Int, b: Self::Int) -> Self::Int;
    fn mul(self, a: Self::Int, b: Self::Int) -> Self::Int;
    /// Multiplies the signed 16-bit halves of each lane, and adds the two products.
    fn mul_halves(self, a: Self::Int, b: Self::Int) -> Self::Int;
    /// Multiplies bytes of weights by signed bytes of input, and adds the products to `sum` as [`Self::DOT`] says.
    fn dot(self, sum: Self::Int, weights: Self::Int, inputs: Self::Int) -> Self::Int;

    fn splat_float(self, value: f32) -> Self::Float;
    /// Loads and widens [`Self::LANES`] values of `f16`.
    fn load_f16(self, bytes: &[u8]) -> Self::Float;
    /// Widens the `f16` in the low half of each lane.
    fn widen_f16(self, a: Self::Int) -> Self::Float;
    fn to_float(self, a: Self::Int) -> Self::Float;
    fn to_bits(self, a: Self::Float) -> Self::Int;
    fn bits_to_float(self, a: Self::Int) -> Self::Float;
    fn add_float(self, a: Self::Float, b: Self::Float) -> Self::Float;
    fn sub_float(self, a: Self::Float, b: Self::Float) -> Self::Float;
    fn mul_float(self, a: Self::Float, b: Self::Float) -> Self::Float;
    /// Returns `a * b + c`, rounded once.
    fn mul_add(self, a: Self::Float, b: Self::Float, c: Self::Float) -> Self::Float;
    /// Returns the greater of each pair of lanes, or NaN where `b` is NaN.
    fn max(self, a: Self::Float, b: Self::Float) -> Self::Float;
    /// Returns the greatest lane.
    fn reduce_max(self, a: Self::Float) -> f32;
}

/// Views vectors as their lanes.
#[inline(always)]
pub fn lanes<S: Simd>(vectors: &[S::Float]) -> &[f32] {
    // SAFETY: a vector is `LANES` values of `f32`.
    unsafe { std::slice::from_raw_parts(vectors.as_ptr().cast(), vectors.len() * S::LANES) }
}

#[inline(always)]
pub fn lanes_mut<S: Simd>(vectors: &mut [S::Float]) -> &mut [f32] {
    // SAFETY: as for `lanes`.
    unsafe { std::slice::from_raw_parts_mut(vectors.as_mut_ptr().cast(), vectors.len() * S::LANES) }
}

/// Views vectors as their bytes.
#[inline(always)]
pub fn bytes<S: Simd>(vectors: &[S::Float]) -> &[u8] {
    // SAFETY: a vector has no padding.
    unsafe { std::slice::from_raw_parts(vectors.as_ptr().cast(), size_of_val(vectors)) }
}

/// [`Simd::LANES`] rows of bytes, whose bounds have been checked once for all loads.
#[derive(Clone, Copy)]
pub struct Rows<'a, S> {
    bytes: &'a [u8],
    stride: usize,
    width: usize,
    lanes: PhantomData<S>,
}

impl<'a, S: Simd> Rows<'a, S> {
    /// The rows have `width` bytes each, and start `stride` bytes apart.
    #[inline(always)]
    pub fn new(bytes: &'a [u8], stride: usize, width: usize) -> Self {
        assert!(stride.saturating_mul(S::LANES - 1).saturating_add(width) <= bytes.len());
        Self { bytes, stride, width, lanes: PhantomData }
    }

    /// Returns the address of `offset` in the first row, and the stride. Every row has 16 bytes there.
    #[inline(always)]
    fn column(self, offset: usize) -> (*const u8, usize) {
        assert!(self.width >= 16 && offset <= self.width - 16);
        (self.bytes.as_ptr().wrapping_add(offset), self.stride)
    }
}
