//! Attention over a KV cache.
//!
//! The query heads that share a KV head, for a run of tokens, form one matrix. Keys and values are read and widened
//! once for all of its rows, a tile of positions at a time, under a running softmax. When there are too few such
//! matrices for the threads, the positions are cut into spans too, and the spans' results are merged.

mod cache;
mod products;
mod softmax;
mod span;

use std::ops::Range;

pub use cache::CacheType;

use crate::isa::Kernel;
use crate::simd::Simd;
use crate::threads::{WorkQueue, on_threads};
use crate::{Isa, SharedSlice};
use span::Workspace;

/// Positions in a tile. Its keys, as `f32`, take half of a first-level cache at the usual head size of 128.
const TILE: usize = 32;
/// A head is a whole number of `q8_0` blocks, and of pairs of the widest vectors.
const HEAD_STEP: usize = 32;
/// The most query rows in a work item, unless one KV head has more. Their queries and sums fit the second-level cache.
const ITEM_ROWS: usize = 128;
/// Work items to aim for on each thread, so that a slow thread holds up the others for little time.
const ITEMS_PER_THREAD: usize = 2;
const SHORTEST_SPAN: usize = 64;
/// A partial result starts with the row's greatest score and its sum of weights. The weighted sum of values follows.
const PARTIAL_HEADER: usize = 2;
/// Minus infinity as an `f16`.
const HIDDEN: u16 = 0xfc00;

/// The sizes of an attention operation. The output is `tokens` by `heads` by `value_size`, without gaps.
#[derive(Debug, Clone, Copy)]
pub struct AttentionShape {
    pub tokens: usize,
    pub heads: usize,
    pub kv_heads: usize,
    /// Cells of the cache, including those that the mask hides.
    pub positions: usize,
    pub key_size: usize,
    pub value_size: usize,
    pub cache_type: CacheType,
    /// The factor on the product of a query and a key.
    pub scale: f32,
}

impl AttentionShape {
    /// True if the kernel can compute attention of this shape.
    pub fn is_supported(&self) -> bool {
        let Self { tokens, heads, kv_heads, positions, key_size, value_size, .. } = *self;
        [tokens, heads, kv_heads, positions, key_size, value_size].iter().all(|&size| size > 0)
            && heads.is_multiple_of(kv_heads)
            && positions.is_multiple_of(TILE)
            && [key_size, value_size].iter().all(|size| size.is_multiple_of(HEAD_STEP))
    }

    /// Rounds a number of positions up to one that is supported. The kernel reads no cell that the mask hides from
    /// every token, so those that are added need not exist.
    pub fn padded(positions: usize) -> usize {
        positions.next_multiple_of(TILE)
    }

    fn group(&self) -> usize {
        self.heads / self.kv_heads
    }
}

/// Returns a row of the mask for a token that sees all `positions`, as the patches of an image do. It hides the cells
/// that [`AttentionShape::padded`] adds.
pub fn open_mask(positions: usize) -> Vec<u8> {
    let bias = |position| if position < positions { 0 } else { HIDDEN };
    (0..AttentionShape::padded(positions)).flat_map(|position| bias(position).to_le_bytes()).collect()
}

/// Vectors that are found by a token or a position, and by a head. Strides count elements of `data`.
#[derive(Clone, Copy)]
pub struct Strided<'a, T> {
    pub data: &'a [T],
    pub row_stride: usize,
    pub head_stride: usize,
}

impl<'a, T> Strided<'a, T> {
    #[inline(always)]
    fn at(&self, row: usize, head: usize) -> &'a [T] {
        &self.data[row * self.row_stride + head * self.head_stride..]
    }
}

#[derive(Clone, Copy)]
pub struct AttentionInputs<'a> {
    pub queries: Strided<'a, f32>,
    pub keys: Strided<'a, u8>,
    pub values: Strided<'a, u8>,
    /// For each token, an `f16` for each position that is added to its score. Minus infinity hides the position.
    pub mask: Strided<'a, u8>,
}

/// One attention operation, planned for a number of threads. It can be run once.
pub struct Attention {
    isa: Isa,
    shape: AttentionShape,
    item_tokens: usize,
    item_kv_heads: usize,
    span_length: usize,
    spans: usize,
    attending: WorkQueue,
    merging: WorkQueue,
}

/// The part of an operation that one thread computes at a time.
struct Item {
    kv_heads: Range<usize>,
    tokens: Range<usize>,
    span: usize,
    positions: Range<usize>,
}

impl Item {
    /// Returns the token and the head of each query row. The rows of one KV head are together.
    fn rows(&self, group: usize) -> impl Iterator<Item = (usize, usize)> {
        let heads =
            move |kv_head: usize, token| (kv_head * group..(kv_head + 1) * group).map(move |head| (token, head));
        self.kv_heads.clone().flat_map(move |kv_head| self.tokens.clone().flat_map(move |token| heads(kv_head, token)))
    }
}

