//! Why a model cannot be loaded.

use std::path::PathBuf;

use bytesize::ByteSize;

use super::store::WrongKind;
use claw_chat_format::ChatFormatError;
use claw_gguf::GgufError;

/// Why a model cannot be loaded. Its text names the file, the cause and the next step.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct LoadError(#[from] Cause);

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error(transparent)]
    File(#[from] GgufError),
    #[error(transparent)]
    ChatFormat(#[from] ChatFormatError),
    #[error(transparent)]
    Kind(#[from] WrongKind),
    #[error("{0} is not a cross-encoder like BERT, the only rerankers that claw runs; `claw list --all` shows one")]
    NoCrossEncoder(PathBuf),
    #[error("{path} is not a chat model: {reason}; `claw list --all` shows some")]
    NotChat { path: PathBuf, reason: &'static str },
    #[error(
        "{path} needs {} of memory with a window of {window} tokens, and {} is available; {}",
        ByteSize(*.needed).display().si(), ByteSize(*.available).display().si(), advice(*.largest)
    )]
    Memory { path: PathBuf, window: usize, needed: u64, available: u64, largest: Option<usize> },
    #[error("{path} cannot be the draft model: {reason}; choose a smaller model of the same family, or none")]
    NoDrafter { path: PathBuf, reason: &'static str },
    #[error("{path} cannot be this model's projector: {reason}; pull the model again, or give --mmproj its own file")]
    Projector { path: PathBuf, reason: String },
    #[error("{setting} is {value}, and the limit is {limit}; choose a lower number")]
    Setting { setting: &'static str, value: usize, limit: usize },
    #[error("the layers that stay off the GPU would not fit the memory; set --gpu-layers to {0} or more")]
    FewLayers(u32),
    #[error("there is no device {name:?}; this build has {known}, and `claw doctor` tells why a GPU is missing")]
    Device { name: String, known: String },
    #[error("llama.cpp cannot load {path}: {reason}; -v shows its log")]
    Refused { path: PathBuf, reason: String },
    #[error("llama.cpp cannot run {path}: {reason}; if the file is damaged, fetch it again")]
    Crashed { path: PathBuf, reason: String },
    #[error("cannot start claw to try {path}: {cause}; if claw was moved, start it again")]
    NoTrial { path: PathBuf, cause: std::io::Error },
}

impl LoadError {
    /// True if loading failed for lack of memory. Each backend words that error differently.
    pub(super) fn is_allocation(&self) -> bool {
        let Cause::Refused { reason, .. } = &self.0 else { return false };
        ["alloc", "out of memory", "outofdevicememory"].iter().any(|words| reason.to_lowercase().contains(words))
    }
}

fn advice(largest: Option<usize>) -> String {
    match largest {
        Some(window) => format!("the largest window that fits is --ctx {window}"),
        None => "close other programs, or choose a smaller model or quantisation".to_owned(),
    }
}
