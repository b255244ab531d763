//! Writes the projector of SmolVLM and Idefics3: a SigLIP encoder, and one matrix that gives its output the text
//! model's width.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value as Json;

use super::config::{self, Config};
use super::weights::Slot;
use super::{ImportError, Metadata, read_json};
use claw_gguf::{Element, Value};

pub const PREPROCESSOR: &str = "preprocessor_config.json";
/// Values of `model_type` whose `text_config` and `vision_config` describe a text model and its projector.
pub const MODEL_TYPES: [&str; 2] = ["idefics3", "smolvlm"];
/// Number of values in a `Q8_0` block.
const Q8_BLOCK: usize = 32;

/// The encoder's dimensions. The defaults are those of transformers, which leaves them out of the file.
#[derive(Debug, Deserialize)]
#[serde(default)]
struct Encoder {
    num_hidden_layers: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    image_size: usize,
    patch_size: usize,
    layer_norm_eps: f64,
    hidden_act: String,
}

impl Default for Encoder {
    fn default() -> Self {
        Self {
            num_hidden_layers: 12,
            hidden_size: 1152,
            intermediate_size: 3072,
            num_attention_heads: 16,
            image_size: 224,
            patch_size: 32,
            layer_norm_eps: 1e-6,
            hidden_act: "gelu_pytorch_tanh".into(),
        }
    }
}

#[derive(Debug, Deserialize)]
struct Preprocessor {
    image_mean: [f64; 3],
    image_std: [f64; 3],
    size: Size,
}

/// The size that an image is scaled to before it is cut into tiles.
#[derive(Debug, Deserialize)]
struct Size {
    longest_edge: usize,
}

#[derive(Debug)]
pub struct Vision {
    encoder: Encoder,
    preprocessor: Preprocessor,
    /// The side of the square of patches that becomes one token.
    scale: usize,
    text_width: usize,
}

impl Vision {
    /// Reads the settings in `folder`. Returns `None` for a model that does not see.
    pub fn read(folder: &Path, text: &Config) -> Result<Option<Self>, ImportError> {
        if !text.sees {
            return Ok(None);
        }
        let json: Json = read_json(folder, config::FILE)?.unwrap_or_default();
        let faulty = |error| ImportError::faulty(config::FILE, error);
        let vision = Self {
            encoder: Encoder::deserialize(&json["vision_config"]).map_err(faulty)?,
            preprocessor: read_json(folder, PREPROCESSOR)?.ok_or(ImportError::Missing(PREPROCESSOR.into()))?,
            scale: Option::deserialize(&json["scale_factor"]).map_err(faulty)?.unwrap_or(2),
            text_width: text.width,
        };
        if vision.encoder.hidden_act != "gelu_pytorch_tanh" {
            return Err(ImportError::Unsupported("an image encoder with an activation other than GELU".into()));
        }
        vision.check().map_err(|fault| ImportError::faulty(config::FILE, fault))?;
        Ok(Some(vision))
    }

    fn check(&self) -> Result<(), String> {
        let encoder = &self.encoder;
        config::check_ranges([
            ("vision_config.num_hidden_layers", encoder.num_hidden_layers, 128),
            ("vision_config.hidden_size", encoder.hidden_size, 1 << 14),
            ("vision_config.intermediate_size", encoder.intermediate_size, 1 << 16),
            ("vision_config.num_attention_heads", encoder.num_attention_heads, 1024),
            ("vision_config.image_size", encoder.image_size, 4096),
            ("vision_config.patch_size", encoder.patch_size, encoder.image_size),
            ("scale_factor", self.scale, 16),
            ("the preprocessor's longest_edge", self.preprocessor.size.longest_edge, 8192),
        ])?;
        if !encoder.hidden_size.is_multiple_of(encoder.num_attention_heads) {
            return Err("the number and size of the image encoder's attention heads do not fit together".into());
        }
        Ok(())
    }

