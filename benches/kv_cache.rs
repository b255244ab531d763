//! Compares the cost of caching and restoring a prompt with that of prefilling it again.

mod common;

use claw::engine::timing::Slot;
use criterion::{Criterion, criterion_group, criterion_main};

const TOKENS: usize = 600;

fn kv_cache(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().unwrap();
    let mut slot = Slot::new(&common::model(), &folder.path().join("prompts"), TOKENS).unwrap();
    let mut group = criterion.benchmark_group(format!("{TOKENS} tokens"));
    group.sample_size(10);
    group.bench_function("prefix match", |bencher| bencher.iter(|| assert_eq!(slot.match_prefix(), TOKENS - 1)));
    group.bench_function("recompute", |bencher| bencher.iter(|| slot.recompute()));
    group.bench_function("reuse", |bencher| bencher.iter(|| slot.reuse()));
    group.bench_function("save", |bencher| bencher.iter(|| slot.save()));
    slot.save();
    group.bench_function("restore and reuse", |bencher| bencher.iter(|| assert_eq!(slot.restore(), TOKENS - 1)));
    (0..3).for_each(|_| _ = slot.evict());
    group.bench_function("add and evict", |bencher| bencher.iter(|| assert_eq!(slot.evict(), 3)));
}

criterion_group!(benches, kv_cache);
criterion_main!(benches);
