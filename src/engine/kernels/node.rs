//! Decides whether the kernels can compute a node of ggml's graph, and passes its tensors to them as slices.

use std::ffi::{c_int, c_void};

use claw_kernels::{
    Attention, AttentionInputs, AttentionShape, CacheType, Isa, MatMul, MatMulShape, SharedSlice, Strided, WeightType,
    open_mask,
};
use llama_cpp_sys_2::{self as sys, ggml_tensor as Tensor};

/// ggml's `struct ggml_custom_op_params`, which a custom operation keeps in its node's `op_params`.
#[repr(C)]
struct CustomOperation {
    function: unsafe extern "C" fn(*mut Tensor, c_int, c_int, *mut c_void),
    tasks: c_int,
    user_data: *mut c_void,
}

const ALL_THREADS: c_int = -1;

/// A node that the kernels compute. Dropping this gives the node its own operation back.
pub struct Replacement {
    node: *mut Tensor,
    original: (sys::ggml_op, [i32; 16]),
    plan: Plan,
    scratch: *mut i32,
}

enum Plan {
    MatMul(MatMul),
    /// The bytes are the mask of a node that has none.
    Attention(Attention, Vec<u8>),
}

impl Replacement {
    /// Returns `None` if the kernels do not cover the node.
    ///
    /// # Safety
    ///
    /// The node and its sources must be allocated, and stay so while the result lives.
    pub unsafe fn plan(node: *mut Tensor, isa: Isa, threads: usize) -> Option<Self> {
        // SAFETY: the caller promises a valid node.
        let tensor = unsafe { &*node };
        let plan = match tensor.op {
            sys::GGML_OP_MUL_MAT => Plan::MatMul(MatMul::new(isa, matmul_shape(tensor)?, threads)),
            sys::GGML_OP_FLASH_ATTN_EXT => {
                let shape = attention_shape(tensor)?;
                let own_mask =
                    if source(tensor, 3).is_none() { open_mask(sizes(source(tensor, 1)?)[1]) } else { Vec::new() };
                Plan::Attention(Attention::new(isa, shape, threads), own_mask)
            }
            _ => return None,
        };
        Some(Self { node, original: (tensor.op, tensor.op_params), plan, scratch: std::ptr::null_mut() })
    }

    pub fn scratch_words(&self) -> usize {
        match &self.plan {
            Plan::MatMul(plan) => plan.scratch_words(),
            Plan::Attention(plan, _) => plan.scratch_words(),
        }
    }

    /// Makes the node a custom operation that runs the plan.
    ///
    /// # Safety
    ///
    /// Neither `self` nor `scratch` may move until `self` is dropped, and the node must have `scratch` to itself while
    /// it is computed.
    pub unsafe fn apply(&mut self, scratch: *mut [i32]) {
        assert!(self.scratch_words() <= scratch.len());
        self.scratch = scratch.cast();
        let (node, user_data) = (self.node, std::ptr::from_mut(self).cast());
        let operation = CustomOperation { function: compute, tasks: ALL_THREADS, user_data };
        // SAFETY: the node is valid, and `op_params` is larger than the operation.
        unsafe {
            (*node).op = sys::GGML_OP_CUSTOM;
            (&raw mut (*node).op_params).cast::<CustomOperation>().write_unaligned(operation);
        }
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        // SAFETY: the node outlives its replacement.
        unsafe { ((*self.node).op, (*self.node).op_params) = self.original };
    }
}

/// ggml calls this once on each of its threads.
unsafe extern "C" fn compute(node: *mut Tensor, thread: c_int, _: c_int, replacement: *mut c_void) {
    // SAFETY: `apply` stored this pointer, and `plan` checked the sources, their types and their strides. Every thread
    // builds the same slices. ggml gives these operations an output that overlaps no source.
    unsafe {
        let (node, replacement, thread) = (&*node, &*replacement.cast::<Replacement>(), thread as usize);
        let output = SharedSlice::from_raw_parts(node.data.cast::<f32>(), sys::ggml_nelements(node) as usize);
        let (scratch, words) = (replacement.scratch, replacement.scratch_words());
        match &replacement.plan {
            Plan::MatMul(plan) => {
                let scratch = SharedSlice::from_raw_parts(scratch, words);
                plan.run(thread, data(node.src[0]), data(node.src[1]), output, scratch);
            }
            Plan::Attention(plan, own_mask) => {
                let [queries, keys, values, mask, ..] = node.src;
                let (queries, keys, values) = (strided(queries), strided(keys), strided(values));
                let own_mask = Strided { data: &own_mask[..], row_stride: 0, head_stride: 0 };
                let mask = if mask.is_null() { own_mask } else { strided(mask) };
                let scratch = SharedSlice::from_raw_parts(scratch.cast(), words);
                plan.run(thread, AttentionInputs { queries, keys, values, mask }, output, scratch);
            }
        }
    }
}

/// # Safety
///
/// The tensor must be in main memory and aligned for `T`, and nothing may write to it while the result lives.
unsafe fn data<'a, T>(tensor: *const Tensor) -> &'a [T] {
    // SAFETY: `ggml_nbytes` is the distance from the first byte to the end, also for a view with gaps.
    unsafe { std::slice::from_raw_parts((*tensor).data.cast(), sys::ggml_nbytes(tensor) / size_of::<T>()) }
}

