//! Judges a model by its header, before llama.cpp sees it: is it whole, can claw use it, and which window fits?

use std::num::NonZeroUsize;
use std::path::Path;

use llama_cpp_2::LlamaBackendDeviceType;
use llama_cpp_sys_2 as sys;

use super::{Cause, LoadError, Settings, backend, machine};
use crate::gguf::{GgufError, Header, Tensor, Value, parts};

/// Room for an agent's prompt and several files, at a cost that a machine with 8 GB can bear.
const USUAL_WINDOW: usize = 8192;
/// Below this, an agent's prompt leaves no room to work.
const SMALLEST_WINDOW: usize = 2048;
/// llama.cpp allocates its cache in steps of this many tokens.
const WINDOW_STEP: usize = 256;
/// The program, the vocabulary and the buffers of one batch.
const WORKING_BYTES: u64 = 300 << 20;
/// llama.cpp's own limits.
const MAX_THREADS: usize = 512;
const MAX_SLOTS: usize = 64;
const MAX_LAYERS: u64 = 512;
/// llama.cpp's number for the pooling of a reranker.
const RANKING: u64 = 4;
/// An embedding model reads its whole window in one batch, whose buffers grow with the square.
const MAX_EMBEDDING_WINDOW: u64 = 2048;

/// The settings that a model runs with on this machine.
#[derive(Debug, Clone, Copy)]
pub struct Fit {
    pub window: usize,
    pub threads: usize,
    pub slots: usize,
    /// None go to a GPU where there is none.
    pub gpu_layers: u32,
    /// About how much memory it all takes.
    pub bytes: u64,
}

/// What a model asks of the memory.
struct Demand {
    weights: u64,
    per_token: u64,
    trained_window: usize,
}

impl Fit {
    pub fn new(path: &Path, header: &Header, settings: &Settings) -> Result<Self, LoadError> {
        Self::within(machine::memory().available, path, header, settings)
    }

    /// The settings that it would run with in so many bytes.
    pub fn within(memory: u64, path: &Path, header: &Header, settings: &Settings) -> Result<Self, LoadError> {
        let limited = |setting, value: usize, limit| match value {
            _ if value > limit => Err(Cause::Setting { setting, value, limit }),
            _ => Ok(value),
        };
        let threads = limited("--threads", settings.threads.map_or_else(machine::threads, usize::from), MAX_THREADS)?;
        let slots = limited("the number of slots", settings.slots.map_or(1, usize::from), MAX_SLOTS)?;
        let demand = Demand::of(path, header)?;

        let gpus = if settings.gpu_layers == Some(0) { Vec::new() } else { backend::gpus() };
        let gpu_layers = if gpus.is_empty() { 0 } else { settings.gpu_layers.unwrap_or(u32::MAX) };
        // An integrated GPU, as Apple's are too, has no memory but the machine's.
        let has_own_memory = |kind| kind == LlamaBackendDeviceType::Gpu && !cfg!(target_os = "macos");
        let on_gpus: usize = gpus.iter().filter(|gpu| has_own_memory(gpu.device_type)).map(|gpu| gpu.memory_free).sum();
        let window = demand.window(path, settings.window, memory + on_gpus as u64)?;
        Ok(Self { window, threads, slots, gpu_layers, bytes: demand.bytes(window) })
    }
}

impl Demand {
    fn of(path: &Path, header: &Header) -> Result<Self, Cause> {
        let mut weights = whole_weights(path, header)?;
        for part in parts(&path.to_string_lossy()).iter().skip(1).map(Path::new) {
            weights += whole_weights(part, &Header::read(part)?)?;
        }
        let reason = match header.architecture() {
            _ if weights == 0 => Some("it has no weights"),
            _ if header.text("general.type") == Some("adapter") => Some("it is an adapter for another model"),
            _ if header.list("tokenizer.ggml.tokens").is_empty() => Some("it has no vocabulary"),
            "t5" | "t5encoder" => Some("it has an encoder"),
            _ if header.setting("pooling_type").and_then(Value::as_count) == Some(RANKING) => Some("it ranks texts"),
            _ => None,
        };
        if let Some(reason) = reason {
            return Err(Cause::NotChat { path: path.to_owned(), reason });
        }
        let trained = header.setting("context_length").and_then(Value::as_count).filter(|&tokens| tokens > 0);
        let most = if header.embeds() { MAX_EMBEDDING_WINDOW } else { i32::MAX as u64 / 2 };
        let trained_window = trained.unwrap_or(USUAL_WINDOW as u64).min(most) as usize;
        Ok(Self { weights, per_token: cache_bytes_per_token(header), trained_window })
    }

    fn bytes(&self, window: usize) -> u64 {
        self.per_token.saturating_mul(window as u64).saturating_add(self.weights + WORKING_BYTES)
    }

