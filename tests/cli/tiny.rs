//! Tiny models with random weights in the transformers file layout, and a reference implementation of their logits.

use std::collections::HashMap;
use std::f64::consts::TAU;
use std::path::Path;

use candle_core::{D, DType, Device, Result, Tensor};
use serde_json::{Value, json};
use tokenizers::pre_tokenizers::byte_level::ByteLevel;

const LAYERS: usize = 4;
const WIDTH: usize = 64;
const FEED_FORWARD: usize = 96;
const HEADS: usize = 4;
const KV_HEADS: usize = 2;
const VOCABULARY: usize = 288;
const THETA: f64 = 500.0;
const EPSILON: f64 = 1e-5;

pub struct Tiny {
    pub config: Value,
    pub tokenizer: Value,
    pub weights: HashMap<String, Tensor>,
}

impl Tiny {
    pub fn new(architecture: &str, dtype: DType) -> Self {
        let (head, tied) = (if architecture == "qwen3" { 32 } else { 16 }, architecture == "smollm3");
        let config = json!({
            "model_type": architecture, "num_hidden_layers": LAYERS, "hidden_size": WIDTH, "head_dim": head,
            "intermediate_size": FEED_FORWARD, "num_attention_heads": HEADS, "num_key_value_heads": KV_HEADS,
            "vocab_size": VOCABULARY, "rope_theta": THETA, "rms_norm_eps": EPSILON, "tie_word_embeddings": tied,
            "max_position_embeddings": 256,
        });
        let mut shapes = vec![("model.embed_tokens.weight".to_owned(), vec![VOCABULARY, WIDTH])];
        shapes.push(("model.norm.weight".into(), vec![WIDTH]));
        shapes.extend((!tied).then(|| ("lm_head.weight".into(), vec![VOCABULARY, WIDTH])));
        for layer in 0..LAYERS {
            let mut add =
                |name: &str, shape: &[usize]| shapes.push((format!("model.layers.{layer}.{name}"), shape.into()));
            for (part, heads) in [("q", HEADS), ("k", KV_HEADS), ("v", KV_HEADS)] {
                add(&format!("self_attn.{part}_proj.weight"), &[heads * head, WIDTH]);
                match architecture {
                    "llama" | "qwen2" => add(&format!("self_attn.{part}_proj.bias"), &[heads * head]),
                    "qwen3" if part != "v" => add(&format!("self_attn.{part}_norm.weight"), &[head]),
                    _ => {}
                }
            }
            add("self_attn.o_proj.weight", &[WIDTH, HEADS * head]);
            add("mlp.gate_proj.weight", &[FEED_FORWARD, WIDTH]);
            add("mlp.up_proj.weight", &[FEED_FORWARD, WIDTH]);
            add("mlp.down_proj.weight", &[WIDTH, FEED_FORWARD]);
            add("input_layernorm.weight", &[WIDTH]);
            add("post_attention_layernorm.weight", &[WIDTH]);
        }
        let mut random = fastrand::Rng::with_seed(3);
        let weights = shapes.into_iter().map(|(name, shape)| {
            let centre = if name.contains("norm") { 1.0 } else { 0.0 };
            let spread = if let [_, inputs] = shape[..] { (12.0 / inputs as f32).sqrt() } else { 1.0 };
            let numbers = (0..shape.iter().product()).map(|_: usize| centre + (random.f32() - 0.5) * spread).collect();
            (name, Tensor::from_vec(numbers, shape, &Device::Cpu).unwrap().to_dtype(dtype).unwrap())
        });
        Self { config, tokenizer: byte_level(splitting(1)), weights: weights.collect() }
    }

