//! Imports BERT models, as sentence-transformers uses them to embed a text or to score a pair of texts.

use std::path::Path;

use candle_core::safetensors::MmapedSafetensors;
use candle_core::{DType, Device, Tensor};
use serde_json::Value as Json;

use super::config::Config;
use super::weights::Slot;
use super::{ImportError, Metadata, read_json};
use crate::reranker::SECOND_SEGMENT;
use crate::store::kind::RANK_POOLING;
use claw_gguf::{Element, Value};

pub const MODULES: &str = "modules.json";
pub const POOLING: &str = "1_Pooling/config.json";
/// Prefix of the tensor names in a model that was saved with a task head.
pub const PREFIX: &str = "bert.";
/// Name of a reranker's last layer, which never has that prefix.
pub const CLASSIFIER: &str = "classifier";

/// Returns the metadata for the model's pooling type. The default is mean pooling.
pub fn settings(folder: &Path) -> Result<Metadata, ImportError> {
    let modules: Vec<Json> = read_json(folder, MODULES)?.unwrap_or_default();
    let mut kinds = modules.iter().filter_map(|module| module["type"].as_str()?.rsplit('.').next());
    if let Some(kind) = kinds.find(|kind| !["Transformer", "Pooling", "Normalize"].contains(kind)) {
        return Err(ImportError::Unsupported(format!("the module {kind:?}")));
    }
    let pooling: serde_json::Map<_, _> = read_json(folder, POOLING)?.unwrap_or_default();
    let modes = pooling.iter().filter_map(|(key, value)| match key.as_str() {
        "pooling_mode" => value.as_str(),
        _ => key.strip_prefix("pooling_mode_").filter(|_| *value == true),
    });
    // These are llama.cpp's `pooling_type` values.
    let number = match modes.collect::<Vec<_>>()[..] {
        [] | ["mean" | "mean_tokens"] => 1,
        ["cls" | "cls_token"] => 2,
        ref others => return Err(ImportError::Unsupported(format!("the pooling {others:?}"))),
    };
    Ok(vec![("bert.pooling_type".into(), Value::Int(number))])
}

/// Returns the metadata of a reranker.
pub fn ranking(config: &Config) -> Metadata {
    let offset = config.has_second_segment().then_some((SECOND_SEGMENT, config.vocabulary as i64));
    let settings = [("bert.pooling_type", RANK_POOLING as i64)].into_iter().chain(offset);
    settings.map(|(key, number)| (key.to_owned(), Value::Int(number))).collect()
}

pub fn slots(config: &Config) -> Vec<Slot> {
    let &Config { width, feed_forward, .. } = config;
    let slot = |from: String, to: String, shape: &[usize]| Slot {
        element: (shape.len() == 1 || ["token_types.weight", "position_embd.weight"].contains(&to.as_str()))
            .then_some(Element::F32),
        from,
        to,
        shape: shape.to_vec(),
        ..Slot::default()
    };
    let tables = [
        ("word_embeddings", "token_embd", config.vocabulary),
        ("token_type_embeddings", "token_types", config.token_types),
        ("position_embeddings", "position_embd", config.context as usize),
    ];
    let mut tables = tables
        .map(|(from, to, rows)| slot(format!("embeddings.{from}.weight"), format!("{to}.weight"), &[rows, width]));
    if config.has_second_segment() {
        tables[0] = Slot { has_second_segment: true, element: Some(Element::F32), ..tables[0].clone() };
    }

    let per_layer = [
        ("attention.self.query", "attn_q", vec![width, width]),
        ("attention.self.key", "attn_k", vec![width, width]),
        ("attention.self.value", "attn_v", vec![width, width]),
        ("attention.output.dense", "attn_output", vec![width, width]),
        ("attention.output.LayerNorm", "attn_output_norm", vec![width]),
        ("intermediate.dense", "ffn_up", vec![feed_forward, width]),
        ("output.dense", "ffn_down", vec![width, feed_forward]),
        ("output.LayerNorm", "layer_output_norm", vec![width]),
    ];
    let layers = (0..config.layers).flat_map(|layer| {
        per_layer
            .clone()
            .map(|(from, to, shape)| (format!("encoder.layer.{layer}.{from}"), format!("blk.{layer}.{to}"), shape))
    });
    let first = ("embeddings.LayerNorm".to_owned(), "token_embd_norm".to_owned(), vec![width]);
    let head = [("pooler.dense", "cls", vec![width, width]), (CLASSIFIER, "cls.output", vec![1, width])];
    let head = head.into_iter().filter(|_| config.ranks).map(|(from, to, shape)| (from.into(), to.into(), shape));
    let with_biases = [first].into_iter().chain(layers).chain(head).flat_map(|(from, to, shape)| {
        [("weight", &shape[..]), ("bias", &shape[..1])]
            .map(|(part, shape)| slot(format!("{from}.{part}"), format!("{to}.{part}"), shape))
    });
    tables.into_iter().chain(with_biases).collect()
}

/// Returns the token embedding `name` followed by a copy for the second text of a pair. llama.cpp adds the first token
/// type to every token, so the copy carries the difference to the second.
pub fn with_second_segment(source: &MmapedSafetensors, name: &str) -> candle_core::Result<Tensor> {
    let load = |name: &str| source.load(name, &Device::Cpu)?.to_dtype(DType::F32);
    let (words, types) = (load(name)?, load(&name.replace("word_embeddings", "token_type_embeddings"))?);
    let second = words.broadcast_add(&(types.get(1)? - types.get(0)?)?)?;
    Tensor::cat(&[words, second], 0)
}

/// True if a tensor is left over from training, and plays no part in an embedding.
pub fn is_spare(name: &str) -> bool {
    ["pooler.", "cls.", "embeddings.position_ids"]
        .iter()
        .any(|start| name.trim_start_matches(PREFIX).starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;
    use claw_testing::folder_with;

    #[test]
    fn pooling_is_carried_over_or_refused_by_name() {
        let pooling =
            |file, text| settings(folder_with([(file, text)]).path()).map(|mut settings| settings.remove(0).1);
        let cls = r#"{"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false}"#;
        assert_eq!([pooling(MODULES, "[]").unwrap(), pooling(POOLING, cls).unwrap()], [1, 2].map(Value::Int));
        assert!(pooling(POOLING, r#"{"pooling_mode": "max"}"#).unwrap_err().to_string().contains("max"));
        assert!(pooling(MODULES, r#"[{"type": "models.Dense"}]"#).unwrap_err().to_string().contains("Dense"));
    }
}
