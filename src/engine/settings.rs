//! What a caller can choose about how a model is loaded.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::PromptCacheDir;
use claw_chat::Sampling;

/// How a model is loaded. Unset values are chosen to suit the machine.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Settings {
    /// Context window in tokens, which the conversations in progress share.
    pub window: Option<NonZeroUsize>,
    /// Lets the context window grow when a request needs it, as far as memory and the model allow.
    pub window_grows: bool,
    pub threads: Option<NonZeroUsize>,
    /// `CPU`, or a comma-separated list of GPU names, as `claw devices` prints them.
    pub device: Option<String>,
    /// Layers to put on a GPU, where the build has one. By default, as many as fit.
    pub gpu_layers: Option<u32>,
    /// Number of replies that are decoded at the same time. The default is one; further requests wait.
    pub slots: Option<NonZeroUsize>,
    /// A chat template to use in place of the model's own.
    pub template: Option<PathBuf>,
    /// Uses the generic tool call format instead of the format of the model's family.
    pub generic_calls: bool,
    /// Defaults for the sampling settings that a request leaves unset.
    pub sampling: Sampling,
    /// Defaults in place of `sampling` for a request that thinks.
    pub thinking_sampling: Option<Sampling>,
    pub kv_type: Option<KvType>,
    /// Tuning to use where `threads` and `kv_type` are unset, in place of the default tuning.
    pub tuning: Option<Tuning>,
    /// Disables speculative decoding, so that each token takes its own forward pass.
    pub no_draft: bool,
    /// Leaves all computation on the CPU to llama.cpp, instead of claw's own kernels.
    pub no_kernels: bool,
    /// A smaller model that proposes tokens for speculative decoding, in addition to the built-in sources of drafts.
    pub draft_model: Option<PathBuf>,
    /// The model's multimodal projector (`mmproj`), with which it sees images. It is loaded at the first image.
    pub projector: Option<PathBuf>,
    /// Location of the prompt cache on disk. Without one, no cached prompt outlives the process.
    pub cache_dir: Option<PromptCacheDir>,
}

/// The settings that change nothing but speed, rounding aside.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    pub threads: usize,
    /// Batch size: the most tokens in one pass over the weights.
    pub batch: usize,
    pub flash_attention: bool,
    pub kv_type: KvType,
}

/// The data type of the KV cache.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
pub enum KvType {
    #[serde(rename = "f16")]
    F16,
    /// Half the memory, at a slight loss of precision
    #[serde(rename = "q8_0")]
    #[value(name = "q8_0")]
    Q8,
}

impl std::fmt::Display for Tuning {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { threads, batch, flash_attention, kv_type } = self;
        let kv_type = if *kv_type == KvType::F16 { "f16" } else { "q8_0" };
        let flash = if *flash_attention { ", flash attention" } else { "" };
        write!(out, "threads {threads}, batch {batch}, KV {kv_type}{flash}")
    }
}
