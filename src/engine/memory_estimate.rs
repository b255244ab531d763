//! Estimates a model's memory use from its header. It also detects a file that is truncated or is not a chat model.

use std::path::Path;

use llama_cpp_sys_2 as sys;

use super::{Cause, KvType, Tuning, kernels};
use claw_gguf::{GgufError, Header, Tensor, Value, parts};

/// Memory for the program, the vocabulary and the buffers of one batch.
const WORKING_BYTES: u64 = 300 << 20;
/// llama.cpp allocates its cache in steps of this many tokens.
const WINDOW_STEP: u64 = 256;
const MAX_LAYERS: u64 = 512;
/// Largest context window for an embedding model. It evaluates its whole window in one batch, whose buffers grow
/// quadratically.
const MAX_EMBEDDING_WINDOW: u64 = 2048;
/// Context window that is assumed if the header gives none.
const LIKELY_WINDOW: u64 = 8192;
/// Number of values in a `q8_0` block. Each block takes two more bytes for its scale.
const Q8_BLOCK: u64 = 32;

#[derive(Debug, Clone, Copy)]
pub struct MemoryEstimate {
    pub weights: u64,
    /// Number of values that the KV cache stores per token.
    pub per_token: u64,
    pub heads: u64,
    pub layers: u64,
    pub trained_window: usize,
    /// True if the KV cache can be stored as `q8_0`.
    pub can_shrink: bool,
    /// True if claw's kernel computes this model's attention.
    pub has_attention_kernel: bool,
    /// True if claw's kernels would use the weights as the file stores them.
    pub is_read_in_place: bool,
}

impl MemoryEstimate {
    pub(super) fn of(path: &Path, header: &Header) -> Result<Self, Cause> {
        let mut weights = whole_weights(path, header)?;
        let mut is_read_in_place = kernels::reads_in_place(header);
        for part in parts(&path.to_string_lossy()).iter().skip(1).map(Path::new) {
            let header = Header::read(part)?;
            weights += whole_weights(part, &header)?;
            is_read_in_place &= kernels::reads_in_place(&header);
        }
        let reason = match header.architecture() {
            _ if weights == 0 => Some("it has no weights"),
            _ if header.text("general.type") == Some("adapter") => Some("it is an adapter for another model"),
            "whisper" => Some("it transcribes speech"),
            _ if header.list("tokenizer.ggml.tokens").is_empty() => Some("it has no vocabulary"),
            "t5" | "t5encoder" => Some("it has an encoder"),
            _ => None,
        };
        match reason {
            Some(reason) => Err(Cause::NotChat { path: path.to_owned(), reason }),
            None => Ok(Self { is_read_in_place, ..Self::with_weights(weights, header) }),
        }
    }

    /// Returns an estimate for a typical model of this size, for use before its header is fetched. It assumes the shape
    /// of the smaller Qwen3 models.
    pub fn typical(weights: u64) -> Self {
        let layers = (weights / 30_000_000).clamp(6, 36);
        Self {
            weights,
            per_token: layers * 2048,
            heads: 32,
            layers,
            trained_window: 32_768,
            can_shrink: true,
            has_attention_kernel: true,
            is_read_in_place: true,
        }
    }

