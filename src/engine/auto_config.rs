//! Chooses a model's settings for this machine, before llama.cpp loads the model.

use std::num::NonZeroUsize;
use std::path::Path;

use llama_cpp_2::model::LlamaModel;

use super::devices::{self, Kind};
use super::growth::Growth;
use super::kernels::{self, Compute, Isa};
use super::memory_estimate::MemoryEstimate;
use super::{Cause, KvType, LoadError, Settings, Tuning, backend, machine, vision};
use claw_gguf::{Header, Value};

/// Default context window. It holds an agent's prompt and several files, and suits a machine with 8 GB of memory.
const USUAL_WINDOW: usize = 8192;
/// Smallest context window that is chosen automatically. Below it, an agent's prompt leaves no room to work.
const SMALLEST_WINDOW: usize = 2048;
/// Number of KV cache values per token and layer from which llama.cpp's flash attention on a CPU is several times
/// slower in small batches.
const WIDE_LAYER: u64 = 2048;
/// Default batch size on a CPU. Each batch is one pass over the weights, and work can be cancelled, and progress shown,
/// only between batches.
const CPU_BATCH: usize = 256;
const GPU_BATCH: usize = 512;
/// Smallest batch size. It is enough for the longest speculative draft, and for one token per slot.
const SMALLEST_BATCH: usize = 64;
/// llama.cpp's own limits on the number of threads and of slots.
const MAX_THREADS: usize = 512;
const MAX_SLOTS: usize = 64;
/// GPU memory that is set aside for the driver and the batch buffers.
const GPU_RESERVE: u64 = 768 << 20;
/// Fewest GPU layers that are worth another load after a failed allocation.
const WORTHWHILE_LAYERS: u32 = 3;

/// The settings that a model runs with on this machine.
#[derive(Debug, Clone, Copy)]
pub struct AutoConfig {
    pub window: usize,
    /// The size that the context window starts with, and to which it may grow. Both equal `window` if that is fixed.
    pub first_window: usize,
    pub max_window: usize,
    pub growth: Option<Growth>,
    pub slots: usize,
    pub tuning: Tuning,
    /// Number of layers to offload to a GPU: 0 if there is no GPU, and `u32::MAX` for all layers.
    pub gpu_layers: u32,
    /// Bit mask of the GPUs that get layers, by their index in llama.cpp's device list.
    pub gpus: u64,
    /// False if the KV cache is in main memory even for the layers on a GPU.
    pub kv_on_gpu: bool,
    /// Number of layers in the model, including its output layer.
    pub layers: u32,
    /// Fewest layers that must be on a GPU for the rest to fit in main memory.
    pub fewest_gpu_layers: u32,
    /// Estimated total memory use with these settings.
    pub bytes: u64,
    /// The instruction set of claw's kernels, or `None` if llama.cpp computes everything.
    pub kernels: Option<Isa>,
    /// True if the kernels would use the weights as the file stores them.
    pub is_read_in_place: bool,
}

/// The memory and the GPUs that a model may use.
#[derive(Clone, Copy)]
struct MemoryBudget {
    memory: u64,
    /// All of the main memory, free or not.
    total_memory: u64,
    gpus: u64,
    /// Free memory of the discrete GPUs. Integrated GPUs, including Apple's, use main memory and add nothing here.
    gpu_memory: u64,
}

impl AutoConfig {
    pub fn new(path: &Path, header: &Header, settings: &Settings) -> Result<Self, LoadError> {
        Self::within(machine::memory().available, path, header, settings)
    }

    /// Returns the settings that the model would run with if `memory` bytes of main memory were available.
    pub fn within(memory: u64, path: &Path, header: &Header, settings: &Settings) -> Result<Self, LoadError> {
        let mut estimate = MemoryEstimate::of(path, header)?;
        estimate.weights += settings.projector.as_deref().map_or(Ok(0), vision::memory_for)?;
        Ok(Self::choose(path, estimate, MemoryBudget::of(memory, settings)?, settings)?)
    }

    /// Estimates the settings for a model of which only the size of the `weights` is known.
    pub fn likely(name: &str, weights: u64, settings: &Settings) -> Result<Self, LoadError> {
        let budget = MemoryBudget::of(machine::memory().available, settings)?;
        Ok(Self::choose(Path::new(name), MemoryEstimate::typical(weights), budget, settings)?)
    }

