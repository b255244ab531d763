//! `config.json`: a model's architecture and dimensions.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value as Json;

use super::rope::Rope;
use super::{ImportError, Metadata, read_json, vision};
use claw_gguf::Value;

pub const FILE: &str = "config.json";

/// Limit on the number of layers. llama.cpp aborts on a model with more.
const MAX_LAYERS: usize = 512;
/// Limit on any dimension. It is four times the largest vocabulary in use, and far above any other dimension.
const MAX_DIMENSION: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Architecture {
    Llama,
    SmolLm3,
    Qwen2,
    Qwen3,
    Bert,
}

impl Architecture {
    /// Returns the architecture's name, which is the same in transformers and llama.cpp.
    fn name(self) -> &'static str {
        match self {
            Self::Llama => "llama",
            Self::SmolLm3 => "smollm3",
            Self::Qwen2 => "qwen2",
            Self::Qwen3 => "qwen3",
            Self::Bert => "bert",
        }
    }

    fn of(json: &Json) -> Result<Self, ImportError> {
        let class = json["architectures"][0].as_str().map(|class| class.trim_end_matches("ForCausalLM"));
        let name = json["model_type"].as_str().or(class).unwrap_or("not named");
        [Self::Llama, Self::SmolLm3, Self::Qwen2, Self::Qwen3, Self::Bert]
            .into_iter()
            .find(|known| known.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| ImportError::Architecture(name.escape_debug().to_string()))
    }
}

#[derive(Debug)]
pub struct Config {
    pub architecture: Architecture,
    pub layers: usize,
    pub width: usize,
    pub feed_forward: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_width: usize,
    pub vocabulary: usize,
    /// True if the output layer shares the weights of the token embedding.
    pub tied: bool,
    pub rope: Rope,
    pub context: u32,
    /// Number of token types (segments) that a BERT model distinguishes.
    pub token_types: usize,
    /// True for a BERT whose head scores a pair of texts.
    pub ranks: bool,
    /// True if this is the text model of one that sees images.
    pub sees: bool,
    epsilon: f64,
}

#[derive(Deserialize)]
struct Dimensions {
    num_hidden_layers: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    vocab_size: usize,
    max_position_embeddings: Option<u32>,
    rms_norm_eps: Option<f64>,
    layer_norm_eps: Option<f64>,
    type_vocab_size: Option<usize>,
    tie_word_embeddings: Option<bool>,
}

impl Config {
    pub fn read(folder: &Path) -> Result<Self, ImportError> {
        Self::parse(&read_json(folder, FILE)?.ok_or(ImportError::Missing(FILE.into()))?)
    }

    fn parse(json: &Json) -> Result<Self, ImportError> {
        if !json["model_type"].as_str().is_some_and(|name| vision::MODEL_TYPES.contains(&name)) {
            return Self::parse_text(json);
        }
        let text = Self::parse_text(&json["text_config"])?;
        Ok(Self { sees: true, tied: json["tie_word_embeddings"].as_bool().unwrap_or(text.tied), ..text })
    }

    fn parse_text(json: &Json) -> Result<Self, ImportError> {
        let architecture = Architecture::of(json)?;
        if let Some(feature) = unsupported_feature(architecture, json) {
            return Err(ImportError::Unsupported(feature.into()));
        }
        let given = Dimensions::deserialize(json).map_err(|error| ImportError::faulty(FILE, error))?;
        let config = Self {
            architecture,
            layers: given.num_hidden_layers,
            width: given.hidden_size,
            feed_forward: given.intermediate_size,
            heads: given.num_attention_heads,
            kv_heads: given.num_key_value_heads.unwrap_or(given.num_attention_heads),
            head_width: given.head_dim.unwrap_or(given.hidden_size / given.num_attention_heads.max(1)),
            vocabulary: given.vocab_size,
            tied: given.tie_word_embeddings.unwrap_or(architecture == Architecture::SmolLm3),
            rope: Rope::parse(architecture, json)?,
            context: given.max_position_embeddings.unwrap_or(2048),
            epsilon: match architecture {
                Architecture::Bert => given.layer_norm_eps.unwrap_or(1e-12),
                _ => given.rms_norm_eps.unwrap_or(1e-6),
            },
            token_types: given.type_vocab_size.unwrap_or(2),
            ranks: architecture == Architecture::Bert && classifies(json),
            sees: false,
        };
        config.check().map_err(|fault| ImportError::faulty(FILE, fault))?;
        Ok(config)
    }

    fn check(&self) -> Result<(), String> {
        check_ranges([
            ("num_hidden_layers", self.layers, MAX_LAYERS),
            ("hidden_size", self.width, MAX_DIMENSION),
            ("intermediate_size", self.feed_forward, MAX_DIMENSION),
            ("num_attention_heads", self.heads, 1024),
            ("num_key_value_heads", self.kv_heads, self.heads),
            ("head_dim", self.head_width, 4096),
            ("vocab_size", self.vocabulary, MAX_DIMENSION),
            ("type_vocab_size", self.token_types, 1024),
            ("max_position_embeddings", self.context as usize, i32::MAX as usize),
        ])?;
        let fills_width = !matches!(self.architecture, Architecture::Qwen2 | Architecture::Bert)
            || self.heads * self.head_width == self.width;
        if !(self.heads.is_multiple_of(self.kv_heads) && self.head_width.is_multiple_of(2) && fills_width) {
            return Err("the number and size of the attention heads do not fit together".into());
        }
        Ok(())
    }

