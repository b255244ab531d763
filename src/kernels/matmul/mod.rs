//! The product of a quantised weight matrix and a batch of tokens.
//!
//! The matrix is divided into panels of two vectors of rows. One block of a panel at a time is transposed and unpacked
//! into the first-level cache, with one row in each lane, and is then multiplied by every token. So the weights are
//! read and unpacked once, whatever the size of the batch, and no sum has to be reduced across lanes.
//!
//! Sums are exact integers within a block, and blocks are added in order. A token's result is therefore the same, to
//! the last bit, in a batch of any size and on any number of threads.

mod activations;
mod formats;
mod layout;
mod panel;

use std::borrow::Cow;

use crate::isa::Kernel;
use crate::simd::{Simd, lanes, vectorized};
use crate::threads::{WorkQueue, on_threads};
use crate::{Isa, SharedSlice};
use formats::{Format, Q4K, Q5K, Q6K, Q8};
use layout::{Layout, Panel};
use panel::{PANEL_VECTORS, Unpacked};

/// Tokens that are quantised as one work item.
const ITEM_TOKENS: usize = 4;

/// A type of weights that the kernels can multiply, by its name in GGUF.
#[allow(non_camel_case_types)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WeightType {
    Q4_K,
    Q5_K,
    Q6_K,
    Q8_0,
}

/// Evaluates an expression in which `F` is the [`Format`] of a [`WeightType`].
macro_rules! with_format {
    ($weight_type:expr, $format:ident => $body:expr) => {
        with_format!($weight_type, $format => $body; Q4_K Q4K, Q5_K Q5K, Q6_K Q6K, Q8_0 Q8)
    };
    ($weight_type:expr, $format:ident => $body:expr; $($variant:ident $type:ident),*) => {
        match $weight_type {$(
            WeightType::$variant => {
                type $format = $type;
                $body
            }
        )*}
    };
}

impl WeightType {
    pub const ALL: [Self; 4] = [Self::Q4_K, Self::Q5_K, Self::Q6_K, Self::Q8_0];

    /// Returns the number of weights in a block. A row is a whole number of blocks.
    pub fn block_weights(self) -> usize {
        with_format!(self, F => F::WEIGHTS)
    }

    pub fn block_bytes(self) -> usize {
        with_format!(self, F => F::BYTES)
    }
}

/// The sizes of a product. The weights are `rows` by `columns`, the input is `tokens` by `columns`, and the output is
/// `tokens` by `rows`. Each is stored row after row, without gaps.
#[derive(Debug, Clone, Copy)]
pub struct MatMulShape {
    pub weight_type: WeightType,
    pub rows: usize,
    pub columns: usize,
    pub tokens: usize,
}

impl MatMulShape {
    pub fn weight_bytes(&self) -> usize {
        self.rows * self.row_bytes()
    }

    fn row_bytes(&self) -> usize {
        self.blocks() * self.weight_type.block_bytes()
    }

    fn blocks(&self) -> usize {
        self.columns / self.weight_type.block_weights()
    }
}

/// One product, planned for a number of threads. It can be run once.
pub struct MatMul {
    isa: Isa,
    shape: MatMulShape,
    layout: Layout,
    quantizing: WorkQueue,
    multiplying: WorkQueue,
}

impl MatMul {
    /// # Panics
    ///
    /// Panics unless a row is a whole number of blocks.
    pub fn new(isa: Isa, shape: MatMulShape, threads: usize) -> Self {
        assert!(shape.columns.is_multiple_of(shape.weight_type.block_weights()));
        let quantizing = WorkQueue::new(shape.tokens.div_ceil(ITEM_TOKENS), threads);
        let layout = Layout::new(shape.rows, shape.tokens, isa.lanes());
        Self { isa, shape, quantizing, multiplying: WorkQueue::new(layout.panels(), threads), layout }
    }

