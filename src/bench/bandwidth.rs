//! Measures memory read bandwidth. Decoding a token reads all the weights, so the bandwidth limits decode speed.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::Instant;

/// Size of the test buffer, chosen to be far larger than a CPU's caches.
const BYTES: usize = 512 << 20;
const ROUNDS: usize = 5;

/// Returns the bandwidth of each round, in bytes per second.
pub fn measure(threads: usize) -> Vec<f64> {
    let (memory, barrier) = (vec![1_u8; BYTES], Barrier::new(threads + 1));
    std::thread::scope(|scope| {
        for share in memory.chunks_exact(BYTES / threads / 2 * 2).take(threads) {
            let (barrier, (one, other)) = (&barrier, share.split_at(share.len() / 2));
            scope.spawn(move || {
                for _ in 0..ROUNDS {
                    barrier.wait();
                    // This is the C library's memcmp, which reads with the widest instructions and writes nothing.
                    black_box(black_box(one) == black_box(other));
                    barrier.wait();
                }
            });
        }
        let round = |_| {
            let started = Instant::now();
            barrier.wait();
            barrier.wait();
            BYTES as f64 / started.elapsed().as_secs_f64()
        };
        (0..ROUNDS).map(round).collect()
    })
}
