//! Matrix products and attention for the CPU, on plain slices.
//!
//! The kernels read weights as a GGUF file stores them, so a model can be mapped and used at once. They start no
//! threads: an operation is planned once, and each of the caller's threads then calls its `run`.
//!
//! Each kernel is written once, over the few vector operations in [`simd::Simd`], and compiled for every [`Isa`].

// Closures and iterator adapters may be compiled without the instruction set's features, so kernels loop over indices.
#![allow(clippy::needless_range_loop)]

mod attention;
mod isa;
mod matmul;
mod peak;
mod simd;
#[cfg(test)]
mod tests;
mod threads;

pub use attention::{Attention, AttentionInputs, AttentionShape, CacheType, Strided, open_mask};
pub use isa::Isa;
pub use matmul::{MatMul, MatMulShape, WeightType};
pub use peak::multiply_at_peak;
pub use threads::SharedSlice;

/// False in an unoptimised build, such as the dev profile of a program that depends on claw. The kernels are then far
/// too slow to use.
pub const IS_OPTIMIZED: bool = !matches!(env!("CLAW_OPT_LEVEL").as_bytes(), b"0" | b"1");
