//! Puts claw's CPU kernels in the place of llama.cpp's, for the operations that they cover.

mod hooks;
mod node;

use std::sync::LazyLock;

pub use claw_kernels::Isa;
pub(crate) use hooks::{Compute, install};

use claw_gguf::{Header, Tensor, Value};
use llama_cpp_sys_2 as sys;

/// Weights are mapped if the kernels cover all but one in this many of them.
const UNCOVERED_SHARE: u64 = 10;
const GGML_ALIGNMENT: u64 = 32;

/// Returns the instruction set that the kernels use on this CPU, or `None` if they cannot run well here.
pub fn best() -> Option<Isa> {
    static BEST: LazyLock<Option<Isa>> = LazyLock::new(|| Isa::available().first().copied());
    BEST.filter(|_| claw_kernels::IS_OPTIMIZED)
}

/// Describes the kernels of a model that runs with `isa`, as `claw --version` and `claw bench` print it.
pub fn describe(isa: Option<Isa>) -> String {
    match isa {
        None => "llama.cpp's".to_owned(),
        Some(isa) if llama_has_matrix_unit() => format!("{isa} for attention, llama.cpp's for matrix products"),
        Some(isa) => isa.to_string(),
    }
}

/// True if llama.cpp multiplies matrices with AMX or with Arm's i8mm, for which claw has no kernel.
fn llama_has_matrix_unit() -> bool {
    static HAS_UNIT: LazyLock<bool> =
        LazyLock::new(|| crate::features().iter().any(|line| line.contains("AMX") || line.contains("MATMUL_INT8")));
    *HAS_UNIT
}

/// True if the kernels would read nearly all of the model's weights as the file stores them. llama.cpp may repack the
/// rest, and weights that are both mapped and repacked take memory twice.
pub(crate) fn reads_in_place(header: &Header) -> bool {
    let is_covered = |tensor: &&Tensor| match node::weight_type(tensor.kind as sys::ggml_type) {
        // A tensor with more dimensions holds the experts of a mixture.
        Some(_) => tensor.shape.len() <= 2,
        None => {
            [sys::GGML_TYPE_F32, sys::GGML_TYPE_F16, sys::GGML_TYPE_BF16].contains(&(tensor.kind as sys::ggml_type))
        }
    };
    let covered = header.tensors.iter().filter(is_covered).map(Tensor::elements).fold(0, u64::saturating_add);
    // ggml aborts if mapped weights are less aligned than its own buffers.
    let is_aligned = header.count("general.alignment").is_none_or(|alignment| alignment >= GGML_ALIGNMENT);
    is_aligned && !llama_has_matrix_unit() && header.parameters() - covered <= header.parameters() / UNCOVERED_SHARE
}

/// True if the model's attention has none of the additions that the kernel lacks: a soft cap, ALiBi or sinks.
pub(crate) fn has_plain_attention(header: &Header) -> bool {
    let is_set = |key| header.setting(key).is_some_and(|value| *value != Value::Float(0.0));
    !is_set("attn_logit_softcapping")
        && !is_set("attention.max_alibi_bias")
        && !["bloom", "gpt-oss", "refact"].contains(&header.architecture())
}