    /// The window that was asked for, or else the usual one, cut down to what is available.
    fn window(&self, path: &Path, asked: Option<NonZeroUsize>, available: u64) -> Result<usize, Cause> {
        let spare_tokens = available.saturating_sub(self.bytes(0)) / self.per_token.max(1);
        let largest = spare_tokens.min(self.trained_window as u64) as usize / WINDOW_STEP * WINDOW_STEP;
        let usual = largest.clamp(SMALLEST_WINDOW, USUAL_WINDOW).min(self.trained_window);
        let window = asked.map_or(usual, usize::from);
        let needed = self.bytes(window);
        if needed > available {
            let largest = (largest > 0).then_some(largest);
            return Err(Cause::Memory { path: path.to_owned(), window, needed, available, largest });
        }
        Ok(window.min(self.trained_window))
    }
}

/// The size of a file's weights, if they are all there.
fn whole_weights(path: &Path, header: &Header) -> Result<u64, GgufError> {
    let end = header.tensors.iter().map(|tensor| tensor.offset.saturating_add(bytes_of(tensor))).max();
    match end {
        Some(end) if header.data_offset.saturating_add(end) > header.file_bytes => {
            Err(GgufError::Truncated(path.to_owned()))
        }
        end => Ok(end.unwrap_or(0)),
    }
}

/// Nothing for a type that ggml does not know, which llama.cpp will then name.
fn bytes_of(tensor: &Tensor) -> u64 {
    if tensor.kind >= sys::GGML_TYPE_COUNT {
        return 0;
    }
    // SAFETY: llama-cpp-2 wraps neither. They read a table, at an index that was just checked.
    let (block, size) = unsafe { (sys::ggml_blck_size(tensor.kind), sys::ggml_type_size(tensor.kind)) };
    tensor.elements().checked_div(block as u64).unwrap_or(0).saturating_mul(size as u64)
}

/// Each attention layer keeps a key and a value for each of its heads, at two bytes a number.
fn cache_bytes_per_token(header: &Header) -> u64 {
    let in_layer = |key: &str, layer: u64| match header.setting(key)? {
        Value::List(layers) => layers.get(layer as usize)?.as_count(),
        all => all.as_count(),
    };
    let setting = |key: &str| in_layer(key, 0);
    // In a hybrid model the other layers are recurrent, and their state does not grow.
    let interval = setting("full_attention_interval").unwrap_or(1).max(1);
    let layers = (0..setting("block_count").unwrap_or(0).min(MAX_LAYERS)).filter(|layer| (layer + 1) % interval == 0);
    let bytes = layers.filter_map(|layer| {
        let heads = in_layer("attention.head_count", layer)?;
        let key = setting("attention.key_length").or_else(|| setting("embedding_length")?.checked_div(heads))?;
        let numbers = key.saturating_add(setting("attention.value_length").unwrap_or(key));
        Some(numbers.saturating_mul(in_layer("attention.head_count_kv", layer).unwrap_or(heads)).saturating_mul(2))
    });
    bytes.fold(0, u64::saturating_add)
}

#[cfg(test)]
mod tests {
    use super::*;

    const GB: u64 = 1_000_000_000;
    const QWEN3_4B: Demand = Demand { weights: 5 * GB / 2, per_token: 147_456, trained_window: 40_960 };

    fn window(asked: usize, available: u64) -> Result<usize, String> {
        QWEN3_4B.window(Path::new("q.gguf"), NonZeroUsize::new(asked), available).map_err(|error| error.to_string())
    }

    fn header(settings: &[(&str, Value)]) -> Header {
        let metadata = settings.iter().map(|(key, value)| (format!("unknown.{key}"), value.clone())).collect();
        Header { metadata, ..Header::default() }
    }

    #[test]
    fn the_default_window_shrinks_to_fit() {
        assert_eq!(window(0, 6 * GB), Ok(8192));
        assert_eq!(window(0, 7 * GB / 2), Ok(4608));
        assert!(window(0, 2 * GB).unwrap_err().contains("smaller model"));
    }

    #[test]
    fn a_window_that_cannot_fit_is_refused_with_the_largest_that_can() {
        let error = window(262_144, 6 * GB).unwrap_err();
        assert!(["q.gguf", "41.5 GB", "6.0 GB", "--ctx 21504"].iter().all(|part| error.contains(part)), "{error}");
        assert_eq!(window(21_504, 6 * GB), Ok(21_504));
        assert!(window(usize::MAX, 6 * GB).is_err());
    }

    #[test]
    fn a_window_is_no_longer_than_the_model_was_trained_for() {
        assert_eq!(window(65_536, 64 * GB), Ok(40_960));
    }

    #[test]
    fn only_attention_layers_count_towards_the_cache() {
        let mut settings = vec![
            ("block_count", Value::Int(36)),
            ("attention.head_count", Value::Int(32)),
            ("attention.head_count_kv", Value::Int(8)),
            ("attention.key_length", Value::Int(128)),
        ];
        assert_eq!(cache_bytes_per_token(&header(&settings)), QWEN3_4B.per_token);
        settings.push(("full_attention_interval", Value::Int(4)));
        assert_eq!(cache_bytes_per_token(&header(&settings)), QWEN3_4B.per_token / 4);
    }
}
