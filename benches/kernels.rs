//! Times each kernel on one thread, with every instruction set that this CPU has.
//!
//! After each benchmark, a line gives its best time as a share of this machine's limit: the time that its bytes would
//! take at the memory's bandwidth, or its products at the arithmetic peak, whichever is longer.

use std::cell::Cell;
use std::time::{Duration, Instant};

use claw::engine::limits;
use claw_kernels::{
    Attention, AttentionInputs, AttentionShape, CacheType, Isa, MatMul, MatMulShape, Strided, WeightType,
};
use criterion::{Criterion, criterion_group, criterion_main};

/// Operands are taken in turn from this much memory, so that they come from no cache.
const POOL_BYTES: usize = 256 << 20;
/// An `f32` has four times the width of a byte, and so a quarter of the products in each instruction.
const FLOAT_COST: usize = 4;

struct Bench<'a> {
    criterion: &'a mut Criterion,
    pool: &'a [u8],
    bytes_per_second: f64,
    products_per_second: f64,
}

impl Bench<'_> {
    fn run(&mut self, name: &str, bytes: usize, products: usize, kernel: impl Fn(&[u8]) -> Vec<f32>) {
        let (best, mut operands) = (Cell::new(Duration::MAX), self.pool.chunks_exact(bytes).cycle());
        self.criterion.bench_function(name, |bencher| {
            bencher.iter(|| {
                let started = Instant::now();
                let output = kernel(operands.next().unwrap());
                best.set(best.get().min(started.elapsed()));
                output
            });
        });
        if best.get() < Duration::MAX {
            let limit = (bytes as f64 / self.bytes_per_second).max(products as f64 / self.products_per_second);
            println!("{name}: {:.0}% of the limit\n", 100.0 * limit / best.get().as_secs_f64());
        }
    }

    fn matrix_products(&mut self, isa: Isa) {
        for (weight_type, tokens) in
            WeightType::ALL.into_iter().flat_map(|it| [1, 8, 32, 256].map(|tokens| (it, tokens)))
        {
            let shape = MatMulShape { weight_type, rows: 4096, columns: 2048, tokens };
            let (name, input) = (format!("{isa}/{weight_type:?}/{tokens} tokens"), floats(tokens * shape.columns));
            let products = shape.rows * shape.columns * tokens;
            self.run(&name, shape.weight_bytes(), products, |weights| MatMul::compute(isa, shape, 1, weights, &input));
        }
    }

    fn attention(&mut self, isa: Isa) {
        let (heads, kv_heads, positions, size) = (32, 8, 1536, 128);
        for (cache_type, tokens) in
            [CacheType::F16, CacheType::Q8_0].into_iter().flat_map(|it| [1, 8, 64].map(|tokens| (it, tokens)))
        {
            let shape = AttentionShape {
                tokens,
                heads,
                kv_heads,
                positions,
                key_size: size,
                value_size: size,
                cache_type,
                scale: 0.1,
            };
            let (queries, mask) = (floats(tokens * heads * size), vec![0; 2 * positions]);
            let (name, head_stride) =
                (format!("{isa}/attention {cache_type:?}/{tokens} tokens"), cache_type.bytes(size));
            let products = FLOAT_COST * tokens * heads * positions * 2 * size;
            self.run(&name, 2 * positions * kv_heads * head_stride, products, |cache| {
                let halves: [_; 2] = cache.split_at(cache.len() / 2).into();
                let [keys, values] =
                    halves.map(|data| Strided { data, row_stride: kv_heads * head_stride, head_stride });
                let queries = Strided { data: &queries, row_stride: heads * size, head_stride: size };
                let mask = Strided { data: &mask, row_stride: 0, head_stride: 0 };
                Attention::compute(isa, shape, 1, AttentionInputs { queries, keys, values, mask })
            });
        }
    }
}

fn floats(count: usize) -> Vec<f32> {
    (0..count).map(|_| fastrand::f32() - 0.5).collect()
}

fn kernels(criterion: &mut Criterion) {
    // Any two of these bytes are a small, normal f16, so they serve as weights, scales, keys and values alike.
    let pattern: Vec<_> = (0..4096).map(|_| fastrand::u8(0x20..0x2c)).collect();
    let (pool, greatest) =
        (pattern.repeat(POOL_BYTES / pattern.len()), |rates: Vec<f64>| rates.into_iter().fold(0.0, f64::max));
    let bytes_per_second = greatest(limits::bandwidth(1));
    for isa in Isa::available() {
        let products_per_second = greatest(limits::arithmetic(isa, 1));
        let mut bench = Bench { criterion, pool: &pool, bytes_per_second, products_per_second };
        bench.matrix_products(isa);
        bench.attention(isa);
    }
}

fn quick() -> Criterion {
    let criterion = Criterion::default().sample_size(10);
    criterion.warm_up_time(Duration::from_millis(200)).measurement_time(Duration::from_secs(1))
}

criterion_group!(name = benches; config = quick(); targets = kernels);
criterion_main!(benches);
