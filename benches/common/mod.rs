//! The model that the benchmarks run on.

use std::path::PathBuf;
use std::process::Command;

const USUAL: &str = "smollm2:135m";

/// Returns the GGUF file in `CLAW_BENCH_MODEL`, or else the one that the tests pull.
pub fn model() -> PathBuf {
    let claw = |arguments: &[&str]| {
        let home = std::env::home_dir().unwrap().join(".cache/claw-tests");
        let output = Command::new(env!("CARGO_BIN_EXE_claw")).args(arguments).env("CLAW_HOME", home).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    std::env::var_os("CLAW_BENCH_MODEL").map(PathBuf::from).unwrap_or_else(|| {
        claw(&["pull", USUAL]);
        claw(&["show", USUAL, "--path"]).trim_end().into()
    })
}
