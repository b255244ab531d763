//! What a caller can choose about how a model is loaded.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::PromptCacheDir;
use claw_chat::Sampling;

/// How a model is loaded. What is unset is chosen to suit the machine.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// Tokens that the conversations in progress may take together.
    pub window: Option<NonZeroUsize>,
    pub threads: Option<NonZeroUsize>,
    /// `CPU`, or the names of GPUs between commas, as `claw devices` lists them.
    pub device: Option<String>,
    /// Layers to put on a GPU, where the build has one. By default, as many as fit.
    pub gpu_layers: Option<u32>,
    /// Replies that are written at the same time. By default, one; further requests wait.
    pub slots: Option<NonZeroUsize>,
    /// A chat template to use in place of the model's own.
    pub template: Option<PathBuf>,
    /// Calls are written in the generic format, and not in that of the model's family.
    pub generic_calls: bool,
    /// For what a request leaves unset.
    pub sampling: Sampling,
    pub kv_type: Option<KvType>,
    /// For what is unset above.
    pub tuning: Option<Tuning>,
    /// Each token gets a pass of its own.
    pub no_draft: bool,
    /// A smaller model that guesses too.
    pub draft_model: Option<PathBuf>,
    /// Without one, nothing outlives the process.
    pub cache_dir: Option<PromptCacheDir>,
}

/// The settings that change nothing but speed, rounding aside.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    pub threads: usize,
    /// The most tokens in one pass over the weights.
    pub batch: usize,
    pub flash_attention: bool,
    pub kv_type: KvType,
}

/// How the numbers that stand for a token in the window are stored.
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