    /// Computes a product on threads of its own.
    pub fn compute(isa: Isa, shape: MatMulShape, threads: usize, weights: &[u8], input: &[f32]) -> Vec<f32> {
        let plan = Self::new(isa, shape, threads);
        let (mut output, mut scratch) = (vec![0.0; shape.tokens * shape.rows], vec![0; plan.scratch_words()]);
        let (shared_output, scratch) = (SharedSlice::new(&mut output), SharedSlice::new(&mut scratch));
        // SAFETY: only these threads have the slices, and all of them pass the same ones.
        on_threads(threads, |thread| unsafe { plan.run(thread, weights, input, shared_output, scratch) });
        output
    }

    /// Returns the length of the scratch buffer that [`Self::run`] needs.
    pub fn scratch_words(&self) -> usize {
        let record = with_format!(self.shape.weight_type, F => activations::record_words::<F>());
        self.shape.blocks() * self.shape.tokens * record
    }

    /// Does this thread's share of the product. The output is complete when every call has returned.
    ///
    /// # Safety
    ///
    /// All threads must pass the same slices, and nothing else may use `output` or `scratch` until all have returned.
    pub unsafe fn run(
        &self,
        thread: usize,
        weights: &[u8],
        input: &[f32],
        output: SharedSlice<f32>,
        scratch: SharedSlice<i32>,
    ) {
        self.isa.run(Call { plan: self, thread, weights, input, output, scratch });
    }
}

/// One thread's call of [`MatMul::run`].
struct Call<'a> {
    plan: &'a MatMul,
    thread: usize,
    weights: &'a [u8],
    input: &'a [f32],
    output: SharedSlice<'a, f32>,
    scratch: SharedSlice<'a, i32>,
}

impl Kernel for Call<'_> {
    fn run<S: Simd>(self, simd: S) {
        with_format!(self.plan.shape.weight_type, F => {
            self.quantize::<S, F>(simd);
            self.multiply::<S, F>(simd);
        });
    }
}

impl Call<'_> {
    /// Fills the scratch buffer with a record for each token of the first block, then of the second, and so on.
    fn quantize<S: Simd, F: Format>(&self, simd: S) {
        let MatMulShape { columns, tokens, .. } = self.plan.shape;
        let words = activations::record_words::<F>();
        self.plan.quantizing.work(self.thread, |item| {
            vectorized!(simd, {
                for token in item * ITEM_TOKENS..tokens.min((item + 1) * ITEM_TOKENS) {
                    for block in 0..columns / F::WEIGHTS {
                        let values = &self.input[token * columns + block * F::WEIGHTS..][..F::WEIGHTS];
                        // SAFETY: this thread alone was given these tokens.
                        let record = unsafe { self.scratch.part_mut((block * tokens + token) * words, words) };
                        activations::quantize::<S, F>(values, record);
                    }
                }
            });
        });
        self.plan.quantizing.wait();
    }

    fn multiply<S: Simd, F: Format>(&self, simd: S) {
        let shape @ MatMulShape { rows, tokens, .. } = self.plan.shape;
        let (layout, row_bytes) = (&self.plan.layout, shape.row_bytes());
        // SAFETY: every thread has finished quantising.
        let records = unsafe { self.scratch.whole() };
        let mut unpacked = [Unpacked::new(simd), Unpacked::new(simd)];
        let mut sums = vec![[simd.splat_float(0.0); PANEL_VECTORS]; tokens];

        self.plan.multiplying.work(self.thread, |index| {
            let Panel { first, step, count } = layout.panel(index);
            let mut weights = Cow::Borrowed(&self.weights[first * row_bytes..][..((count - 1) * step + 1) * row_bytes]);
            if count < layout.height {
                weights.to_mut().resize(layout.height * row_bytes, 0);
            }
            panel::multiply::<S, F>(simd, &weights, step * row_bytes, records, &mut unpacked, &mut sums);
            for (token, sums) in sums.iter().enumerate() {
                let (start, sums) = (token * rows + first, &lanes::<S>(sums)[..count]);
                // SAFETY: this thread alone was given these rows.
                let write =
                    |at, values: &[f32]| unsafe { self.output.part_mut(at, values.len()) }.copy_from_slice(values);
                match step {
                    1 => write(start, sums),
                    _ => (0..count).for_each(|lane| write(start + lane * step, &[sums[lane]])),
                }
            }
        });
    }
}
