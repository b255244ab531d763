//! Seeded fuzzing. A test runs a few cases, or as many as fit in `CLAW_FUZZ_SECONDS` if that is set.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use fastrand::Rng;

/// Bytes that often mean something to a parser.
const SPECIAL: [&[u8]; 14] = [
    b"\0",
    b"\n",
    b"\r\n",
    b"\"",
    b"\\",
    b"\\ud83c",
    b"{",
    b"]",
    b"-1",
    b"1e999",
    b"18446744073709551615",
    &[0xFF; 8],
    "é語".as_bytes(),
    "\u{fdd0}".as_bytes(),
];

/// Calls `case` with the seeds from 0 up, and names the seed that fails.
pub fn fuzz(quick_cases: u64, mut case: impl FnMut(&mut Rng)) {
    let time = std::env::var("CLAW_FUZZ_SECONDS").ok().map(|seconds| Duration::from_secs(seconds.parse().unwrap()));
    let (started, mut slowest, mut seed) = (Instant::now(), (Duration::ZERO, 0), 0);
    while time.map_or(seed < quick_cases, |time| started.elapsed() < time) {
        let case_started = Instant::now();
        let outcome = catch_unwind(AssertUnwindSafe(|| case(&mut Rng::with_seed(seed))));
        assert!(outcome.is_ok(), "the seed {seed} fails");
        (slowest, seed) = (slowest.max((case_started.elapsed(), seed)), seed + 1);
    }
    println!("{seed} cases; the slowest took {:?}, with the seed {}", slowest.0, slowest.1);
}

/// Returns `sample` with a few random changes.
pub fn mutated(sample: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..random.usize(1..5) {
        let start = random.usize(..=bytes.len());
        let span = start..bytes.len().min(start + random.usize(..12));
        let special = SPECIAL[random.usize(..SPECIAL.len())];
        let (span, new) = match random.u8(..6) {
            0 | 1 if start < bytes.len() => (start..start + 1, vec![bytes[start] ^ 1 << random.u8(..8)]),
            2 => (start..start, special.to_vec()),
            3 => (start..bytes.len().min(start + special.len()), special.to_vec()),
            4 => (span, sample[random.usize(..=sample.len())..].iter().copied().take(random.usize(..60)).collect()),
            _ => (span.clone(), bytes[span].repeat(random.choice([0, 0, 2, 200]).unwrap())),
        };
        bytes.splice(span, new);
    }
    bytes
}

pub fn mutated_text(sample: &str, random: &mut Rng) -> String {
    String::from_utf8_lossy(&mutated(sample.as_bytes(), random)).into_owned()
}