/// # Safety
///
/// As for [`data`].
unsafe fn strided<'a, T>(tensor: *const Tensor) -> Strided<'a, T> {
    // SAFETY: the caller promises what `data` needs.
    let (data, strides) = unsafe { (data(tensor), (*tensor).nb) };
    Strided { data, row_stride: strides[1] / size_of::<T>(), head_stride: strides[2] / size_of::<T>() }
}

pub fn weight_type(ggml_type: sys::ggml_type) -> Option<WeightType> {
    match ggml_type {
        sys::GGML_TYPE_Q4_K => Some(WeightType::Q4_K),
        sys::GGML_TYPE_Q5_K => Some(WeightType::Q5_K),
        sys::GGML_TYPE_Q6_K => Some(WeightType::Q6_K),
        sys::GGML_TYPE_Q8_0 => Some(WeightType::Q8_0),
        _ => None,
    }
}

/// True if the node multiplies weights that the kernels cover, and those are in a buffer with a layout of its own.
pub fn would_repack(node: &Tensor) -> bool {
    node.op == sys::GGML_OP_MUL_MAT
        && source(node, 0).is_some_and(|weights| is_covered_matrix(weights) && !has_plain_layout(weights))
}

fn matmul_shape(node: &Tensor) -> Option<MatMulShape> {
    let (weights, input) = (source(node, 0)?, source(node, 1)?);
    let is_covered = is_covered_matrix(weights)
        && has_plain_layout(weights)
        && [input, node].iter().all(|tensor| tensor.type_ == sys::GGML_TYPE_F32 && is_dense(tensor));
    let ([columns, rows, ..], [_, tokens @ ..]) = (sizes(weights), sizes(input));
    let weight_type = weight_type(weights.type_).filter(|_| is_covered)?;
    Some(MatMulShape { weight_type, rows, columns, tokens: tokens.iter().product() })
}

fn attention_shape(node: &Tensor) -> Option<AttentionShape> {
    let ([queries, keys, values], mask) = ([source(node, 0)?, source(node, 1)?, source(node, 2)?], source(node, 3));
    let [scale, alibi_bias, soft_cap] = [0, 1, 2].map(|index| f32::from_bits(node.op_params[index] as u32));
    let cache_type = match (keys.type_, values.type_) {
        (sys::GGML_TYPE_F16, sys::GGML_TYPE_F16) => CacheType::F16,
        (sys::GGML_TYPE_Q8_0, sys::GGML_TYPE_Q8_0) => CacheType::Q8_0,
        _ => return None,
    };
    let ([key_size, tokens, heads, _], [_, positions, kv_heads, _]) = (sizes(queries), sizes(keys));
    let shape = AttentionShape {
        tokens,
        heads,
        kv_heads,
        positions: if mask.is_some() { positions } else { AttentionShape::padded(positions) },
        key_size,
        value_size: sizes(values)[0],
        cache_type,
        scale,
    };

    let has_sinks = source(node, 4).is_some();
    let sources = || [queries, keys, values].into_iter().chain(mask);
    let has_one_stream = sources().all(|tensor| tensor.ne[3] == 1);
    let covers_all = |mask: &Tensor| mask.ne[0] >= keys.ne[1] && mask.ne[1] >= queries.ne[1] && mask.ne[2] == 1;
    // SAFETY: these are valid tensors.
    let has_dense_rows = sources().all(|it| unsafe { sys::ggml_is_contiguous_rows(it) });
    let is_covered = shape.is_supported()
        && (alibi_bias, soft_cap, has_sinks) == (0.0, 0.0, false)
        && queries.type_ == sys::GGML_TYPE_F32
        && values.ne[1..] == keys.ne[1..]
        && mask.is_none_or(|mask| mask.type_ == sys::GGML_TYPE_F16 && covers_all(mask))
        && has_one_stream
        && has_dense_rows
        && is_dense(node);
    is_covered.then_some(shape)
}

fn source(node: &Tensor, index: usize) -> Option<&Tensor> {
    // SAFETY: a source is null, or a tensor that lives as long as its node.
    unsafe { node.src[index].as_ref() }
}

fn sizes(tensor: &Tensor) -> [usize; 4] {
    tensor.ne.map(|size| size as usize)
}

fn is_covered_matrix(weights: &Tensor) -> bool {
    weight_type(weights.type_).is_some() && weights.ne[2..] == [1, 1] && is_dense(weights)
}

/// True if the tensor has elements, and no gaps between them.
fn is_dense(tensor: &Tensor) -> bool {
    // SAFETY: this is a valid tensor.
    unsafe { !sys::ggml_is_empty(tensor) && sys::ggml_is_contiguous(tensor) }
}

/// True unless the tensor is in a buffer that repacks it. Such a buffer does not count as host memory.
fn has_plain_layout(tensor: &Tensor) -> bool {
    // SAFETY: a tensor's buffer is null or valid.
    tensor.buffer.is_null() || unsafe { sys::ggml_backend_buffer_is_host(tensor.buffer) }
}