    fn with_weights(weights: u64, header: &Header) -> Self {
        let in_layer = |key: &str, layer: u64| match header.setting(key)? {
            Value::List(layers) => layers.get(layer as usize)?.as_count(),
            all => all.as_count(),
        };
        let setting = |key: &str| in_layer(key, 0);
        let trained = setting("context_length").filter(|&tokens| tokens > 0).unwrap_or(LIKELY_WINDOW);
        let most = if header.embeds() { MAX_EMBEDDING_WINDOW } else { i32::MAX as u64 / 2 };
        let (layers, trained_window) =
            (setting("block_count").unwrap_or(0).min(MAX_LAYERS), trained.min(most) as usize);
        let mut estimate = Self {
            per_token: 0,
            heads: 0,
            layers,
            trained_window,
            can_shrink: !header.embeds(),
            ..Self::typical(weights)
        };
        // In a hybrid model the other layers are recurrent, and their state does not grow.
        let interval = setting("full_attention_interval").unwrap_or(1).max(1);
        for layer in (0..layers).filter(|layer| (layer + 1) % interval == 0) {
            let heads = in_layer("attention.head_count", layer).unwrap_or(0);
            let key = setting("attention.key_length").or_else(|| setting("embedding_length")?.checked_div(heads));
            let (key, value) = (key.unwrap_or(0), setting("attention.value_length").or(key).unwrap_or(0));
            let kept = in_layer("attention.head_count_kv", layer).unwrap_or(heads);
            estimate.per_token = estimate.per_token.saturating_add(key.saturating_add(value).saturating_mul(kept));
            estimate.heads = estimate.heads.max(heads);
            estimate.can_shrink &= key % Q8_BLOCK == 0 && value % Q8_BLOCK == 0;
        }
        // The kernel needs the same head sizes as a quantised cache.
        Self { has_attention_kernel: estimate.can_shrink && kernels::has_plain_attention(header), ..estimate }
    }

    pub fn bytes(&self, window: usize, tuning: Tuning) -> u64 {
        let kept = match tuning.kv_type {
            KvType::F16 => self.per_token.saturating_mul(2),
            KvType::Q8 => (self.per_token / Q8_BLOCK).saturating_mul(Q8_BLOCK + 2),
        };
        // Without flash attention, there is a score for each combination of head, batch token and window token.
        let scores = if tuning.flash_attention { 0 } else { self.heads.saturating_mul(tuning.batch as u64 * 4) };
        kept.saturating_add(scores).saturating_mul(window as u64).saturating_add(self.weights + WORKING_BYTES)
    }

    /// Returns the largest context window that fits in `bytes` of memory.
    pub fn window_within(&self, bytes: u64, tuning: Tuning) -> usize {
        let fixed = self.bytes(0, tuning);
        let tokens = bytes.saturating_sub(fixed) / (self.bytes(1, tuning) - fixed).max(1);
        (tokens / WINDOW_STEP * WINDOW_STEP).min(self.trained_window as u64) as usize
    }
}

/// Returns the size of a file's weights, or an error if the file is truncated.
pub fn whole_weights(path: &Path, header: &Header) -> Result<u64, GgufError> {
    let end = header.tensors.iter().map(|tensor| tensor.offset.saturating_add(bytes_of(tensor))).max();
    match end {
        Some(end) if header.data_offset.saturating_add(end) > header.file_bytes => {
            Err(GgufError::Truncated(path.to_owned()))
        }
        end => Ok(end.unwrap_or(0)),
    }
}

/// Returns the size of a tensor. It is 0 for a type that ggml does not know, which llama.cpp will report on loading.
fn bytes_of(tensor: &Tensor) -> u64 {
    // On Windows a C enum is signed.
    let kind = tensor.kind as sys::ggml_type;
    if !(0..sys::GGML_TYPE_COUNT).contains(&kind) {
        return 0;
    }
    // SAFETY: llama-cpp-2 wraps neither. They read a table, at an index that was just checked.
    let (block, size) = unsafe { (sys::ggml_blck_size(kind), sys::ggml_type_size(kind)) };
    tensor.elements().checked_div(block as u64).unwrap_or(0).saturating_mul(size as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn estimate(settings: &[(&str, i64)]) -> MemoryEstimate {
        let metadata = settings.iter().map(|&(key, value)| (format!("unknown.{key}"), Value::Int(value))).collect();
        MemoryEstimate::with_weights(1, &Header { metadata, ..Header::default() })
    }

    #[test]
    fn only_attention_layers_count_towards_the_cache() {
        let mut settings = vec![
            ("block_count", 36),
            ("attention.head_count", 32),
            ("attention.head_count_kv", 8),
            ("attention.key_length", 128),
        ];
        assert_eq!((estimate(&settings).per_token, estimate(&settings).can_shrink), (73_728, true));
        settings.push(("full_attention_interval", 4));
        assert_eq!(estimate(&settings).per_token, 73_728 / 4);
        settings.push(("attention.value_length", 80));
        assert!(!estimate(&settings).can_shrink);
    }
}
