//! Converts a Whisper model into the GGUF file that `claw-speech` runs. llama.cpp has no part in it.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{ImportError, Metadata, read_json, weights};
use claw_gguf::{Element, Layout, Value, Writer};
use claw_speech::{ARCHITECTURE, FORMAT_VERSION};

const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer.json";
const PREFIX: &str = "model.";
/// The token after which there are only timestamps, which need no text.
const LAST_TOKEN: &str = "<|notimestamps|>";
/// llama.cpp's `general.file_type` for `Q8_0`.
const FILE_TYPE: i64 = 7;

#[derive(Debug, Deserialize)]
struct Config {
    d_model: u16,
    encoder_attention_heads: u16,
    encoder_layers: u8,
    decoder_layers: u8,
    num_mel_bins: u16,
    vocab_size: u32,
}

#[derive(Deserialize)]
struct Generation {
    suppress_tokens: Option<Vec<u32>>,
    is_multilingual: Option<bool>,
}

/// A Whisper model whose settings and vocabulary have been read.
#[derive(Debug)]
pub struct Whisper {
    config: Config,
    metadata: Metadata,
}

impl Whisper {
    pub fn prepare(folder: &Path, name: &str) -> Result<Self, ImportError> {
        let config: Config = required(folder, CONFIG)?;
        let generation: Generation = required(folder, "generation_config.json")?;
        let suppressed = generation.suppress_tokens.into_iter().flatten().map(|token| Value::Int(token.into()));
        let metadata = [
            ("general.architecture", Value::Text(ARCHITECTURE.into())),
            ("general.name", Value::Text(name.into())),
            ("general.file_type", Value::Int(FILE_TYPE)),
            ("whisper.format_version", Value::Int(FORMAT_VERSION.into())),
            ("whisper.mel_band_count", Value::Int(config.num_mel_bins.into())),
            ("whisper.attention.head_count", Value::Int(config.encoder_attention_heads.into())),
            ("whisper.encoder.block_count", Value::Int(config.encoder_layers.into())),
            ("whisper.decoder.block_count", Value::Int(config.decoder_layers.into())),
            ("whisper.vocab_size", Value::Int(config.vocab_size.into())),
            ("whisper.multilingual", Value::Bool(generation.is_multilingual.unwrap_or(true))),
            ("whisper.suppressed_tokens", Value::List(suppressed.collect())),
            ("whisper.tokens", Value::Text(tokens(folder)?.join("\n"))),
        ];
        Ok(Self { config, metadata: metadata.map(|(key, value)| (key.to_owned(), value)).into() })
    }

    /// Returns about how many weights the model has.
    pub fn parameters(&self) -> u64 {
        let Config { d_model, encoder_layers, decoder_layers, vocab_size, .. } = self.config;
        let (width, squares) = (u64::from(d_model), 12 * u64::from(encoder_layers) + 16 * u64::from(decoder_layers));
        width * (width * squares + u64::from(vocab_size))
    }

    /// Streams the safetensors files `shards` into the finished `Q8_0` file `to`.
    pub fn convert(&self, shards: &[PathBuf], to: &Path) -> Result<(), ImportError> {
        let source = weights::open(shards)?;
        let tensors = source.tensors().into_iter();
        let mut layouts: Vec<_> =
            tensors.filter_map(|(name, view)| Some(layout(name.strip_prefix(PREFIX)?, view.shape()))).collect();
        layouts.sort_by(|a, b| a.name.cmp(&b.name));

        let failed = ImportError::writing(to);
        let mut writer = Writer::create(to, &self.metadata, &layouts).map_err(&failed)?;
        for Layout { name, element, .. } in layouts {
            writer.tensor(&weights::encode(&source, &format!("{PREFIX}{name}"), element)?).map_err(&failed)?;
        }
        writer.finish().map_err(failed)?;
        // Loading checks every tensor against the settings, so that a model that cannot run is not installed.
        claw_speech::Whisper::load(to).map(drop).map_err(|error| ImportError::faulty("the model", error))
    }
}

/// A convolution becomes a matrix, with a row for each filter. Matrices are quantised, except for the tables of
/// positions and the first convolution, whose rows need not be a whole number of blocks.
fn layout(name: &str, shape: &[usize]) -> Layout {
    let is_exact = name.contains("embed_positions") || name.contains("conv1");
    let (shape, is_quantised) = match shape {
        [rows, row @ ..] if !row.is_empty() => {
            let columns: usize = row.iter().product();
            (vec![columns, *rows], columns.is_multiple_of(32) && !is_exact)
        }
        _ => (shape.to_vec(), false),
    };
    Layout { name: name.to_owned(), shape, element: if is_quantised { Element::Q8_0 } else { Element::F32 } }
}

/// Returns the tokens in the order of their numbers, as byte-level BPE spells them. So none holds a newline.
fn tokens(folder: &Path) -> Result<Vec<String>, ImportError> {
    #[derive(Deserialize)]
    struct Tokenizer {
        model: Model,
        added_tokens: Vec<AddedToken>,
    }
    #[derive(Deserialize)]
    struct Model {
        vocab: HashMap<String, usize>,
    }
    #[derive(Deserialize)]
    struct AddedToken {
        content: String,
        id: usize,
    }
    let Tokenizer { model, added_tokens } = required(folder, TOKENIZER)?;
    let named = model.vocab.into_iter().chain(added_tokens.into_iter().map(|token| (token.content, token.id)));
    let numbered: BTreeMap<usize, String> = named.map(|(text, id)| (id, text)).collect();
    let gapless = numbered.into_iter().enumerate().take_while(|(index, (id, _))| index == id);
    let mut tokens: Vec<_> = gapless.map(|(_, (_, text))| text).collect();
    let last = tokens.iter().position(|token| token == LAST_TOKEN);
    tokens.truncate(
        1 + last.ok_or_else(|| ImportError::faulty(TOKENIZER, format!("it lacks tokens up to {LAST_TOKEN}")))?,
    );
    Ok(tokens)
}

fn required<T: DeserializeOwned>(folder: &Path, file: &str) -> Result<T, ImportError> {
    read_json(folder, file)?.ok_or_else(|| ImportError::Missing(file.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use claw_testing::folder_with;

    #[test]
    fn tokens_are_ordered_by_number_and_a_gap_is_refused() {
        let read = |last_id: usize| {
            let added =
                [(LAST_TOKEN, last_id), ("<|0.00|>", 4)].map(|(it, id)| serde_json::json!({"content": it, "id": id}));
            let text = serde_json::json!({"model": {"vocab": {"b": 0, "a": 1}}, "added_tokens": added}).to_string();
            tokens(folder_with([(TOKENIZER, text.as_str())]).path())
        };
        assert_eq!(read(2).unwrap(), ["b", "a", LAST_TOKEN]);
        assert!(read(3).unwrap_err().to_string().contains(TOKENIZER));
    }
}