    /// Saves the model in two shards.
    pub fn save(&self, folder: &Path) {
        std::fs::create_dir_all(folder).unwrap();
        let shard = |name: &str| format!("model-0000{}-of-00002.safetensors", 1 + name.len() % 2);
        for file in [shard(""), shard(" ")] {
            let tensors = self.weights.clone().into_iter().filter(|(name, _)| shard(name) == file).collect();
            candle_core::safetensors::save::<String, _>(&tensors, folder.join(file)).unwrap();
        }
        let index: HashMap<_, _> = self.weights.keys().map(|name| (name, shard(name))).collect();
        for (file, json) in [
            ("model.safetensors.index.json", &json!({"weight_map": index})),
            ("config.json", &self.config),
            ("tokenizer.json", &self.tokenizer),
            ("tokenizer_config.json", &json!({"eos_token": {"content": "</s>"}, "chat_template": "{{ messages }}"})),
        ] {
            std::fs::write(folder.join(file), serde_json::to_string_pretty(json).unwrap()).unwrap();
        }
    }

    /// Returns the logits after the last of `tokens`.
    pub fn logits(&self, tokens: &[u32]) -> Result<Vec<f32>> {
        let count = tokens.len();
        let mut x = self.weight("model.embed_tokens.weight").unwrap().embedding(&Tensor::new(tokens, &Device::Cpu)?)?;
        let future = ((Tensor::tril2(count, DType::F32, &Device::Cpu)? - 1.0)? * 1e9)?;
        for layer in 0..LAYERS {
            let at = |name: &str| format!("model.layers.{layer}.{name}");
            let input = self.norm(&x, &at("input_layernorm"))?;
            let heads = |part: &str, heads: usize| {
                let y = self.linear(&input, &at(&format!("self_attn.{part}_proj")))?.reshape((count, heads, ()))?;
                let y = self.norm(&y, &at(&format!("self_attn.{part}_norm")))?.transpose(0, 1)?.contiguous()?;
                let rotates = part != "v" && !(self.config["model_type"] == "smollm3" && layer % 4 == 3);
                let shared: Vec<_> = (0..HEADS).map(|head| (head * heads / HEADS) as u32).collect();
                (if rotates { self.rotate(&y)? } else { y }).index_select(&Tensor::new(shared, &Device::Cpu)?, 0)
            };
            let (q, k, v) = (heads("q", HEADS)?, heads("k", KV_HEADS)?, heads("v", KV_HEADS)?);
            let scores = (q.matmul(&k.t()?)? / (q.dim(2)? as f64).sqrt())?.broadcast_add(&future)?.exp()?;
            let mixed = scores.broadcast_div(&scores.sum_keepdim(2)?)?.matmul(&v)?.transpose(0, 1)?;
            x = (x + self.linear(&mixed.reshape((count, ()))?, &at("self_attn.o_proj"))?)?;
            let input = self.norm(&x, &at("post_attention_layernorm"))?;
            let gated =
                (self.linear(&input, &at("mlp.gate_proj"))?.silu()? * self.linear(&input, &at("mlp.up_proj"))?)?;
            x = (x + self.linear(&gated, &at("mlp.down_proj"))?)?;
        }
        let output = if self.config["tie_word_embeddings"] == true { "model.embed_tokens" } else { "lm_head" };
        self.linear(&self.norm(&x, "model.norm")?, output)?.get(count - 1)?.to_vec1()
    }

    fn weight(&self, name: &str) -> Option<Tensor> {
        Some(self.weights.get(name)?.to_dtype(DType::F32).unwrap())
    }

    fn linear(&self, x: &Tensor, name: &str) -> Result<Tensor> {
        let y = x.matmul(&self.weight(&format!("{name}.weight")).unwrap().t()?)?;
        self.weight(&format!("{name}.bias")).map_or(Ok(y.clone()), |bias| y.broadcast_add(&bias))
    }

    /// Applies the named RMS norm, or returns `x` unchanged if the architecture has no such norm.
    fn norm(&self, x: &Tensor, name: &str) -> Result<Tensor> {
        let Some(weight) = self.weight(&format!("{name}.weight")) else { return Ok(x.clone()) };
        x.broadcast_div(&(x.sqr()?.mean_keepdim(D::Minus1)? + EPSILON)?.sqrt()?)?.broadcast_mul(&weight)
    }

