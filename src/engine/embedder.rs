//! Runs an embedding model, which turns texts into vectors.

use std::path::Path;

use llama_cpp_2::context::params::LlamaPoolingType;

use super::encoder::Encoder;
use super::store::Kind;
use super::vocabulary::check_length;
use super::{AutoConfig, Cause, LoadError, Settings, lanes};
use claw_chat::Error;
use claw_gguf::{Header, Value};

/// A loaded embedding model.
pub struct Embedder(Encoder);

pub struct Embeddings {
    /// One vector per text, as pooled by the model. The vectors are not normalised.
    pub vectors: Vec<Vec<f32>>,
    pub tokens: usize,
}

impl Embedder {
    pub fn load(path: &Path, settings: &Settings) -> Result<Self, LoadError> {
        let header = Header::read(path).map_err(Cause::from)?;
        Kind::of(&header).require(Kind::Embedding, &path.to_string_lossy()).map_err(Cause::from)?;
        let pooling = match header.setting("pooling_type").and_then(Value::as_count) {
            Some(2) => LlamaPoolingType::Cls,
            Some(3) => LlamaPoolingType::Last,
            _ => LlamaPoolingType::Mean,
        };
        Encoder::load(path, &header, pooling, settings).map(Self)
    }

    pub fn fit(&self) -> AutoConfig {
        self.0.fit
    }

    /// Returns a vector for each text. A text longer than the context window is truncated if `cut` is set, and is an
    /// error otherwise.
    pub async fn embed(&self, texts: Vec<String>, cut: bool) -> Result<Embeddings, Error> {
        let bytes = texts.iter().map(String::len).sum();
        check_length(bytes)?;
        let (tokenizer, window) = (self.0.tokenizer.clone(), self.0.fit.window);
        let tokenize = move |text: String| {
            let mut tokens = tokenizer.tokens(text, true);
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
        Ok(Embeddings { vectors: self.0.encode(texts).await?, tokens })
    }
}
