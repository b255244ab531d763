//! The products of small `f32` matrices that attention consists of.

use super::TILE;
use crate::simd::{Rows, Simd, bytes, vectorized};

/// Vectors of columns that are loaded together.
pub const WIDTH: usize = 2;
/// Lanes of the widest vector.
const MAX_LANES: usize = 16;

/// A matrix whose rows are a whole number of [`WIDTH`] vectors.
pub trait Matrix<S: Simd> {
    fn rows(&self) -> usize;
    /// Returns the number of vectors in a row.
    fn width(&self) -> usize;

    /// # Safety
    ///
    /// `row` must be less than [`Self::rows`], and `column` a multiple of [`WIDTH`] that is less than [`Self::width`].
    unsafe fn load(&self, simd: S, row: usize, column: usize) -> [S::Float; WIDTH];
}

/// A matrix of `f32`, stored row after row.
pub struct Dense<'a, S: Simd> {
    vectors: &'a [S::Float],
    rows: usize,
    width: usize,
}

impl<'a, S: Simd> Dense<'a, S> {
    #[inline(always)]
    pub fn new(vectors: &'a [S::Float], width: usize) -> Self {
        assert!(width.is_multiple_of(WIDTH));
        Self { vectors, rows: vectors.len() / width, width }
    }
}

impl<S: Simd> Matrix<S> for Dense<'_, S> {
    #[inline(always)]
    fn rows(&self) -> usize {
        self.rows
    }

    #[inline(always)]
    fn width(&self) -> usize {
        self.width
    }

    #[inline(always)]
    unsafe fn load(&self, _: S, row: usize, column: usize) -> [S::Float; WIDTH] {
        // SAFETY: the caller keeps within the matrix.
        unsafe { self.vectors.as_ptr().add(row * self.width + column).cast::<[S::Float; WIDTH]>().read() }
    }
}

/// Fills `into` with the rows of `matrix` from `first` on.
#[inline(always)]
pub fn copy_rows<S: Simd>(simd: S, matrix: &impl Matrix<S>, first: usize, into: &mut [S::Float]) {
    for (row, into) in (first..matrix.rows()).zip(into.chunks_exact_mut(matrix.width())) {
        for (index, vectors) in into.as_chunks_mut().0.iter_mut().enumerate() {
            // SAFETY: both loops keep within the matrix.
            *vectors = unsafe { matrix.load(simd, row, index * WIDTH) };
        }
    }
}

/// Adds `left` times `right` to `sums`. `left` and `sums` are stored row after row.
pub fn add_product<S: Simd>(simd: S, left: &[f32], right: &impl Matrix<S>, sums: &mut [S::Float]) {
    vectorized!(simd, {
        let (rows, mut row) = (sums.len() / right.width(), 0);
        while row < rows {
            let (left, sums) = (&left[row * right.rows()..], &mut sums[row * right.width()..]);
            // Four rows at a time are nearly as fast as six, and much faster than two.
            row += match rows - row {
                6 | 7 | 9.. => add_rows::<S, 6>(simd, left, right, sums),
                4 | 5 | 8 => add_rows::<S, 4>(simd, left, right, sums),
                3 => add_rows::<S, 3>(simd, left, right, sums),
                2 => add_rows::<S, 2>(simd, left, right, sums),
                _ => add_rows::<S, 1>(simd, left, right, sums),
            };
        }
    });
}

