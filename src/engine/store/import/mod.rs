//! Converts a safetensors model into an unquantised GGUF file.
//!
//! The configuration and tokenizer files are checked first, so that a model that claw cannot convert is rejected before
//! its weights are downloaded.

mod bert;
mod config;
mod rope;
mod vocab;
mod weights;

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::convert::ConvertError;
use claw_gguf::Value;
use claw_home::{HomeError, read_text};
use config::{Architecture, Config};

const INDEX: &str = "model.safetensors.index.json";

/// The files besides the weights that an import reads, where the model has them.
pub const SETTINGS_FILES: [&str; 8] = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    INDEX,
    bert::MODULES,
    bert::POOLING,
];

/// Size limit for each of the [`SETTINGS_FILES`]. The largest `tokenizer.json` in use takes 33 MB.
pub const MAX_SETTINGS_BYTES: u64 = 256 << 20;

type Metadata = Vec<(String, Value)>;

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(
        "its architecture is {0}, and claw converts llama, smollm3, qwen2, qwen3 and bert; pull a GGUF build of it"
    )]
    Architecture(String),
    #[error("claw does not convert a model with {0}; pull a GGUF build of it")]
    Unsupported(String),
    #[error("it has no {0}; fetch the whole model, or pull a GGUF build of it")]
    Missing(String),
    #[error("{file} is faulty: {fault}")]
    Faulty { file: String, fault: String },
    #[error("llama.cpp would not split text as its tokenizer does, for example {0:?}; pull a GGUF build of it")]
    Tokenizer(String),
    #[error("cannot write {path}: {cause}")]
    Write { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Read(#[from] HomeError),
    #[error(transparent)]
    Convert(#[from] ConvertError),
}

impl ImportError {
    fn faulty(file: &str, fault: impl ToString) -> Self {
        Self::Faulty { file: file.to_owned(), fault: fault.to_string() }
    }

    fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Write { path: path.to_owned(), cause }
    }
}

/// A model whose settings and tokenizer have passed their checks.
#[derive(Debug)]
pub struct Import {
    config: Config,
    metadata: Metadata,
}

impl Import {
    /// Reads the [`SETTINGS_FILES`] in `folder`. Trial vocabularies are written to `scratch`.
    pub fn prepare(folder: &Path, name: &str, scratch: &Path) -> Result<Self, ImportError> {
        let config = Config::read(folder)?;
        let mut metadata = config.metadata();
        if config.architecture == Architecture::Bert {
            metadata.extend(bert::settings(folder)?);
        }
        metadata.push(("general.name".into(), Value::Text(name.into())));
        vocab::append(&mut metadata, folder, &config, &scratch.join("vocabulary.gguf"))?;
        Ok(Self { config, metadata })
    }

    pub fn parameters(&self) -> u64 {
        weights::parameters(&self.config)
    }

    /// Streams the safetensors files `shards` into the GGUF file `to`.
    pub fn convert(&self, shards: &[PathBuf], to: &Path) -> Result<(), ImportError> {
        weights::convert(&self.config, &self.metadata, shards, to)
    }
}

/// Returns the names of the files that hold the weights. Some models ship a second copy, which is left out.
pub fn shard_names(folder: &Path) -> Result<BTreeSet<String>, ImportError> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: HashMap<String, String>,
    }
    Ok(match read_json::<Index>(folder, INDEX)? {
        Some(index) => index.weight_map.into_values().collect(),
        None => ["model.safetensors".to_owned()].into(),
    })
}

fn read_json<T: DeserializeOwned>(folder: &Path, file: &str) -> Result<Option<T>, ImportError> {
    let path = folder.join(file);
    if !path.is_file() {
        return Ok(None);
    }
    serde_json::from_str(&read_text(&path)?).map(Some).map_err(|error| ImportError::faulty(file, error))
}
