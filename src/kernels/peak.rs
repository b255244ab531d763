//! Multiplies as fast as the arithmetic units allow, which gives the limit that kernels are measured against.

use std::hint::black_box;

use crate::Isa;
use crate::isa::Kernel;
use crate::simd::{Simd, vectorized};

/// Independent sums, enough to hide the latency of each instruction.
const SUMS: usize = 12;

/// Computes about `products` products of two bytes on this thread, in registers alone.
pub fn multiply_at_peak(isa: Isa, products: u64) {
    isa.run(Peak(products));
}

struct Peak(u64);

impl Kernel for Peak {
    fn run<S: Simd>(self, simd: S) {
        let rounds = self.0 / (SUMS * S::LANES * 4) as u64;
        vectorized!(simd, {
            let (mut sums, inputs) = black_box(([simd.splat(1); SUMS], simd.splat(3)));
            for _ in 0..rounds {
                for sum in &mut sums {
                    // Each sum is its own factor, so that the compiler can skip no multiplication.
                    *sum = simd.dot(*sum, *sum, inputs);
                }
            }
            black_box(sums);
        });
    }
}
