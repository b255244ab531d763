//! Flags shared by every command that loads a model. They override `config.toml`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use claw_engine::store::Store;
use claw_engine::{KvType, PromptCacheDir, Settings};
use claw_home::{Config, Home};

#[derive(Debug, Clone, Default, clap::Args)]
pub struct EngineFlags {
    /// CPU threads [default: one for each performance core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// CPU, or a comma-separated list of GPUs from `claw devices` [default: the best available]
    #[arg(long, value_name = "NAME")]
    device: Option<String>,
    /// Layers to offload to the GPU, in a build with GPU support [default: as many as fit]
    #[arg(long, value_name = "N")]
    gpu_layers: Option<u32>,
    /// Data type of the KV cache [default: f16, if it fits]
    #[arg(long, value_name = "TYPE", ignore_case = true)]
    kv_type: Option<KvType>,
    /// Turn off speculative decoding, which makes decoding slower
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    no_draft: Option<bool>,
    /// Use llama.cpp's CPU kernels instead of claw's own, which is slower
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    no_kernels: Option<bool>,
    /// A smaller model of the same family, so that speculative decoding also covers prose
    #[arg(long, value_name = "MODEL", conflicts_with = "no_draft")]
    pub draft_model: Option<String>,
    /// The projector with which a GGUF file sees images [default: the one pulled with the model]
    #[arg(long, value_name = "FILE")]
    pub mmproj: Option<PathBuf>,
}

impl EngineFlags {
    pub fn settings(&self, window: Option<NonZeroUsize>, config: &Config, home: &Home) -> anyhow::Result<Settings> {
        let draft_model = self.draft_model.as_ref().map(|name| Store::new(home).locate(name)).transpose()?;
        Ok(Settings {
            draft_model: draft_model.map(|file| file.path),
            projector: self.mmproj.as_deref().map(std::path::absolute).transpose()?,
            window: window.or(config.ctx),
            threads: self.threads.or(config.threads),
            device: self.device.clone().or(config.device.clone()),
            gpu_layers: self.gpu_layers.or(config.gpu_layers),
            kv_type: self.kv_type,
            no_draft: self.no_draft.or(config.no_draft).unwrap_or(false) && self.draft_model.is_none(),
            no_kernels: self.no_kernels.or(config.no_kernels).unwrap_or(false),
            cache_dir: Some(PromptCacheDir::of(home, config)),
            ..Settings::default()
        })
    }
}
