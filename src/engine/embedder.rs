//! Runs an embedding model, which turns texts into vectors.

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
use super::vocabulary::check_length;
use super::worker::Worker;
use super::{AutoConfig, Cause, LoadError, Settings, broke_down, lanes, load_trial, load_weights};
use claw_chat::Error;
use claw_gguf::{Header, Value};

/// Token limit for a batch of short texts. Attention spans the whole batch, so a larger one would cost more than it
/// saves.
const BATCH_TOKENS: usize = 256;
const BATCH_TEXTS: usize = 32;

/// A loaded embedding model.
pub struct Embedder {
    worker: Worker<EmbeddingRequest>,
    model: Arc<LlamaModel>,
    /// True if text is decomposed (NFD) before it is tokenised. llama.cpp strips accents by keeping only the first part
    /// of each character, which corrupts Hangul unless it is already decomposed.
    decomposes: bool,
    fit: AutoConfig,
}

pub struct Embeddings {
    /// One vector per text, as pooled by the model. The vectors are not normalised.
    pub vectors: Vec<Vec<f32>>,
    pub tokens: usize,
}

struct EmbeddingRequest {
    texts: Vec<Vec<LlamaToken>>,
    vectors: oneshot::Sender<Result<Vec<Vec<f32>>, Error>>,
}

impl Embedder {
    pub fn load(path: &Path, settings: &Settings) -> Result<Self, LoadError> {
        let header = Header::read(path).map_err(Cause::from)?;
        let fit = AutoConfig::new(path, &header, settings)?;
        load_trial::check(path, fit, settings)?;
        fit.load(|fit| Self::start(path, &header, fit))
    }

    fn start(path: &Path, header: &Header, fit: AutoConfig) -> Result<Self, LoadError> {
        let pooling = match header.setting("pooling_type").and_then(Value::as_count) {
            Some(2) => LlamaPoolingType::Cls,
            Some(3) => LlamaPoolingType::Last,
            _ => LlamaPoolingType::Mean,
        };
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
        let worker = Worker::start(path, move |requests: &mpsc::Receiver<EmbeddingRequest>, ready| {
            let mut context = loading(&file, || weights.new_context(backend(), params))?;
            ready();
            for EmbeddingRequest { texts, vectors } in requests {
                let batches = batches(&texts).take_while(|_| !vectors.is_closed());
                let made: Result<Vec<_>, _> =
                    batches.map(|batch| fit.compute().during(|| embed(&mut context, batch))).collect();
                drop(vectors.send(made.map(|made| made.concat())));
            }
            Ok(())
        })?;
        Ok(Self { worker, model, decomposes, fit })
    }

    pub fn fit(&self) -> AutoConfig {
        self.fit
    }

    /// Returns a vector for each text. A text longer than the context window is truncated if `cut` is set, and is an
    /// error otherwise.
    pub async fn embed(&self, texts: Vec<String>, cut: bool) -> Result<Embeddings, Error> {
        let bytes = texts.iter().map(String::len).sum();
        check_length(bytes)?;
        let (model, window, decomposes) = (Arc::clone(&self.model), self.fit.window, self.decomposes);
        let tokenize = move |text: String| {
            let text = if decomposes { text.nfd().collect() } else { text };
            let mut tokens = model.vocab().tokenize(text.as_bytes(), true, false);
            match tokens.len() {
                0 => return Err(Error::field("input", "holds a text without a token; leave it out")),
                prompt if prompt > window && !cut => return Err(Error::WindowExceeded { prompt, window }),
                // The last token is kept, since it marks the end of the text.
                length if length > window => drop(tokens.drain(window - 1..length - 1)),
                _ => {}
            }
            Ok(tokens)
        };
        let texts: Vec<_> = lanes::spawn(bytes, || texts.into_iter().map(tokenize).collect()).await?;
        let tokens = texts.iter().map(Vec::len).sum();
        let (vectors, made) = oneshot::channel();
        drop(self.worker.inbox().send(EmbeddingRequest { texts, vectors }));
        Ok(Embeddings { vectors: made.await.map_err(|_| broke_down())??, tokens })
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

fn embed(context: &mut LlamaContext, texts: &[Vec<LlamaToken>]) -> Result<Vec<Vec<f32>>, Error> {
    fn failed(error: impl std::fmt::Display) -> Error {
        Error::Failed(format!("llama.cpp failed ({error}); -v shows its log"))
    }
    let mut batch = LlamaBatch::new(texts.iter().map(Vec::len).sum(), 1);
    (0..).zip(texts).try_for_each(|(number, text)| batch.add_sequence(text, number, true)).map_err(failed)?;
    context.clear_kv_cache();
    context.decode(&mut batch).map_err(failed)?;
    (0..texts.len() as i32).map(|number| Ok(context.embeddings_seq_ith(number).map_err(failed)?.to_vec())).collect()
}
