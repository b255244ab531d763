//! Bundles, which pack models into one plain tar for a machine without a network. docs/offline.md describes the format.

mod contents;
mod pack;
mod parts;
mod unpack;

use std::path::{Path, PathBuf};

pub use pack::{ExportOptions, export};
pub use unpack::{is_bundle, unpack};

/// The file name that stands for stdin or stdout.
const STREAM: &str = "-";

#[derive(Debug, thiserror::Error)]
pub enum BundleError {
    #[error("{0} is neither a GGUF file nor a bundle; `claw export` makes bundles, and safetensors go by their folder")]
    Foreign(PathBuf),
    #[error("{0} is truncated; copy it again")]
    Truncated(PathBuf),
    #[error("the part {0} is missing; put all parts in one folder")]
    MissingPart(PathBuf),
    #[error("the bundle is damaged or altered: {0}; copy or export it again")]
    Altered(String),
    #[error("the bundle's entry {0:?} points outside the store; do not trust where it came from")]
    Escapes(String),
    #[error("the bundle has format {0}, and this claw reads formats 1 and 2; update claw")]
    Newer(i64),
    #[error("parts of that size would number over {}; give a larger --split", parts::MAX_PARTS)]
    TooManyParts,
    #[error("not every system can hold a file of this name ({0}); `claw import` the model's GGUF, which renames it")]
    OddName(String),
    #[error("a stream cannot be split; name a file with -o")]
    SplitStream,
    #[error("{0} is too large for this disk, which may be FAT32; add --split 4G")]
    TooLarge(PathBuf),
    #[error("{folder} has {free} free, and the bundle needs {needed}; make room, or write it to another disk")]
    Disk { folder: PathBuf, needed: bytesize::Display, free: bytesize::Display },
}

fn is_stream(path: &Path) -> bool {
    path == Path::new(STREAM)
}
