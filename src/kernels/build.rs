//! Tells the crate whether it is optimised, which `cfg!` cannot see.

fn main() {
    println!("cargo::rustc-env=CLAW_OPT_LEVEL={}", std::env::var("OPT_LEVEL").expect("cargo sets it"));
    println!("cargo::rerun-if-changed=build.rs");
}
