//! Counts tokens with a model's vocabulary, without loading its weights.

use std::path::Path;

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;

use super::backend::{backend, loading};
use super::vocabulary::check_length;
use claw_chat::Error;

pub struct TokenCounter(LlamaModel);

impl TokenCounter {
    pub fn load(path: &Path) -> Result<Self, Error> {
        let params = LlamaModelParams::default().with_vocab_only(true);
        let model = loading(path, || LlamaModel::load_from_file(backend(), path, &params));
        model.map(Self).map_err(|cause| Error::Failed(format!("cannot read {}: {cause}", path.display())))
    }

    pub fn count(&self, text: &str) -> Result<usize, Error> {
        check_length(text.len())?;
        Ok(self.0.vocab().tokenize(text.as_bytes(), false, true).len())
    }
}
