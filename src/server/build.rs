//! Lists the files of `web/page`, so that the server embeds them all. A packaged crate has a copy of that folder in
//! `assets`, made through the symlink in that directory.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let own = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets it"));
    let is_packaged = own.join("Cargo.toml.orig").exists();
    let top = if is_packaged { own.join("assets") } else { own.join("../..") };
    let page = top.join("web/page");
    println!("cargo::rustc-env=CLAW_ASSETS={}", top.display());
    println!("cargo::rerun-if-changed={}", page.display());
    let list = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it")).join("page_files.rs");
    fs::write(list, format!("&[{}]", entries(&page, "")?))
}

/// Returns a `(name, bytes)` pair in Rust's syntax for each file under `folder`, with `prefix` before its name.
fn entries(folder: &Path, prefix: &str) -> io::Result<String> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    let mut all = String::new();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if path.is_dir() {
            all += &entries(&path, &format!("{prefix}{name}/"))?;
        } else if !name.starts_with('.') {
            all += &format!("({:?}, include_bytes!({path:?})),\n", format!("{prefix}{name}"));
        }
    }
    Ok(all)
}
