//! Runs a model that reads each text whole and pools it into one vector: an embedding model or a reranker.

use std::num::NonZeroU32;
use std::path::Path;
use std::sync::{Arc, mpsc};

use llama_cpp_2::context::LlamaContext;
use llama_cpp_2::context::params::{LlamaContextParams, LlamaPoolingType};
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use tokio::sync::oneshot;
use unicode_normalization::UnicodeNormalization;

use super::backend::{backend, loading};
use super::worker::Worker;
use super::{AutoConfig, LoadError, Settings, broke_down, load_trial, load_weights};
use claw_chat::Error;
use claw_gguf::{Header, Value};

/// Token limit for a batch of short texts. Attention spans the whole batch, so a larger one would cost more than it
/// saves.
const BATCH_TOKENS: usize = 256;
const BATCH_TEXTS: usize = 32;

pub struct Encoder {
    worker: Worker<Request>,
    pub tokenizer: Tokenizer,
    pub fit: AutoConfig,
}

#[derive(Clone)]
pub struct Tokenizer {
    model: Arc<LlamaModel>,
    /// True if text is decomposed (NFD) before it is tokenised. llama.cpp strips accents by keeping only the first part
    /// of each character, which corrupts Hangul unless it is already decomposed.
    decomposes: bool,
}

struct Request {
    texts: Vec<Vec<LlamaToken>>,
    vectors: oneshot::Sender<Result<Vec<Vec<f32>>, Error>>,
}

impl Encoder {
    pub fn load(
        path: &Path,
        header: &Header,
        pooling: LlamaPoolingType,
        settings: &Settings,
    ) -> Result<Self, LoadError> {
        let fit = AutoConfig::new(path, header, settings)?;
        load_trial::check(path, fit, settings)?;
        fit.load(|fit| Self::start(path, header, pooling, fit))
    }

    fn start(path: &Path, header: &Header, pooling: LlamaPoolingType, fit: AutoConfig) -> Result<Self, LoadError> {
        let normalizer = |key: &str| header.metadata.get(&format!("tokenizer.ggml.normalizer.{key}"));
        let decomposes = header.text("tokenizer.ggml.model") == Some("bert")
            && normalizer("strip_accents").or(normalizer("lowercase")) != Some(&Value::Bool(false));
        // Every token attends to every other, so a text has to be evaluated in one batch.
        let tokens = fit.window.max(BATCH_TOKENS) as u32;
        let params = LlamaContextParams::default()
            .with_embeddings(true)
            .with_n_ctx(NonZeroU32::new(tokens))
            .with_n_batch(tokens)
            .with_n_ubatch(tokens)
            .with_n_threads(fit.tuning.threads as i32)
            .with_n_threads_batch(fit.tuning.threads as i32)
            .with_n_seq_max(BATCH_TEXTS as u32)
            .with_kv_unified(true)
            .with_pooling_type(pooling);

        let model = Arc::new(load_weights(path, fit)?);
        let (file, weights) = (path.to_owned(), Arc::clone(&model));
        let worker = Worker::start(path, move |requests: &mpsc::Receiver<Request>, ready| {
            let mut context = loading(&file, || weights.new_context(backend(), params))?;
            ready();
            for Request { texts, vectors } in requests {
                let batches = batches(&texts).take_while(|_| !vectors.is_closed());
                let made: Result<Vec<_>, _> =
                    batches.map(|batch| fit.compute().during(|| pool(&mut context, batch))).collect();
                drop(vectors.send(made.map(|made| made.concat())));
            }
            Ok(())
        })?;
        Ok(Self { worker, tokenizer: Tokenizer { model, decomposes }, fit })
    }

    /// Returns the pooled vector of each text. A text must have at least one token, and fit the context window.
    pub async fn encode(&self, texts: Vec<Vec<LlamaToken>>) -> Result<Vec<Vec<f32>>, Error> {
        let (vectors, made) = oneshot::channel();
        drop(self.worker.inbox().send(Request { texts, vectors }));
        made.await.map_err(|_| broke_down())?
    }
}

impl Tokenizer {
    /// Returns the tokens of `text`. `add_special` adds those that the model expects around a text.
    pub fn tokens(&self, text: String, add_special: bool) -> Vec<LlamaToken> {
        let text = if self.decomposes { text.nfd().collect() } else { text };
        self.model.vocab().tokenize(text.as_bytes(), add_special, false)
    }
}

fn batches(mut texts: &[Vec<LlamaToken>]) -> impl Iterator<Item = &[Vec<LlamaToken>]> {
    std::iter::from_fn(move || {
        let mut tokens = 0;
        let fitting = texts.iter().take(BATCH_TEXTS).take_while(|text| {
            tokens += text.len();
            tokens <= BATCH_TOKENS
        });
        let count = fitting.count().max(1);
        texts.split_off(..count)
    })
}

fn pool(context: &mut LlamaContext, texts: &[Vec<LlamaToken>]) -> Result<Vec<Vec<f32>>, Error> {
    fn failed(error: impl std::fmt::Display) -> Error {
        Error::Failed(format!("llama.cpp failed ({error}); -v shows its log"))
    }
    let mut batch = LlamaBatch::new(texts.iter().map(Vec::len).sum(), 1);
    (0..).zip(texts).try_for_each(|(number, text)| batch.add_sequence(text, number, true)).map_err(failed)?;
    context.clear_kv_cache();
    context.decode(&mut batch).map_err(failed)?;
    (0..texts.len() as i32).map(|number| Ok(context.embeddings_seq_ith(number).map_err(failed)?.to_vec())).collect()
}