    fn choose(path: &Path, estimate: MemoryEstimate, budget: MemoryBudget, settings: &Settings) -> Result<Self, Cause> {
        let limited = |setting, value: usize, limit| match value {
            _ if value > limit => Err(Cause::Setting { setting, value, limit }),
            _ => Ok(value),
        };
        let kernels = kernels::best().filter(|_| budget.gpus == 0 && !settings.no_kernels);
        let fastest = fastest(estimate, budget.gpus != 0, kernels.is_some(), settings);
        limited("--threads", fastest.threads, MAX_THREADS)?;
        let slots = limited("the number of slots", settings.slots.map_or(1, usize::from), MAX_SLOTS)?;

        // Each of `fastest`, `flash` and `smallest` needs less memory than the one before, and is slower or less exact.
        let flash = Tuning { flash_attention: true, ..fastest };
        let may_shrink = estimate.can_shrink && settings.kv_type.is_none();
        let smallest = Tuning { kv_type: if may_shrink { KvType::Q8 } else { flash.kv_type }, ..flash };
        let available = budget.memory + budget.gpu_memory;
        let largest = estimate.window_within(available, smallest);
        let usual = if largest < USUAL_WINDOW.min(estimate.trained_window) {
            largest.max(SMALLEST_WINDOW)
        } else {
            USUAL_WINDOW
        };
        let asked = settings.window.map_or(usual.min(estimate.trained_window), NonZeroUsize::get);
        let Some(tuning) = [fastest, flash, smallest].into_iter().find(|&it| estimate.bytes(asked, it) <= available)
        else {
            let (needed, largest) = (estimate.bytes(asked, smallest), (largest > 0).then_some(largest));
            return Err(Cause::Memory { path: path.to_owned(), window: asked, needed, available, largest });
        };
        let window = asked.min(estimate.trained_window);
        let bytes = estimate.bytes(window, tuning);
        let layer_bytes = (bytes / estimate.layers.max(1)).max(1);
        let fewest_gpu_layers = bytes.saturating_sub(budget.memory).div_ceil(layer_bytes) as u32;
        let gpu_layers = match settings.gpu_layers {
            _ if budget.gpus == 0 => 0,
            Some(layers) if layers < fewest_gpu_layers => return Err(Cause::FewLayers(fewest_gpu_layers)),
            Some(layers) => layers,
            None if budget.gpu_memory == 0 || bytes + GPU_RESERVE <= budget.gpu_memory => u32::MAX,
            None => (budget.gpu_memory.saturating_sub(GPU_RESERVE) / layer_bytes) as u32,
        };
        let flash = Tuning { flash_attention: true, ..tuning };
        let growth = Growth {
            estimate,
            max_bytes: bytes + budget.spare(bytes),
            session_bytes: (budget.total_memory / 2).max(budget.gpu_memory),
            is_on_gpu: budget.gpu_memory > 0,
            tunings: [tuning, flash, smallest],
        };
        let growth = Some(growth).filter(|growth| settings.window_grows && growth.max_window() > window);
        Ok(Self {
            window,
            first_window: window,
            max_window: growth.map_or(window, |growth| growth.max_window()),
            growth,
            kv_on_gpu: true,
            slots,
            tuning,
            gpu_layers,
            gpus: budget.gpus,
            layers: estimate.layers as u32 + 1,
            fewest_gpu_layers,
            bytes,
            kernels,
            is_read_in_place: estimate.is_read_in_place,
        })
    }

    pub(super) fn compute(&self) -> Compute {
        self.kernels.map_or(Compute::Llama, |isa| Compute::Kernels { isa, threads: self.tuning.threads })
    }

    /// True if the model's file is mapped instead of read. llama.cpp repacks the weights that it multiplies on a CPU,
    /// and if their file were mapped too, they would be resident twice.
    pub(super) fn maps_weights(&self) -> bool {
        self.gpu_layers == u32::MAX || self.kernels.is_some() && self.is_read_in_place
    }

    /// Returns the indices of the devices to load the model on. A GPU speeds up prefill even if it holds no layers.
    pub(super) fn devices(&self) -> Vec<usize> {
        (0..u64::BITS as usize).filter(|index| self.gpus >> index & 1 == 1).collect()
    }

    /// Calls `load`, and retries with fewer layers on the GPU for as long as allocation fails.
    pub(super) fn load<T>(mut self, mut load: impl FnMut(Self) -> Result<T, LoadError>) -> Result<T, LoadError> {
        loop {
            let tried = self.gpu_layers.min(self.layers);
            let fewer = Some(tried * 2 / 3).filter(|&layers| layers >= WORTHWHILE_LAYERS).unwrap_or(0);
            match load(self) {
                Err(error) if self.gpus != 0 && error.is_allocation() && fewer >= self.fewest_gpu_layers => {}
                outcome => return outcome,
            }
            eprintln!("warning: the GPU cannot allocate {tried} layers, so claw tries {fewer}");
            (self.gpu_layers, self.gpus) = (fewer, if fewer == 0 { 0 } else { self.gpus });
        }
    }

