//! The inference engine, which is the only code that uses llama.cpp. One thread owns the model, and everything else
//! talks to it over channels.

#[macro_use]
extern crate claw_util;

mod auto_config;
mod backend;
mod batch;
mod cache_policy;
#[doc(hidden)]
pub mod convert;
#[doc(hidden)]
pub mod devices;
mod embedder;
mod encoder;
mod error;
mod grammar;
mod growth;
mod intake;
mod job;
#[doc(hidden)]
pub mod kernels;
mod kv_cache;
#[doc(hidden)]
pub mod lanes;
#[doc(hidden)]
pub mod limits;
#[doc(hidden)]
pub mod load_trial;
mod logits;
#[doc(hidden)]
pub mod machine;
mod memory_estimate;
#[doc(hidden)]
pub mod own_binary;
mod prepare;
mod prompt_cache;
mod reranker;
mod resizer;
mod sampler;
mod scheduler;
mod settings;
mod speculative;
#[doc(hidden)]
pub mod store;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;
#[doc(hidden)]
pub mod timing;
mod token_counter;
mod transcriber;
mod vision;
mod vocabulary;
mod worker;

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;

#[doc(hidden)]
pub use auto_config::AutoConfig;
use backend::loading;
#[doc(hidden)]
pub use backend::{backend, features};
#[doc(hidden)]
pub use embedder::{Embedder, Embeddings};
use error::Cause;
pub use error::LoadError;
use job::Submission;
use kv_cache::Cache;
#[doc(hidden)]
pub use memory_estimate::whole_weights;
use prepare::Shared;
#[doc(hidden)]
pub use prompt_cache::PromptCacheDir;
#[doc(hidden)]
pub use reranker::{Ranking, Reranker};
use resizer::Resizer;
use scheduler::Accelerators;
pub use settings::Settings;
#[doc(hidden)]
pub use settings::{KvType, Tuning};
use speculative::{CostModel, Costs, DraftModel};
use store::Kind;
#[doc(hidden)]
pub use token_counter::TokenCounter;
#[doc(hidden)]
pub use transcriber::Transcriber;
use vision::Projector;
use vocabulary::Vocabulary;
use worker::Worker;

use claw_chat::{Error, Events, Model, Request};
use claw_chat_format::{ChatFormat, schema_trial};
use claw_gguf::{Header, Tensor};
use claw_util::locked;

/// Stack size of the threads that tokenise. llama.cpp's tokenizer recurses once for each character of a word. Only the
/// used part of a stack takes memory.
const STACK_BYTES: usize = 512 << 20;
/// A step of the model's thread that takes this long is taken to be stuck. It is one batch at two tokens a second.
const STUCK_AFTER: Duration = Duration::from_secs(128);

/// A loaded GGUF model. Dropping it ends the replies in progress and frees the memory.
pub struct Engine {
    worker: Worker<Submission>,
    shared: Shared,
    status: Arc<Status>,
    layer_weights: u64,
}

/// What the model's thread tells the others.
struct Status {
    fit: Mutex<AutoConfig>,
    /// When the thread began its current step. It is `None` between steps.
    step_start: Mutex<Option<Instant>>,
}

impl Engine {
    /// Loads the GGUF file at `path`, and blocks until it can answer.
    pub fn load(path: &Path, settings: &Settings) -> Result<Self, LoadError> {
        let header = Header::read(path).map_err(Cause::from)?;
        Kind::of(&header).require(Kind::Chat, &path.to_string_lossy()).map_err(Cause::from)?;
        let memory = machine::memory().available;
        let fit = AutoConfig::within(memory, path, &header, settings)?;
        std::iter::once(path)
            .chain(settings.draft_model.as_deref())
            .try_for_each(|it| load_trial::check(it, fit, settings))?;
        fit.load(|fit| Self::start(path, &header, settings, fit, memory))
    }

    fn start(
        path: &Path,
        header: &Header,
        settings: &Settings,
        fit: AutoConfig,
        memory: u64,
    ) -> Result<Self, LoadError> {
        let chat_format = ChatFormat::new(header, settings.template.as_deref()).map_err(Cause::from)?;
        let chat_format = chat_format.with_generic_calls(settings.generic_calls);
        let sliding_window = auto_config::sliding_window(header);

        let model = load_weights(path, fit)?;
        let (mut fit, drafts) = (fit.for_model(&model), !settings.no_draft);
        let draft_model = |file| DraftModel::load(file, &model, fit, settings.device.clone(), memory);
        let draft_model = settings.draft_model.as_deref().map(draft_model).transpose()?;
        fit.bytes += draft_model.as_ref().map_or(0, |it| it.fit.bytes);
        let needs_marks = sliding_window.is_some() || auto_config::is_recurrent(&model);
        let vocabulary = Arc::new(Vocabulary::new(model, chat_format));
        let shared = Shared {
            projector: Projector::of(path, &vocabulary, fit, settings).map(Arc::new),
            vocabulary,
            sampling: settings.sampling,
            thinking_sampling: settings.thinking_sampling,
            window: fit.window,
            max_window: fit.max_window,
            drafts,
            needs_marks,
        };
        let mut disk_cache = settings.cache_dir.as_ref().and_then(|cache_dir| cache_dir.disk_cache_for(path, fit));
        let status = Arc::new(Status { fit: Mutex::new(fit), step_start: Mutex::default() });
        let (file, cache_dir) = (path.to_owned(), settings.cache_dir.clone());
        let (worker_shared, worker_status) = (shared.clone(), Arc::clone(&status));
        let worker = Worker::start(path, move |inbox, ready| {
            let model = &worker_shared.vocabulary.model;
            let mut cache = loading(&file, || Cache::new(model, fit, sliding_window))?;
            let proposer = draft_model.as_ref().map(|it| loading(&file, || it.start(model))).transpose()?;
            let measured =
                disk_cache.as_mut().filter(|_| drafts).and_then(|it| it.costs(fit, || Costs::measure(&mut cache)));
            let costs = CostModel::new(measured, fit, model);
            let Status { fit: current, step_start } = &*worker_status;
            let resizer = Resizer { model, path: &file, cache_dir, sliding_window, first: fit, current };
            let accelerators = Accelerators { disk_cache, costs, proposer };
            ready();
            scheduler::serve(&worker_shared, cache, resizer, accelerators, inbox, step_start);
            worker_shared.projector.iter().for_each(|projector| projector.finish());
            Ok(())
        })?;
        let model = &shared.vocabulary.model;
        let by_token = header.tensors.iter().filter(|tensor| tensor.shape.get(1) == Some(&(model.n_vocab() as u64)));
        let layer_weights = by_token.map(Tensor::elements).fold(model.n_params(), u64::saturating_sub);
        Ok(Self { worker, shared, status, layer_weights })
    }

