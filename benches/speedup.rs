//! Prints the speed of claw's kernels as a ratio to llama.cpp's own, on one model and in one process.
//!
//! The two take turns, since a machine's speed drifts, and a result is the median of the rounds' ratios. llama.cpp is
//! timed with and without flash attention in the first round, and keeps the faster for that kind of work.
//! `CLAW_BENCH_ROUNDS` sets the number of rounds, and `CLAW_BENCH_ONLY` is a regex for the names of the work.

mod common;

use std::num::NonZeroUsize;

use claw::engine::timing::Batches;
use claw::engine::{KvType, Settings, Tuning, kernels, machine};

/// A name, the tokens already in the KV cache, the tokens of a step, and the number of steps.
const WORK: [(&str, usize, usize, usize); 7] = [
    ("decode at depth 0", 0, 1, 12),
    ("decode at depth 1,500", 1500, 1, 12),
    ("decode at depth 6,000", 6000, 1, 8),
    ("a batch of 8", 0, 8, 4),
    ("a batch of 32", 0, 32, 2),
    ("prefill of 256", 0, 256, 1),
    ("prefill of 1,500", 0, 1500, 1),
];

fn main() {
    let (model, threads) = (common::model(), machine::threads());
    let rounds = std::env::var("CLAW_BENCH_ROUNDS").map_or(5, |rounds| rounds.parse().unwrap());
    let only = regex::Regex::new(&std::env::var("CLAW_BENCH_ONLY").unwrap_or_default()).unwrap();
    let load = |no_kernels, flash_attention| {
        let tuning = Some(Tuning { threads, batch: 256, flash_attention, kv_type: KvType::F16 });
        let settings = Settings { window: NonZeroUsize::new(6144), gpu_layers: Some(0), ..Settings::default() };
        let mut batches = Batches::new(&model, &Settings { no_kernels, tuning, ..settings }).unwrap();
        batches.time(0, 4, 1);
        batches
    };
    let (mut own, mut peers) = (load(false, true), [load(true, false), load(true, true)]);

    println!("{}, {threads} threads, kernels: {}", machine::processor(), kernels::describe(kernels::best()));
    println!("{:24}{:>12}{:>12}{:>8}  range", "tokens a second", "claw", "llama.cpp", "ratio");
    for (name, depth, tokens, steps) in WORK.into_iter().filter(|(name, ..)| only.is_match(name)) {
        let speed = |batches: &mut Batches| (tokens * steps) as f64 / batches.time(depth, tokens, steps).as_secs_f64();
        let [plain, flash] = peers.each_mut().map(speed);
        let (peer, mut peer_speeds) = (&mut peers[usize::from(flash > plain)], vec![flash.max(plain)]);
        let mut own_speeds = vec![speed(&mut own)];
        for _ in 1..rounds {
            peer_speeds.push(speed(peer));
            own_speeds.push(speed(&mut own));
        }
        let ratios = own_speeds.iter().zip(&peer_speeds).map(|(own, peer)| own / peer).collect();
        let [[_, own, _], [_, peer, _], [least, ratio, most]] = [own_speeds, peer_speeds, ratios].map(summary);
        println!("{name:24}{own:12.1}{peer:12.1}{ratio:8.2}  {least:.2} to {most:.2}");
    }
}

/// Returns the minimum, the median and the maximum.
fn summary(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    let last = values.len() - 1;
    [values[0], (values[last / 2] + values[last.div_ceil(2)]) / 2.0, values[last]]
}
