//! The only code that knows llama.cpp. One thread owns the model, and everything else talks to it over channels.

mod backend;
mod batch;
mod cache;
pub(crate) mod convert;
mod embedder;
mod error;
mod fit;
mod grammar;
mod intake;
mod job;
pub(crate) mod machine;
mod odds;
mod sampler;
mod scheduler;
#[cfg(test)]
mod tests;
mod vocabulary;
mod worker;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::StreamExt;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;

use backend::loading;
pub(crate) use backend::{backend, features};
use cache::Cache;
pub(crate) use embedder::{Embedder, Embeddings};
use error::Cause;
pub use error::LoadError;
pub(crate) use fit::Fit;
use intake::{Prepared, Shared};
use job::Submission;
use sampler::Sampler;
use vocabulary::Vocabulary;
use worker::Worker;

use crate::chat::{Error, Event, Events, Model, Request, Sampling};
use crate::dialect::Dialect;
use crate::gguf::Header;

/// llama.cpp's tokenizer recurses once for each character of a word. Only the part that is used takes memory.
const STACK_BYTES: usize = 512 << 20;

/// How a model is loaded. What is unset is chosen to suit the machine.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Settings {
    /// Tokens that the conversations in progress may take together.
    pub window: Option<NonZeroUsize>,
    pub threads: Option<NonZeroUsize>,
    /// Layers to put on a GPU, where the build has one. By default, all.
    pub gpu_layers: Option<u32>,
    /// Replies that are written at the same time. By default, one; further requests wait.
    pub slots: Option<NonZeroUsize>,
    /// A chat template to use in place of the model's own.
    pub template: Option<PathBuf>,
    /// Calls are written in the generic format, and not in that of the model's family.
    pub(crate) generic_calls: bool,
    /// For what a request leaves unset.
    pub sampling: Sampling,
}

/// A loaded GGUF model. Dropping it ends the replies in progress and frees the memory.
pub struct Engine {
    worker: Worker<Submission>,
    shared: Shared,
    fit: Fit,
}

impl Engine {
    /// Loads the GGUF file at `path`, and blocks until it can answer.
    pub fn load(path: &Path, settings: &Settings) -> Result<Self, LoadError> {
        let header = Header::read(path).map_err(Cause::from)?;
        if header.embeds() {
            return Err(Cause::NotChat { path: path.to_owned(), reason: "it makes embeddings" }.into());
        }
        let fit = Fit::new(path, &header, settings)?;
        let dialect = Dialect::new(&header, settings.template.as_deref()).map_err(Cause::from)?;
        let dialect = dialect.with_generic_calls(settings.generic_calls);
        drop(header);

        let vocabulary = Arc::new(Vocabulary::new(load_weights(path, fit)?, dialect));
        let shared = Shared { vocabulary, sampling: settings.sampling, window: fit.window };
        let (file, its_own) = (path.to_owned(), shared.clone());
        let worker = Worker::start(path, move |inbox, ready| {
            let cache = loading(&file, || Cache::new(&its_own.vocabulary.model, fit))?;
            ready();
            scheduler::serve(&its_own, cache, inbox);
            Ok(())
        })?;
        Ok(Self { worker, shared, fit })
    }

    pub(crate) fn fit(&self) -> Fit {
        self.fit
    }

    /// How many tokens the request's prompt takes, whether or not it fits the window.
    pub(crate) async fn count(&self, request: Request) -> Result<usize, Error> {
        let vocabulary = Arc::clone(&self.shared.vocabulary);
        intake::spawn(move || Ok(vocabulary.tokens_of(&vocabulary.dialect.prepare(request)?)?.len())).await
    }

    /// The ids of a text's tokens. `add_special` adds those that the model wants around a text.
    pub(crate) async fn tokenize(
        &self,
        text: String,
        add_special: bool,
        parse_special: bool,
    ) -> Result<Vec<u32>, Error> {
        let vocabulary = Arc::clone(&self.shared.vocabulary);
        let tokens = intake::spawn(move || vocabulary.raw(&text, add_special, parse_special));
        Ok(tokens.await?.into_iter().map(|token| token.0 as u32).collect())
    }

    /// The bytes of each token.
    pub(crate) fn pieces(&self, ids: &[u32]) -> Result<Vec<Vec<u8>>, Error> {
        let vocabulary = &self.shared.vocabulary;
        let tokens = vocabulary.known("tokens", ids.iter().copied())?;
        Ok(tokens.into_iter().map(|token| vocabulary.model.vocab().token_to_piece(token, true, None)).collect())
    }
}

impl Model for Engine {
    fn chat(&self, request: Request) -> Events {
        let (events, heard) = tokio::sync::mpsc::unbounded_channel();
        let (shared, inbox) = (self.shared.clone(), self.worker.inbox().clone());
        let intake = intake::spawn(move || {
            let sampler = Sampler::new(request.sampling.or(shared.sampling));
            match sampler.and_then(|sampler| Ok((sampler, Prepared::new(&shared, request)?))) {
                Ok((sampler, prepared)) => {
                    drop(events.send(Ok(Event::Accepted { prompt_tokens: prepared.tokens.len() })));
                    drop(inbox.send(Submission { prepared, sampler, events }));
                }
                Err(error) => drop(events.send(Err(error))),
            }
            Ok(())
        });
        futures_util::stream::unfold(Some((heard, intake)), async |state| {
            let (mut heard, intake) = state?;
            // If a thread is gone, so is `events`.
            let event = heard.recv().await.unwrap_or_else(|| Err(broke_down()));
            let is_last = matches!(event, Ok(Event::Finish { .. }) | Err(_));
            Some((event, (!is_last).then_some((heard, intake))))
        })
        .boxed()
    }

    fn window(&self) -> usize {
        self.fit.window
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_tuple("Engine").field(&self.fit).finish()
    }
}

fn load_weights(path: &Path, fit: Fit) -> Result<LlamaModel, Cause> {
    let load = || {
        let params = LlamaModelParams::default().with_n_gpu_layers(fit.gpu_layers);
        loading(path, || LlamaModel::load_from_file(backend(), path, &params))
    };
    let model = apart(load);
    model.map_err(|reason| Cause::Refused { path: path.to_owned(), reason })
}

/// Does `work` on a thread that ends, and takes its OpenMP team with it.
///
/// While libgomp has more threads than the machine has cores, idle ones included, they sleep at each barrier.
fn apart<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|threads| threads.spawn(work).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn broke_down() -> Error {
    Error::Failed("the engine broke off its work on this request; try again".to_owned())
}