    /// True if each token gets a second row in the embedding, which a reranker uses for the document.
    pub fn has_second_segment(&self) -> bool {
        self.ranks && self.token_types > 1
    }

    /// Returns the number of rows of the token embedding in the GGUF file.
    pub fn token_rows(&self) -> usize {
        if self.has_second_segment() { self.vocabulary * 2 } else { self.vocabulary }
    }

    pub fn metadata(&self) -> Metadata {
        let name = self.architecture.name();
        let counts = [
            ("block_count", self.layers),
            ("context_length", self.context as usize),
            ("embedding_length", self.width),
            ("feed_forward_length", self.feed_forward),
            ("attention.head_count", self.heads),
            ("attention.head_count_kv", self.kv_heads),
            ("attention.key_length", self.head_width),
            ("attention.value_length", self.head_width),
            ("vocab_size", self.token_rows()),
        ];
        let epsilon = Value::Float(self.epsilon);
        let particular = if self.architecture == Architecture::Bert {
            vec![("attention.layer_norm_epsilon", epsilon), ("attention.causal", Value::Bool(false))]
        } else {
            let rotated = Value::Int(self.head_width as i64);
            let settings = vec![("attention.layer_norm_rms_epsilon", epsilon), ("rope.dimension_count", rotated)];
            [settings, self.rope.settings(self.context)].concat()
        };
        let settings = counts
            .into_iter()
            .map(|(key, count)| (key, Value::Int(count as i64)))
            .chain(particular)
            .map(|(key, value)| (format!("{name}.{key}"), value));
        [("general.architecture".to_owned(), Value::Text(name.into()))].into_iter().chain(settings).collect()
    }
}

/// Checks that each setting, given as its key, value and limit, is from 1 to that limit.
pub fn check_ranges<const N: usize>(settings: [(&str, usize, usize); N]) -> Result<(), String> {
    match settings.into_iter().find(|(_, value, limit)| !(1..=*limit).contains(value)) {
        Some((key, value, limit)) => Err(format!("{key} is {value}, and must be from 1 to {limit}")),
        None => Ok(()),
    }
}

fn classifies(json: &Json) -> bool {
    json["architectures"][0] == "BertForSequenceClassification"
}

/// Returns a setting that llama.cpp would ignore for this architecture, if there is one. Such a model would load but
/// produce nonsense.
fn unsupported_feature(architecture: Architecture, json: &Json) -> Option<&'static str> {
    let skips_every_fourth = match json["no_rope_layers"].as_array() {
        Some(layers) => layers.iter().enumerate().all(|(layer, has_rope)| (*has_rope == 0) == (layer % 4 == 3)),
        None => json["no_rope_layer_interval"].as_u64().is_none_or(|interval| interval == 4),
    };
    let (is_bert, activation) = (architecture == Architecture::Bert, json["hidden_act"].as_str());
    [
        (json["quantization_config"].is_object(), "weights that are already quantised"),
        (!is_bert && activation.is_some_and(|name| name != "silu"), "an activation other than SiLU"),
        (is_bert && activation.is_some_and(|name| !name.starts_with("gelu")), "an activation other than GELU"),
        (is_bert && json["position_embedding_type"].as_str().is_some_and(|it| it != "absolute"), "relative positions"),
        (classifies(json) && json["id2label"].as_object().is_none_or(|it| it.len() != 1), "more than one label"),
        (json["use_sliding_window"] == true && json["sliding_window"].is_number(), "sliding-window attention"),
        (json["partial_rotary_factor"].as_f64().is_some_and(|share| share != 1.0), "partial RoPE"),
        (architecture == Architecture::SmolLm3 && !skips_every_fourth, "its own choice of layers without RoPE"),
    ]
    .into_iter()
    .find_map(|(present, feature)| present.then_some(feature))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_model_that_would_convert_wrongly_is_refused_with_the_reason() {
        let sound = json!({
            "model_type": "smollm3", "num_hidden_layers": 4, "hidden_size": 64, "intermediate_size": 96,
            "num_attention_heads": 4, "vocab_size": 300,
        });
        assert_eq!(Config::parse(&sound).unwrap().head_width, 16);
        for (key, value, reason) in [
            ("model_type", json!("gemma3"), "gemma3"),
            ("quantization_config", json!({"bits": 4}), "already quantised"),
            ("hidden_act", json!("gelu"), "SiLU"),
            ("no_rope_layers", json!([1, 0, 1, 0]), "without RoPE"),
            ("rope_scaling", json!({"rope_type": "longrope"}), "longrope"),
            ("num_attention_heads", json!(0), "num_attention_heads is 0"),
            ("num_key_value_heads", json!(3), "do not fit"),
            ("num_hidden_layers", json!(100_000), "from 1 to 512"),
            ("vocab_size", json!(u64::MAX), "vocab_size"),
        ] {
            let mut json = sound.clone();
            json[key] = value;
            let error = Config::parse(&json).unwrap_err().to_string();
            assert!(error.contains(reason), "{key}: {error}");
        }
    }
}
