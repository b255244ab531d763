//! Renames a model's tensors and streams them into a GGUF file.

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::safetensors::MmapedSafetensors;
use candle_core::{DType, Device, Tensor};
use rayon::prelude::*;

use super::config::{Architecture, Config};
use super::{ImportError, bert};
use claw_gguf::{Element, Layout, Value, Writer};

/// A tensor that the architecture expects.
#[derive(Clone, Default)]
pub struct Slot {
    /// Its name in transformers.
    pub from: String,
    /// Its name in llama.cpp.
    pub to: String,
    /// Dimensions, with the number of rows first.
    pub shape: Vec<usize>,
    pub optional: bool,
    /// True if the rows are reordered, because llama.cpp's RoPE rotates them in adjacent pairs.
    pub interleaved: bool,
    /// The type that the tensor is converted to, if any. ggml adds and multiplies element by element only in F32.
    pub element: Option<Element>,
    /// True for a reranker's token embedding, which is written twice: see [`bert::with_second_segment`].
    pub has_second_segment: bool,
}

impl Slot {
    /// Returns the tensor's place in the GGUF file, given the type that it has in the source.
    pub fn layout(&self, original: Element) -> Layout {
        let mut shape = self.shape.clone();
        if self.has_second_segment {
            shape[0] *= 2;
        }
        shape.reverse();
        Layout { name: self.to.clone(), shape, element: self.element.unwrap_or(original) }
    }
}

fn slots(config: &Config) -> Vec<Slot> {
    use Architecture::{Bert, Llama, Qwen2, Qwen3, SmolLm3};
    if config.architecture == Bert {
        return bert::slots(config);
    }
    let &Config { architecture, width, feed_forward, head_width, vocabulary, .. } = config;
    let (queries, keys) = (config.heads * head_width, config.kv_heads * head_width);
    let slot = |from: &str, to: &str, part: &str, shape: &[usize]| Slot {
        from: format!("{}.{part}", if config.sees { from.replace("model.", "model.text_model.") } else { from.into() }),
        to: format!("{to}.{part}"),
        shape: shape.to_vec(),
        optional: part == "bias" && architecture == Llama,
        interleaved: matches!(architecture, Llama | SmolLm3) && (to.ends_with("attn_q") || to.ends_with("attn_k")),
        element: (shape.len() == 1).then_some(Element::F32),
        has_second_segment: false,
    };
    let mut slots = vec![
        slot("model.embed_tokens", "token_embd", "weight", &[vocabulary, width]),
        slot("model.norm", "output_norm", "weight", &[width]),
    ];
    if !config.tied {
        slots.push(slot("lm_head", "output", "weight", &[vocabulary, width]));
    }
    let mut per_layer = vec![
        ("input_layernorm", "attn_norm", vec![width]),
        ("self_attn.q_proj", "attn_q", vec![queries, width]),
        ("self_attn.k_proj", "attn_k", vec![keys, width]),
        ("self_attn.v_proj", "attn_v", vec![keys, width]),
        ("self_attn.o_proj", "attn_output", vec![width, queries]),
        ("post_attention_layernorm", "ffn_norm", vec![width]),
        ("mlp.gate_proj", "ffn_gate", vec![feed_forward, width]),
        ("mlp.up_proj", "ffn_up", vec![feed_forward, width]),
        ("mlp.down_proj", "ffn_down", vec![width, feed_forward]),
    ];
    if architecture == Qwen3 {
        per_layer.push(("self_attn.q_norm", "attn_q_norm", vec![head_width]));
        per_layer.push(("self_attn.k_norm", "attn_k_norm", vec![head_width]));
    }
    for layer in 0..config.layers {
        for (from, to, shape) in &per_layer {
            let biased = match architecture {
                Llama => shape.len() == 2,
                Qwen2 => ["attn_q", "attn_k", "attn_v"].contains(to),
                SmolLm3 | Qwen3 | Bert => false,
            };
            let (from, to) = (format!("model.layers.{layer}.{from}"), format!("blk.{layer}.{to}"));
            slots.push(slot(&from, &to, "weight", shape));
            slots.extend(biased.then(|| slot(&from, &to, "bias", &shape[..1])));
        }
    }
    slots
}

pub fn parameters(config: &Config) -> u64 {
    slots(config).iter().filter(|slot| !slot.optional).map(|slot| slot.shape.iter().product::<usize>() as u64).sum()
}

pub fn open(shards: &[PathBuf]) -> Result<MmapedSafetensors, ImportError> {
    // SAFETY: candle only maps files through an unsafe call, since a file that shrinks while it is mapped ends the
    // process. These are claw's own downloads under its lock, or a finished model that the user named.
    unsafe { MmapedSafetensors::multi(shards) }.map_err(damaged)
}