    fn rotate(&self, x: &Tensor) -> Result<Tensor> {
        let (_, count, head) = x.dims3()?;
        let half = head / 2;
        let angle =
            |cell: usize| (cell / head) as f64 * self.frequency(THETA.powf(-((cell % half) as f64) / half as f64));
        let angles = Tensor::from_iter((0..count * head).map(|cell| angle(cell) as f32), &Device::Cpu)?
            .reshape((count, head))?;
        let turned = Tensor::cat(&[x.narrow(2, half, half)?.neg()?, x.narrow(2, 0, half)?], 2)?;
        (x.broadcast_mul(&angles.cos()?)? + turned.broadcast_mul(&angles.sin()?)?)?.contiguous()
    }

    fn frequency(&self, plain: f64) -> f64 {
        let scaling = &self.config["rope_scaling"];
        let Some(factor) = scaling["factor"].as_f64() else { return plain };
        let keys = ["original_max_position_embeddings", "low_freq_factor", "high_freq_factor"];
        let [Some(window), Some(low), Some(high)] = keys.map(|key| scaling[key].as_f64()) else {
            return plain / factor;
        };
        match TAU / plain {
            wavelength if wavelength < window / high => plain,
            wavelength if wavelength > window / low => plain / factor,
            wavelength => {
                let smooth = (window / wavelength - low) / (high - low);
                (1.0 - smooth) * plain / factor + smooth * plain
            }
        }
    }
}

/// Returns Qwen's pre-tokenizer if `digits` is 1, or Llama 3's if it is 3. `digits` is the most digits in a token.
pub fn splitting(digits: usize) -> Value {
    let pattern = format!(
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{{1,{digits}}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    );
    json!({"type": "Sequence", "pretokenizers": [
        {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false},
        {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": false},
    ]})
}

pub fn byte_level(pre_tokenizer: Value) -> Value {
    let mut alphabet: Vec<_> = ByteLevel::alphabet().into_iter().map(String::from).collect();
    alphabet.sort();
    let mut tokenizer = bpe(alphabet, &[["1", "2"], ["_", "s"], ["h", "e"], ["Ġ", "t"], ["Ġt", "he"], ["Ġ", "Ġ"]]);
    tokenizer["pre_tokenizer"] = pre_tokenizer;
    tokenizer
}

/// Returns a SentencePiece-style tokenizer like Llama 2's.
pub fn sentence_piece() -> Value {
    let alphabet = (0..=255).map(|byte| format!("<0x{byte:02X}>")).chain("▁ethr".chars().map(String::from));
    let mut tokenizer = bpe(alphabet.collect(), &[["h", "e"], ["t", "h"], ["▁", "th"], ["r", "e"], ["e", "e"]]);
    tokenizer["model"]["byte_fallback"] = json!(true);
    tokenizer["normalizer"] = json!({"type": "Sequence", "normalizers": [
        {"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
    ]});
    tokenizer["post_processor"] = json!({
        "type": "TemplateProcessing", "pair": [],
        "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}],
        "special_tokens": {"<s>": {"id": "<s>", "ids": [0], "tokens": ["<s>"]}},
    });
    tokenizer
}

fn bpe(alphabet: Vec<String>, merges: &[[&str; 2]]) -> Value {
    let added = ["<s>", "</s>", "<think>"];
    // Merged tokens are numbered in reverse, so that the merge order cannot be inferred from the token IDs.
    let tokens =
        added.map(String::from).into_iter().chain(alphabet).chain(merges.iter().rev().map(|pair| pair.concat()));
    let vocab: HashMap<_, _> = tokens.zip(0..).collect();
    let added = added.map(|content| {
        json!({
            "id": vocab[content], "content": content, "special": content != "<think>",
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        })
    });
    json!({"version": "1.0", "added_tokens": added, "model": {"type": "BPE", "vocab": vocab, "merges": merges}})
}
