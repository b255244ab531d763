//! Seeded property tests that hold each kernel to a plain computation in `f64`, with every instruction set that this
//! CPU has. The engine's tests compare the kernels with ggml's.

mod attention;
mod matmul;

use crate::Isa;

/// Calls `check` with each instruction set, and with the same `cases` random generators for each.
fn for_each_case(cases: u64, check: impl Fn(Isa, &mut fastrand::Rng)) {
    for isa in Isa::available() {
        println!("checking {isa}");
        (0..cases).for_each(|seed| check(isa, &mut fastrand::Rng::with_seed(seed)));
    }
}

fn pick<T: Copy>(random: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn f16_at(bytes: &[u8], offset: usize) -> f64 {
    half::f16::from_le_bytes([bytes[offset], bytes[offset + 1]]).to_f64()
}
