//! Measures this machine's two limits. Decoding a token reads all the weights, so memory bandwidth limits its speed.
//! Prefill multiplies each weight by many tokens, so the arithmetic units limit that.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::Instant;

use claw_kernels::{Isa, multiply_at_peak};

/// Size of the test buffer, chosen to be far larger than a CPU's caches.
const BYTES: usize = 512 << 20;
/// Products that each thread computes in a round.
const PRODUCTS: u64 = 5_000_000_000;
const ROUNDS: usize = 5;

/// Returns the read bandwidth of each round, in bytes per second.
pub fn bandwidth(threads: usize) -> Vec<f64> {
    let (memory, half) = (vec![1_u8; BYTES], BYTES / threads / 2);
    let seconds = rounds(threads, |thread| {
        let (one, other) = memory[2 * thread * half..][..2 * half].split_at(half);
        // This is the C library's memcmp, which reads with the widest instructions and writes nothing.
        black_box(black_box(one) == black_box(other));
    });
    seconds.into_iter().map(|seconds| BYTES as f64 / seconds).collect()
}

/// Returns the products of two bytes per second in each round, with all operands in registers.
pub fn arithmetic(isa: Isa, threads: usize) -> Vec<f64> {
    let seconds = rounds(threads, |_| multiply_at_peak(isa, PRODUCTS));
    seconds.into_iter().map(|seconds| (PRODUCTS * threads as u64) as f64 / seconds).collect()
}

/// Returns the seconds of each round, in which every thread calls `work` with its own number.
fn rounds(threads: usize, work: impl Fn(usize) + Sync) -> Vec<f64> {
    let (barrier, work) = (&Barrier::new(threads + 1), &work);
    std::thread::scope(|scope| {
        for thread in 0..threads {
            scope.spawn(move || {
                for _ in 0..ROUNDS {
                    barrier.wait();
                    work(thread);
                    barrier.wait();
                }
            });
        }
        let round = |_| {
            let started = Instant::now();
            barrier.wait();
            barrier.wait();
            started.elapsed().as_secs_f64()
        };
        (0..ROUNDS).map(round).collect()
    })
}