    /// Adjusts the settings for facts that are known only after the model is loaded.
    pub(super) fn for_model(self, model: &LlamaModel) -> Self {
        // A recurrent layer stacks its slots' inputs, and llama.cpp's AMX kernel then reads past the weights.
        let has_one_slot = is_recurrent(model) && backend::features().concat().contains("AMX");
        Self { slots: if has_one_slot { 1 } else { self.slots }, ..self }
    }
}

impl MemoryBudget {
    fn of(memory: u64, settings: &Settings) -> Result<Self, Cause> {
        let mut gpus = devices::choose(&devices::gpus(), settings.device.as_deref())?;
        gpus.retain(|gpu| settings.gpu_layers != Some(0) && gpu.index < u64::BITS as usize);
        let gpu_memory = gpus.iter().filter(|gpu| gpu.kind == Kind::Discrete).map(|gpu| gpu.free_bytes).sum();
        Ok(Self {
            memory,
            total_memory: machine::memory().total,
            gpus: gpus.iter().map(|gpu| 1 << gpu.index).sum(),
            gpu_memory,
        })
    }

    /// Returns the memory that the KV cache of a model of `bytes` bytes can grow into. An eighth of the main memory is
    /// left to other programs, such as the client.
    fn spare(&self, bytes: u64) -> u64 {
        let on_gpu = self.gpu_memory.saturating_sub(GPU_RESERVE);
        (self.memory / 8 * 7).saturating_sub(bytes.saturating_sub(on_gpu)).max(on_gpu.saturating_sub(bytes))
    }
}

/// Returns the tuning to try first. Explicit settings win over the tuning measured on this machine, which wins over the
/// defaults that are fastest on most machines.
fn fastest(estimate: MemoryEstimate, has_gpu: bool, has_kernels: bool, settings: &Settings) -> Tuning {
    let batch = if has_gpu { GPU_BATCH } else { CPU_BATCH };
    let flash_attention =
        has_gpu || has_kernels && estimate.has_attention_kernel || estimate.per_token < WIDE_LAYER * estimate.layers;
    let usual = || Tuning { threads: machine::threads(), batch, flash_attention, kv_type: KvType::F16 };
    let tuning = settings.tuning.unwrap_or_else(usual);
    let kv_type = if estimate.can_shrink { settings.kv_type.unwrap_or(tuning.kv_type) } else { KvType::F16 };
    Tuning {
        threads: settings.threads.map_or(tuning.threads.max(1), usize::from),
        batch: tuning.batch.max(if settings.projector.is_some() { vision::SMALLEST_BATCH } else { SMALLEST_BATCH }),
        // llama.cpp can read a quantised value cache only with flash attention.
        flash_attention: tuning.flash_attention || kv_type == KvType::Q8,
        kv_type,
    }
}

pub fn is_recurrent(model: &LlamaModel) -> bool {
    model.is_recurrent() || model.is_hybrid()
}

/// Returns the size of the model's sliding attention window in tokens, or `None` if every layer sees the whole context.
pub fn sliding_window(header: &Header) -> Option<usize> {
    header.setting("attention.sliding_window").and_then(Value::as_count).filter(|&it| it > 0).map(|it| it as usize)
}