    pub fn metadata(&self) -> Metadata {
        let Self { encoder, preprocessor, .. } = self;
        let count = |number: usize| Value::Int(number as i64);
        let colours = |channels: [f64; 3]| Value::List(channels.map(Value::Float).to_vec());
        let entries = [
            ("general.architecture", Value::Text("clip".into())),
            ("general.type", Value::Text("mmproj".into())),
            ("clip.projector_type", Value::Text("idefics3".into())),
            ("clip.has_vision_encoder", Value::Bool(true)),
            ("clip.use_gelu", Value::Bool(true)),
            ("clip.vision.projection_dim", count(self.text_width)),
            ("clip.vision.image_size", count(encoder.image_size)),
            ("clip.vision.patch_size", count(encoder.patch_size)),
            ("clip.vision.embedding_length", count(encoder.hidden_size)),
            ("clip.vision.feed_forward_length", count(encoder.intermediate_size)),
            ("clip.vision.block_count", count(encoder.num_hidden_layers)),
            ("clip.vision.attention.head_count", count(encoder.num_attention_heads)),
            ("clip.vision.attention.layer_norm_epsilon", Value::Float(encoder.layer_norm_eps)),
            ("clip.vision.image_mean", colours(preprocessor.image_mean)),
            ("clip.vision.image_std", colours(preprocessor.image_std)),
            ("clip.vision.preproc_image_size", count(preprocessor.size.longest_edge)),
            ("clip.vision.projector.scale_factor", count(self.scale)),
        ];
        entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
    }

    /// Returns the projector's tensors. Matrices get the type `element`, or F16 if their rows do not divide into its
    /// blocks.
    pub fn slots(&self, element: Element) -> Vec<Slot> {
        let Encoder { hidden_size: width, intermediate_size: feed_forward, patch_size: patch, .. } = self.encoder;
        let slot = |from: String, to: String, shape: &[usize]| Slot {
            element: Some(match shape {
                _ if shape.len() == 1 || from.contains(".embeddings.") => Element::F32,
                [_, row] if row.is_multiple_of(Q8_BLOCK) => element,
                _ => Element::F16,
            }),
            from: format!("model.{from}"),
            to,
            shape: shape.to_vec(),
            ..Slot::default()
        };
        let patches = (self.encoder.image_size / patch).pow(2);
        let mut slots = vec![
            slot(
                "vision_model.embeddings.position_embedding.weight".into(),
                "v.position_embd.weight".into(),
                &[patches, width],
            ),
            slot(
                "connector.modality_projection.proj.weight".into(),
                "mm.model.fc.weight".into(),
                &[self.text_width, width * self.scale.pow(2)],
            ),
        ];
        let mut add_with_bias = |from: &str, to: &str, shape: &[usize]| {
            slots.push(slot(format!("vision_model.{from}.weight"), format!("v.{to}.weight"), shape));
            slots.push(slot(format!("vision_model.{from}.bias"), format!("v.{to}.bias"), &shape[..1]));
        };
        add_with_bias("embeddings.patch_embedding", "patch_embd", &[width, 3, patch, patch]);
        add_with_bias("post_layernorm", "post_ln", &[width]);
        let per_layer = [
            ("layer_norm1", "ln1", vec![width]),
            ("self_attn.q_proj", "attn_q", vec![width, width]),
            ("self_attn.k_proj", "attn_k", vec![width, width]),
            ("self_attn.v_proj", "attn_v", vec![width, width]),
            ("self_attn.out_proj", "attn_out", vec![width, width]),
            ("layer_norm2", "ln2", vec![width]),
            ("mlp.fc1", "ffn_up", vec![feed_forward, width]),
            ("mlp.fc2", "ffn_down", vec![width, feed_forward]),
        ];
        for layer in 0..self.encoder.num_hidden_layers {
            for (from, to, shape) in &per_layer {
                add_with_bias(&format!("encoder.layers.{layer}.{from}"), &format!("blk.{layer}.{to}"), shape);
            }
        }
        slots
    }
}
