//! Replaces a model's context with one whose window has another size.

use std::path::Path;
use std::sync::Mutex;

use llama_cpp_2::model::LlamaModel;

use super::kv_cache::Cache;
use super::prompt_cache::DiskCache;
use super::{AutoConfig, PromptCacheDir, machine};
use claw_util::locked;

/// Memory that growth leaves to other programs, whatever they have taken since the model was loaded.
const SPARED_BYTES: u64 = 256 << 20;

pub struct Resizer<'a> {
    pub model: &'a LlamaModel,
    pub path: &'a Path,
    pub cache_dir: Option<PromptCacheDir>,
    pub sliding_window: Option<usize>,
    /// The settings that the model started with, and those that it runs with.
    pub first: AutoConfig,
    pub current: &'a Mutex<AutoConfig>,
}

impl<'a> Resizer<'a> {
    pub fn window(&self) -> usize {
        locked(self.current).window
    }

    pub fn has_grown(&self) -> bool {
        self.window() > self.first.window
    }

    /// Returns the settings for a larger window that holds `tokens` tokens, or as many as the model may ever have.
    /// Returns `None` if the window is large enough, or cannot grow that far now.
    pub fn larger_for(&self, tokens: usize) -> Option<AutoConfig> {
        let tokens = tokens.min(self.first.max_window);
        self.first.growth.filter(|_| tokens > self.window())?.fit_for(self.first, tokens, self.affordable_bytes())
    }

    /// Returns the largest window that the free memory allows now.
    pub fn largest_now(&self) -> usize {
        self.first.growth.map_or(0, |growth| growth.largest_within(self.affordable_bytes())).max(self.window())
    }

    fn affordable_bytes(&self) -> u64 {
        // A GPU refuses what it cannot allocate, but main memory is promised freely and runs out later.
        match self.first.growth.is_some_and(|growth| growth.is_on_gpu) {
            true => u64::MAX,
            false => machine::memory().available.saturating_sub(SPARED_BYTES) + locked(self.current).bytes,
        }
    }

    /// Replaces `cache` with an empty one that has the settings `fit`, or else the best that can be allocated. Returns
    /// the disk cache that belongs to it.
    pub fn resize(&self, cache: &mut Cache<'a>, fit: AutoConfig) -> Option<DiskCache> {
        let mut replace = |fit: AutoConfig| {
            let new = Cache::new(self.model, fit, self.sliding_window).ok()?;
            (*cache, *locked(self.current)) = (new, fit);
            Some(())
        };
        let before = *locked(self.current);
        // A tiny context takes the old one's place first, so that two large ones are never held at once.
        replace(AutoConfig { window: 1, ..before });
        let off_gpu = (fit.gpus != 0).then_some(AutoConfig { kv_on_gpu: false, ..fit });
        [Some(fit), off_gpu, Some(before), Some(self.first)].into_iter().flatten().find_map(replace);
        let current = *locked(self.current);
        tracing::info!("{}: {current}", self.path.display());
        self.cache_dir.as_ref()?.disk_cache_for(self.path, current)
    }
}
