//! Converts a safetensors model into an unquantised GGUF file.
//!
//! The configuration and tokenizer files are checked first, so that a model that claw cannot convert is rejected before
//! its weights are downloaded.

mod bert;
mod config;
mod rope;
mod vision;
mod vocab;
mod weights;
mod whisper;

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::convert::{ConvertError, Quant};
use claw_gguf::{Element, Value};
use claw_home::{HomeError, read_text};
use config::{Architecture, Config};
use vision::Vision;
pub use whisper::Whisper;

const INDEX: &str = "model.safetensors.index.json";

/// The files besides the weights that an import reads, where the model has them.
pub const SETTINGS_FILES: [&str; 9] = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    INDEX,
    bert::MODULES,
    bert::POOLING,
    vision::PREPROCESSOR,
];

/// Size limit for each of the [`SETTINGS_FILES`]. The largest `tokenizer.json` in use takes 33 MB.
pub const MAX_SETTINGS_BYTES: u64 = 256 << 20;

type Metadata = Vec<(String, Value)>;

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(
        "its architecture is {0}, and claw converts llama, smollm3, qwen2, qwen3, idefics3, smolvlm, bert and whisper; \
         pull a GGUF build of it"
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
    vision: Option<Vision>,
}

impl Import {
    /// Reads the [`SETTINGS_FILES`] in `folder`. Trial vocabularies are written to `scratch`.
    pub fn prepare(folder: &Path, name: &str, scratch: &Path) -> Result<Self, ImportError> {
        let config = Config::read(folder)?;
        let vision = Vision::read(folder, &config)?;
        let mut metadata = config.metadata();
        if config.architecture == Architecture::Bert {
            metadata.extend(if config.ranks { bert::ranking(&config) } else { bert::settings(folder)? });
        }
        metadata.push(("general.name".into(), Value::Text(name.into())));
        vocab::append(&mut metadata, folder, &config, &scratch.join("vocabulary.gguf"))?;
        Ok(Self { config, metadata, vision })
    }

    pub fn parameters(&self) -> u64 {
        weights::parameters(&self.config)
    }

    /// Streams the safetensors files `shards` into the GGUF file `to`.
    pub fn convert(&self, shards: &[PathBuf], to: &Path) -> Result<(), ImportError> {
        let projectors = self.vision.as_ref().map(|vision| vision.slots(Element::F16)).unwrap_or_default();
        weights::convert(&self.config, &self.metadata, &projectors, shards, to)
    }

    /// Returns about how large the projector will be, if the model has one.
    pub fn projector_bytes(&self, quant: Quant) -> Option<u64> {
        let slots = self.vision.as_ref()?.slots(projector_element(quant));
        Some(slots.iter().map(|slot| slot.layout(Element::F32).bytes()).sum())
    }

    /// Writes the finished projector, for a model that is to be quantised to `quant`.
    pub fn convert_projector(&self, shards: &[PathBuf], quant: Quant, to: &Path) -> Result<(), ImportError> {
        let vision = self.vision.as_ref().ok_or(ImportError::Missing("image encoder".into()))?;
        weights::copy(&vision.metadata(), &vision.slots(projector_element(quant)), shards, to)
    }
}

/// True if the settings in `folder` are those of a model that [`Whisper`] converts, instead of [`Import`].
pub fn is_whisper(folder: &Path) -> bool {
    matches!(read_json::<serde_json::Value>(folder, config::FILE), Ok(Some(json)) if json["model_type"] == "whisper")
}

/// Returns the type of a projector's matrices. It is never below eight bits, where an image encoder loses too much.
fn projector_element(quant: Quant) -> Element {
    if quant.bits >= 16.0 { Element::F16 } else { Element::Q8_0 }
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