    /// Returns the settings that the model runs with now.
    pub fn fit(&self) -> AutoConfig {
        *locked(&self.status.fit)
    }

    /// True if the model's thread has died, or has been at one step for far too long.
    pub fn is_stuck(&self) -> bool {
        self.worker.has_ended() || locked(&self.status.step_start).is_some_and(|start| start.elapsed() > STUCK_AFTER)
    }

    /// Returns the number of weight bytes that are read to decode one token. Returns `None` for a mixture of experts,
    /// which reads only some of its weights.
    pub fn weight_bytes(&self) -> Option<u64> {
        let model = &self.shared.vocabulary.model;
        let experts = model.meta_val_str(&format!("{}.expert_count", model.meta_val_str("general.architecture").ok()?));
        experts.is_err().then(|| model.size())
    }

    /// Returns the number of multiplications by a weight that prefill does for each token. The embeddings and the
    /// output layer take no part. Returns `None` for a mixture of experts.
    pub fn prefill_products(&self) -> Option<u64> {
        self.weight_bytes().map(|_| self.layer_weights)
    }

    #[doc(hidden)]
    pub fn replay(&self) -> Result<timing::Replay, Error> {
        timing::Replay::new(Arc::clone(&self.shared.vocabulary))
    }

    /// Returns the number of tokens in the request's prompt, whether or not it fits the context window.
    pub async fn count(&self, request: Request) -> Result<usize, Error> {
        let shared = self.shared.clone();
        // Nobody waits for the count once this future is dropped, and `_waiting` with it.
        let (waiter, _waiting) = tokio::sync::oneshot::channel::<()>();
        let tried = move || schema_trial::try_schemas(&request, &|| waiter.is_closed()).map(|()| request);
        let request = lanes::spawn(0, tried).await?;
        let bytes = prepare::size_of_request(&request);
        lanes::spawn(bytes, move || Ok(shared.tokens_of(&shared.vocabulary.chat_format.prepare(request)?)?.0.len()))
            .await
    }

    /// Returns the token ids of `text`. `add_special` adds the tokens that the model expects around a text, such as
    /// BOS.
    pub async fn tokenize(&self, text: String, add_special: bool, parse_special: bool) -> Result<Vec<u32>, Error> {
        let vocabulary = Arc::clone(&self.shared.vocabulary);
        let tokens = lanes::spawn(text.len(), move || vocabulary.raw(&text, add_special, parse_special));
        Ok(tokens.await?.into_iter().map(|token| token.0 as u32).collect())
    }

    /// Returns the bytes of each token.
    pub fn pieces(&self, ids: &[u32]) -> Result<Vec<Vec<u8>>, Error> {
        let vocabulary = &self.shared.vocabulary;
        let tokens = vocabulary.known("tokens", ids.iter().copied())?;
        Ok(tokens.into_iter().map(|token| vocabulary.model.vocab().token_to_piece(token, true, None)).collect())
    }
}

impl Model for Engine {
    fn is_steerable(&self) -> bool {
        true
    }

    fn sees_images(&self) -> bool {
        self.shared.projector.is_some()
    }

    fn chat(&self, request: Request) -> Events {
        intake::start(self.shared.clone(), Arc::downgrade(self.worker.inbox()), request)
    }

    /// Returns the window that the model starts with, even if it may grow. An agent that sized its prompts for the
    /// largest would be slow.
    fn window(&self) -> usize {
        self.shared.window
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_tuple("Engine").field(&self.fit()).finish()
    }
}

fn load_weights(path: &Path, fit: AutoConfig) -> Result<LlamaModel, Cause> {
    let load = || {
        let params = LlamaModelParams::default().with_n_gpu_layers(fit.gpu_layers).with_use_mmap(fit.maps_weights());
        let params = params.with_devices(&fit.devices()).map_err(|error| error.to_string())?;
        let backend = backend();
        loading(path, || fit.compute().during(|| LlamaModel::load_from_file(backend, path, &params)))
    };
    let model = on_temporary_thread(load);
    model.map_err(|reason| Cause::Refused { path: path.to_owned(), reason })
}

/// Runs `work` on a temporary thread, so that the OpenMP threads that it starts end with it.
///
/// While libgomp has more threads than the machine has cores, idle ones included, they sleep at each barrier.
fn on_temporary_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|threads| threads.spawn(work).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn broke_down() -> Error {
    Error::Failed("the engine broke off its work on this request; try again".to_owned())
}
