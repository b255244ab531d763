//! Prints how far a quantised model's predictions are from those of its f16 file, with claw's kernels and with
//! llama.cpp's. It needs `CLAW_BENCH_MODEL`, `CLAW_BENCH_F16_MODEL` and a text file in `CLAW_BENCH_TEXT`.

mod common;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use claw::engine::Settings;
use claw::engine::timing::{Batches, divergence};

const TOKENS: usize = 768;

fn main() {
    let [Some(exact), Some(text)] = ["CLAW_BENCH_F16_MODEL", "CLAW_BENCH_TEXT"].map(std::env::var_os) else {
        return println!("skipped: set CLAW_BENCH_F16_MODEL and CLAW_BENCH_TEXT to measure the divergence");
    };
    let text = std::fs::read_to_string(text).unwrap();
    let logprobs = |model: &Path, no_kernels| {
        let settings = Settings { window: NonZeroUsize::new(TOKENS), gpu_layers: Some(0), ..Settings::default() };
        Batches::new(model, &Settings { no_kernels, ..settings }).unwrap().logprobs(&text, TOKENS)
    };
    let (reference, model) = (logprobs(&PathBuf::from(exact), true), common::model());
    let [own, llama] = [false, true].map(|no_kernels| divergence(&reference, &logprobs(&model, no_kernels)));
    println!(
        "mean KL divergence over {} tokens: claw {own:.5}, llama.cpp {llama:.5}, ratio {:.3}",
        reference.len(),
        own / llama
    );
}