/// Computes the first `ROWS` rows of [`add_product`] in registers, and returns that number.
#[inline(always)]
fn add_rows<S: Simd, const ROWS: usize>(simd: S, left: &[f32], right: &impl Matrix<S>, sums: &mut [S::Float]) -> usize {
    let (depth, width) = (right.rows(), right.width());
    assert!(ROWS * depth <= left.len());
    for column in (0..width).step_by(WIDTH) {
        let mut held = [[simd.splat_float(0.0); WIDTH]; ROWS];
        for row in 0..ROWS {
            held[row].copy_from_slice(&sums[row * width + column..][..WIDTH]);
        }
        for step in 0..depth {
            // SAFETY: both loops keep within the matrix.
            let vectors = unsafe { right.load(simd, step, column) };
            for row in 0..ROWS {
                // SAFETY: the assertion above covers `left`.
                let factor = simd.splat_float(unsafe { *left.get_unchecked(row * depth + step) });
                for index in 0..WIDTH {
                    held[row][index] = simd.mul_add(factor, vectors[index], held[row][index]);
                }
            }
        }
        for row in 0..ROWS {
            sums[row * width + column..][..WIDTH].copy_from_slice(&held[row]);
        }
    }
    ROWS
}

/// Fills each row of `scores` with the dot products of one row of `queries` and the [`TILE`] rows of `keys`.
///
/// Each product has to be summed across its lanes. For a few queries, that costs less than transposing the keys.
pub fn dot_products<S: Simd>(simd: S, queries: &[S::Float], keys: &impl Matrix<S>, scores: &mut [S::Float]) {
    vectorized!(simd, {
        let (rows, mut row) = (scores.len() / (TILE / S::LANES), 0);
        while row < rows {
            let queries = Dense::new(&queries[row * keys.width()..], keys.width());
            let scores = &mut scores[row * TILE / S::LANES..];
            row += match rows - row {
                4.. => dot_rows::<S, 4>(simd, &queries, keys, scores),
                3 => dot_rows::<S, 3>(simd, &queries, keys, scores),
                2 => dot_rows::<S, 2>(simd, &queries, keys, scores),
                _ => dot_rows::<S, 1>(simd, &queries, keys, scores),
            };
        }
    });
}

/// Computes the first `ROWS` rows of [`dot_products`], and returns that number.
#[inline(always)]
fn dot_rows<S: Simd, const ROWS: usize>(
    simd: S,
    queries: &Dense<S>,
    keys: &impl Matrix<S>,
    scores: &mut [S::Float],
) -> usize {
    assert!(queries.rows() >= ROWS && queries.width() == keys.width() && keys.rows() == TILE);
    let mut products = [[simd.splat_float(0.0); MAX_LANES]; ROWS];
    for vector in 0..TILE / S::LANES {
        for pair in 0..S::LANES / 2 {
            let (first, mut held) = (vector * S::LANES + 2 * pair, [[simd.splat_float(0.0); 2]; ROWS]);
            for column in (0..keys.width()).step_by(WIDTH) {
                // SAFETY: the assertion above covers both matrices.
                let keys = unsafe { [keys.load(simd, first, column), keys.load(simd, first + 1, column)] };
                for row in 0..ROWS {
                    // SAFETY: as for the keys.
                    let query = unsafe { queries.load(simd, row, column) };
                    for index in 0..WIDTH {
                        for key in 0..2 {
                            held[row][key] = simd.mul_add(query[index], keys[key][index], held[row][key]);
                        }
                    }
                }
            }
            for row in 0..ROWS {
                products[row][2 * pair..][..2].copy_from_slice(&held[row]);
            }
        }
        for row in 0..ROWS {
            scores[row * TILE / S::LANES + vector] = sum_each(simd, &products[row]);
        }
    }
    ROWS
}

/// Returns a vector in which each lane is the sum of all the lanes of one of `vectors`.
#[inline(always)]
fn sum_each<S: Simd>(simd: S, vectors: &[S::Float]) -> S::Float {
    let (rows, mut sum) = (Rows::new(bytes::<S>(vectors), 4 * S::LANES, 4 * S::LANES), simd.splat_float(0.0));
    for quarter in 0..S::LANES / 4 {
        for column in simd.load_columns(rows, 16 * quarter) {
            sum = simd.add_float(sum, simd.bits_to_float(column));
        }
    }
    sum
}