/// Writes a text model. `others` are the tensors that go into its projector instead.
pub fn convert(
    config: &Config,
    metadata: &[(String, Value)],
    others: &[Slot],
    shards: &[PathBuf],
    to: &Path,
) -> Result<(), ImportError> {
    let source = open(shards)?;
    let mut slots = slots(config);
    if source.get(&format!("{}{}", bert::PREFIX, slots[0].from)).is_ok() {
        let prefixed = slots.iter_mut().filter(|slot| !slot.from.starts_with(bert::CLASSIFIER));
        prefixed.for_each(|slot| slot.from.insert_str(0, bert::PREFIX));
    }
    slots.retain(|slot| !slot.optional || source.get(&slot.from).is_ok());
    let mut layouts = slots.iter().map(|slot| layout(&source, slot)).collect::<Result<Vec<_>, _>>()?;
    refuse_leftovers(&source, slots.iter().chain(others))?;
    let divisors = config.rope.divisors(config.head_width);
    if let Some(divisors) = &divisors {
        layouts.push(Layout { name: "rope_freqs.weight".into(), shape: vec![divisors.len()], element: Element::F32 });
    }

    let failed = ImportError::writing(to);
    let mut writer = Writer::create(to, metadata, &layouts).map_err(&failed)?;
    for slot in &slots {
        let data = data_of(&source, slot)?;
        let reordered = slot.interleaved.then(|| interleave(&data, slot.shape[0], config.head_width));
        writer.tensor(reordered.as_deref().unwrap_or(&data)).map_err(&failed)?;
    }
    if let Some(divisors) = divisors {
        writer.tensor(&bytes_of(&divisors)).map_err(&failed)?;
    }
    writer.finish().map_err(failed)
}

/// Writes a GGUF file with the tensors `slots`, whatever else the shards hold.
pub fn copy(metadata: &[(String, Value)], slots: &[Slot], shards: &[PathBuf], to: &Path) -> Result<(), ImportError> {
    let source = open(shards)?;
    let layouts = slots.iter().map(|slot| layout(&source, slot)).collect::<Result<Vec<_>, _>>()?;
    let failed = ImportError::writing(to);
    let mut writer = Writer::create(to, metadata, &layouts).map_err(&failed)?;
    for slot in slots {
        writer.tensor(&data_of(&source, slot)?).map_err(&failed)?;
    }
    writer.finish().map_err(failed)
}

fn data_of<'a>(source: &'a MmapedSafetensors, slot: &Slot) -> Result<Cow<'a, [u8]>, ImportError> {
    match slot.element {
        Some(element) if slot.has_second_segment => {
            let doubled = bert::with_second_segment(source, &slot.from);
            doubled.and_then(|tensor| encoded(&tensor, element)).map(Cow::Owned).map_err(damaged)
        }
        Some(element) => encode(source, &slot.from, element).map(Cow::Owned),
        None => Ok(source.get(&slot.from).map_err(damaged)?.data().into()),
    }
}

/// Returns the data of the tensor `name` as ggml stores the type `element`.
pub fn encode(source: &MmapedSafetensors, name: &str, element: Element) -> Result<Vec<u8>, ImportError> {
    source.load(name, &Device::Cpu).and_then(|tensor| encoded(&tensor, element)).map_err(damaged)
}

fn encoded(tensor: &Tensor, element: Element) -> candle_core::Result<Vec<u8>> {
    let target = match element {
        Element::F32 => GgmlDType::F32,
        Element::F16 => GgmlDType::F16,
        Element::Bf16 => GgmlDType::BF16,
        Element::Q8_0 => GgmlDType::Q8_0,
    };
    Ok(QTensor::quantize(&tensor.flatten_all()?, target)?.data()?.into_owned())
}

fn layout(source: &MmapedSafetensors, slot: &Slot) -> Result<Layout, ImportError> {
    let view = source.get(&slot.from).map_err(|_| ImportError::Missing(format!("tensor {}", slot.from)))?;
    let element = match DType::try_from(view.dtype()) {
        Ok(DType::F32) => Element::F32,
        Ok(DType::F16) => Element::F16,
        Ok(DType::BF16) => Element::Bf16,
        _ => return Err(ImportError::Unsupported(format!("{:?} weights", view.dtype()))),
    };
    if view.shape() != slot.shape {
        let fault = format!("it calls for {:?} in {}, which has {:?}", slot.shape, slot.from, view.shape());
        return Err(ImportError::faulty(super::config::FILE, fault));
    }
    Ok(slot.layout(element))
}

/// Rejects a model with an unexpected tensor. Such a tensor belongs to a variant of the architecture, which would not
/// work without it.
fn refuse_leftovers<'a>(source: &MmapedSafetensors, slots: impl Iterator<Item = &'a Slot>) -> Result<(), ImportError> {
    let used: HashSet<&str> = slots.map(|slot| slot.from.as_str()).collect();
    let derived =
        |name: &str| name == "lm_head.weight" || name.ends_with(".rotary_emb.inv_freq") || bert::is_spare(name);
    let names = source.tensors().into_iter().map(|(name, _)| name);
    match names.filter(|name| !used.contains(name.as_str()) && !derived(name)).min() {
        Some(name) => Err(ImportError::Unsupported(format!("the tensor {name:?}"))),
        None => Ok(()),
    }
}

fn bytes_of(numbers: &[f32]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}

/// Reorders rows for llama.cpp's RoPE. transformers rotates a head's first half against its second, whereas llama.cpp
/// rotates each row against its neighbour.
fn interleave(data: &[u8], rows: usize, head_width: usize) -> Vec<u8> {
    let row_bytes = data.len() / rows;
    let mut reordered = vec![0; data.len()];
    reordered.par_chunks_mut(row_bytes).enumerate().for_each(|(row, out)| {
        let within = row % head_width;
        let from = row - within + within / 2 + within % 2 * (head_width / 2);
        out.copy_from_slice(&data[from * row_bytes..][..row_bytes]);
    });
    reordered
}

fn damaged(error: candle_core::Error) -> ImportError {
    match error {
        candle_core::Error::WithPath { inner, path } => {
            ImportError::faulty(&path.display().to_string(), format!("{inner}; download or copy it again"))
        }
        error => ImportError::faulty("a safetensors file", error),
    }
}
