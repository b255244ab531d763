//! Tells `asset!` where the repository's top-level files are. A packaged crate has copies of them, made through the
//! symlinks in `assets`.

fn main() {
    let own = std::path::PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets it"));
    let is_packaged = own.join("Cargo.toml.orig").exists();
    let top = if is_packaged { own.join("assets") } else { own.join("../..") };
    println!("cargo::rustc-env=CLAW_ASSETS={}", top.display());
    println!("cargo::rerun-if-changed=build.rs");
}