impl Attention {
    /// # Panics
    ///
    /// Panics unless the shape is supported.
    pub fn new(isa: Isa, shape: AttentionShape, threads: usize) -> Self {
        assert!(shape.is_supported());
        let item_tokens = (ITEM_ROWS / shape.group()).clamp(1, shape.tokens);
        // The heads of a position lie side by side, so an item with several reads memory in longer runs.
        let item_kv_heads = (ITEM_ROWS / (item_tokens * shape.group())).clamp(1, shape.kv_heads);
        let matrices = shape.kv_heads.div_ceil(item_kv_heads) * shape.tokens.div_ceil(item_tokens);
        let wanted_spans = (ITEMS_PER_THREAD * threads).div_ceil(matrices);
        let span_length = shape.positions.div_ceil(wanted_spans).next_multiple_of(TILE).max(SHORTEST_SPAN);
        let spans = shape.positions.div_ceil(span_length);
        let (attending, merging) = (WorkQueue::new(matrices * spans, threads), WorkQueue::new(shape.tokens, threads));
        Self { isa, shape, item_tokens, item_kv_heads, span_length, spans, attending, merging }
    }

    /// Computes attention on threads of its own.
    pub fn compute(isa: Isa, shape: AttentionShape, threads: usize, inputs: AttentionInputs) -> Vec<f32> {
        let plan = Self::new(isa, shape, threads);
        let mut output = vec![0.0; shape.tokens * shape.heads * shape.value_size];
        let mut scratch = vec![0.0; plan.scratch_words()];
        let (shared_output, scratch) = (SharedSlice::new(&mut output), SharedSlice::new(&mut scratch));
        // SAFETY: only these threads have the slices, and all of them pass the same ones.
        on_threads(threads, |thread| unsafe { plan.run(thread, inputs, shared_output, scratch) });
        output
    }

    /// Returns the length of the scratch buffer that [`Self::run`] needs.
    pub fn scratch_words(&self) -> usize {
        self.partial_at(self.shape.tokens, 0, 0)
    }

    /// Does this thread's share of the operation. The output is complete when every call has returned.
    ///
    /// # Safety
    ///
    /// All threads must pass the same slices, and nothing else may use `output` or `scratch` until all have returned.
    pub unsafe fn run(
        &self,
        thread: usize,
        inputs: AttentionInputs,
        output: SharedSlice<f32>,
        scratch: SharedSlice<f32>,
    ) {
        self.isa.run(Call { plan: self, thread, inputs, scratch });
        self.attending.wait();
        // SAFETY: every partial result has been written.
        let partials = unsafe { scratch.whole() };
        let AttentionShape { heads, value_size, .. } = self.shape;
        self.merging.work(thread, |token| {
            // SAFETY: this thread alone was given this token.
            let output = unsafe { output.part_mut(token * heads * value_size, heads * value_size) };
            for (head, output) in output.chunks_exact_mut(value_size).enumerate() {
                merge(&partials[self.partial_at(token, head, 0)..self.partial_at(token, head, self.spans)], output);
            }
        });
    }

    fn item(&self, index: usize) -> Item {
        let AttentionShape { tokens, kv_heads, positions, .. } = self.shape;
        let (matrix, span, runs) = (index / self.spans, index % self.spans, tokens.div_ceil(self.item_tokens));
        let (first_token, first_position) = (matrix % runs * self.item_tokens, span * self.span_length);
        let first_kv_head = matrix / runs * self.item_kv_heads;
        Item {
            kv_heads: first_kv_head..kv_heads.min(first_kv_head + self.item_kv_heads),
            tokens: first_token..tokens.min(first_token + self.item_tokens),
            span,
            positions: first_position..positions.min(first_position + self.span_length),
        }
    }

    /// Returns where a partial result starts in the scratch buffer.
    fn partial_at(&self, token: usize, head: usize, span: usize) -> usize {
        ((token * self.shape.heads + head) * self.spans + span) * (PARTIAL_HEADER + self.shape.value_size)
    }
}

/// One thread's call of [`Attention::run`].
struct Call<'a> {
    plan: &'a Attention,
    thread: usize,
    inputs: AttentionInputs<'a>,
    scratch: SharedSlice<'a, f32>,
}

impl Kernel for Call<'_> {
    fn run<S: Simd>(self, simd: S) {
        let (plan, shape) = (self.plan, self.plan.shape);
        let mut workspace = Workspace::new(simd, shape, plan.item_kv_heads * plan.item_tokens * shape.group());
        plan.attending.work(self.thread, |index| {
            let item = plan.item(index);
            match shape.cache_type {
                CacheType::F16 => workspace.attend::<cache::F16>(&self.inputs, &item),
                CacheType::Q8_0 => workspace.attend::<cache::Q8>(&self.inputs, &item),
            }
            for (row, (token, head)) in item.rows(shape.group()).enumerate() {
                let (start, length) = (plan.partial_at(token, head, item.span), PARTIAL_HEADER + shape.value_size);
                // SAFETY: this thread alone was given this item.
                workspace.write_partial(row, unsafe { self.scratch.part_mut(start, length) });
            }
        });
    }
}

/// Joins the partial results of one row's spans. A row that sees no position gets zeros.
fn merge(partials: &[f32], output: &mut [f32]) {
    let partials = partials.chunks_exact(PARTIAL_HEADER + output.len());
    let greatest = partials.clone().map(|partial| partial[0]).fold(f32::MIN, f32::max);
    let weight = |partial: &[f32]| (partial[0] - greatest).exp2();
    let total: f32 = partials.clone().map(|partial| partial[1] * weight(partial)).sum();
    output.fill(0.0);
    for partial in partials.filter(|_| total != 0.0) {
        let factor = weight(partial) / total;
        output.iter_mut().zip(&partial[PARTIAL_HEADER..]).for_each(|(output, sum)| *output += sum * factor);
    }
}