impl std::fmt::Display for AutoConfig {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "window {}, {}", self.window, self.tuning)?;
        match self.gpu_layers {
            0 => Ok(()),
            u32::MAX => write!(out, ", GPU"),
            layers => write!(out, ", {layers} layers on the GPU"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GB: u64 = 1_000_000_000;
    const QWEN3_4B: MemoryEstimate = MemoryEstimate {
        weights: 5 * GB / 2,
        per_token: 73_728,
        heads: 32,
        layers: 36,
        trained_window: 40_960,
        can_shrink: true,
        has_attention_kernel: true,
        is_read_in_place: true,
    };

    fn fit(asked: usize, memory: u64, gpu_memory: u64) -> Result<String, String> {
        let settings = Settings {
            window: NonZeroUsize::new(asked),
            threads: NonZeroUsize::new(2),
            no_kernels: true,
            ..Settings::default()
        };
        let fit = AutoConfig::choose(
            Path::new("q.gguf"),
            QWEN3_4B,
            MemoryBudget { memory, total_memory: memory / 3 * 4, gpus: gpu_memory.min(1), gpu_memory },
            &settings,
        );
        fit.map(|fit| fit.to_string().replace(", threads 2", "")).map_err(|error| error.to_string())
    }

    #[test]
    fn precision_is_given_up_before_the_window_shrinks() {
        assert_eq!(fit(0, 6 * GB, 0).unwrap(), "window 8192, batch 256, KV f16");
        assert_eq!(fit(0, 41 * GB / 10, 0).unwrap(), "window 8192, batch 256, KV f16, flash attention");
        assert_eq!(fit(0, 7 * GB / 2, 0).unwrap(), "window 8192, batch 256, KV q8_0, flash attention");
        assert_eq!(fit(0, 16 * GB / 5, 0).unwrap(), "window 4864, batch 256, KV q8_0, flash attention");
        assert!(fit(0, 2 * GB, 0).unwrap_err().contains("smaller model"));
    }

    #[test]
    fn the_kernels_bring_flash_attention_and_mapped_weights_except_beside_a_gpu() {
        let choose = |gpus| {
            let budget = MemoryBudget { memory: 6 * GB, total_memory: 8 * GB, gpus, gpu_memory: gpus * 2 * GB };
            AutoConfig::choose(Path::new("q.gguf"), QWEN3_4B, budget, &Settings::default()).unwrap()
        };
        let has_kernels = kernels::best().is_some();
        assert_eq!((choose(0).tuning.flash_attention, choose(0).maps_weights()), (has_kernels, has_kernels));
        assert_eq!((choose(1).kernels, choose(1).maps_weights()), (None, false));
    }

    #[test]
    fn a_window_that_cannot_fit_is_refused_with_the_largest_that_can() {
        let error = fit(262_144, 5 * GB, 0).unwrap_err();
        assert!(["q.gguf", "23.3 GB", "5.0 GB", "--ctx 27648"].iter().all(|part| error.contains(part)), "{error}");
        assert!(
            fit(27_648, 5 * GB, 0).is_ok() && fit(27_904, 5 * GB, 0).is_err() && fit(usize::MAX, 6 * GB, 0).is_err()
        );
    }

    #[test]
    fn a_window_grows_within_the_memory_and_is_quantised_from_the_start_where_a_session_would_need_that() {
        let grown = |memory: u64, tokens: usize| {
            let (settings, budget) = (
                Settings { window_grows: true, ..Settings::default() },
                MemoryBudget { memory, total_memory: memory / 3 * 4, gpus: 0, gpu_memory: 0 },
            );
            let first = AutoConfig::choose(Path::new("q.gguf"), QWEN3_4B, budget, &settings).unwrap();
            let fit = first.growth?.fit_for(first, tokens, u64::MAX)?;
            assert!(first.window == 8192 && fit.window <= first.max_window && fit.bytes < memory);
            Some((fit.window, fit.tuning.kv_type))
        };
        assert_eq!(grown(20 * GB, 12_000), Some((16_384, KvType::F16)));
        assert_eq!(grown(20 * GB, 40_000), Some((40_960, KvType::F16)));
        assert_eq!(grown(6 * GB, 12_000), Some((16_384, KvType::Q8)));
        assert_eq!(grown(6 * GB, 30_000), Some((30_976, KvType::Q8)));
        assert_eq!((grown(6 * GB, 31_000), grown(20 * GB, 41_000)), (None, None));
    }

    #[test]
    fn a_window_is_no_longer_than_the_model_was_trained_for() {
        assert!(fit(65_536, 64 * GB, 0).unwrap().starts_with("window 40960"));
    }

    #[test]
    fn only_a_failed_allocation_leads_to_fewer_layers() {
        let tries = |reason: &str, most: u32| {
            let budget = MemoryBudget { memory: 6 * GB, total_memory: 8 * GB, gpus: 0b10, gpu_memory: 8 * GB };
            let (fit, mut tried) =
                (AutoConfig::choose(Path::new("q"), QWEN3_4B, budget, &Settings::default()).unwrap(), vec![]);
            let outcome = fit.load(|fit| {
                tried.push((fit.gpu_layers, fit.devices()));
                let refusal = || Cause::Refused { path: "q".into(), reason: reason.into() }.into();
                (fit.gpu_layers < most).then_some(()).ok_or_else(refusal)
            });
            (outcome.is_ok(), tried.len(), tried.pop().unwrap())
        };
        assert_eq!(tries("failed to allocate Vulkan0 buffer", 20), (true, 3, (16, vec![1])));
        assert_eq!(tries("cudaMalloc failed: out of memory", 0), (false, 7, (0, vec![])));
        assert_eq!(tries("unknown architecture", 20), (false, 1, (u32::MAX, vec![1])));
    }

    #[test]
    fn a_gpu_gets_the_layers_that_it_has_room_for() {
        assert!(fit(0, 6 * GB, 8 * GB).unwrap().ends_with("batch 512, KV f16, flash attention, GPU"));
        assert!(fit(0, 6 * GB, 3 * GB).unwrap().ends_with(", 19 layers on the GPU"));
    }
}
