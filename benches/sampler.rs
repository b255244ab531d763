//! Times the sampling of tokens, by replaying a valid tool call on a real vocabulary.

mod common;

use claw::engine::timing::Replay;
use claw::engine::{Engine, Settings};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};

type ReplayFn = fn(&mut Replay) -> usize;

fn sampler(criterion: &mut Criterion) {
    let mut replay = Engine::load(&common::model(), &Settings::default()).unwrap().replay().unwrap();
    criterion.bench_function("grammar/compile", |bencher| bencher.iter(|| replay.compile()));
    criterion.bench_function("grammar/cached", |bencher| bencher.iter(|| replay.compile_cached()));

    let tokens = replay.plain();
    assert!(tokens > 20, "the call has only {tokens} tokens");
    let mut group = criterion.benchmark_group("call");
    group.throughput(Throughput::Elements(tokens as u64)).sample_size(10);
    let ways: [(&str, ReplayFn); 5] = [
        ("plain", Replay::plain),
        ("constrained", Replay::constrained),
        ("rejected", Replay::rejected),
        ("full mask", Replay::full_mask),
        ("draft lookup", Replay::drafted),
    ];
    for (name, way) in ways {
        group.bench_function(name, |bencher| bencher.iter(|| assert_eq!(way(&mut replay), tokens)));
    }
}

criterion_group!(benches, sampler);
criterion_main!(benches);
