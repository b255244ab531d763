//! Compares `all-minilm`, as claw imports it, with candle's run of the original weights.

use candle_core::{DType, Device, Tensor};
use candle_transformers::models::bert::BertModel;

use super::*;
use crate::testing::{cache, pulled};

async fn original(file: &str) -> Vec<u8> {
    let kept = cache().join("originals").join(file);
    if !kept.exists() {
        let hub = std::env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        let url = format!("{hub}/sentence-transformers/all-MiniLM-L6-v2/resolve/main/{file}");
        let bytes = reqwest::get(url).await.unwrap().error_for_status().unwrap().bytes().await.unwrap();
        claw_home::write_atomically(&kept, &bytes).unwrap();
    }
    std::fs::read(kept).unwrap()
}

pub fn cosine(one: &[f32], other: &[f32]) -> f32 {
    let dot = |one: &[f32], other: &[f32]| one.iter().zip(other).map(|(a, b)| a * b).sum::<f32>();
    dot(one, other) / (dot(one, one) * dot(other, other)).sqrt()
}

#[tokio::test]
async fn vectors_agree_with_candles() {
    let weights = original("model.safetensors").await;
    let weights = candle_nn::VarBuilder::from_buffered_safetensors(weights, DType::F32, &Device::Cpu).unwrap();
    let bert = BertModel::load(weights, &serde_json::from_slice(&original("config.json").await).unwrap()).unwrap();
    let mut tokenizer = tokenizers::Tokenizer::from_bytes(original("tokenizer.json").await).unwrap();
    tokenizer.with_padding(None);

    let texts = ["A man is eating food.", "fn main() { x += 1; }", "Größe, CAFÉ, Привет", "한국어 문장 你好 🙂", " "];
    let embedder = Embedder::load(&pulled("all-minilm"), &settings()).unwrap();
    let made = embedder.embed(texts.map(String::from).to_vec(), false).await.unwrap();
    let mut tokens = 0;
    for (text, vector) in texts.iter().zip(made.vectors) {
        let ids =
            Tensor::new(tokenizer.encode(*text, true).unwrap().get_ids(), &Device::Cpu).unwrap().unsqueeze(0).unwrap();
        let states = bert.forward(&ids, &ids.zeros_like().unwrap(), None).unwrap();
        let cosine = cosine(&vector, &states.mean(1).unwrap().squeeze(0).unwrap().to_vec1().unwrap());
        println!("cosine {cosine:.5} for {text:?}");
        assert!(cosine >= 0.99, "{text}: {cosine}");
        tokens += ids.elem_count();
    }
    assert_eq!(made.tokens, tokens);
}

#[tokio::test]
async fn a_text_has_the_same_vector_in_any_batch_and_is_truncated_only_on_request() {
    let embedder = Embedder::load(&pulled("all-minilm"), &settings()).unwrap();
    let texts: Vec<_> = (0..70).map(|count| "word ".repeat(if count == 40 { 300 } else { count % 7 })).collect();
    let together = embedder.embed(texts.clone(), false).await.unwrap().vectors;
    for index in [0, 33, 40, 69] {
        let alone = embedder.embed(vec![texts[index].clone()], false).await.unwrap().vectors;
        assert!(cosine(&alone[0], &together[index]) > 0.999, "{index}");
    }
    let long = || vec!["word ".repeat(600)];
    assert_eq!(embedder.embed(long(), false).await.err(), Some(Error::WindowExceeded { prompt: 602, window: 512 }));
    assert_eq!(embedder.embed(long(), true).await.unwrap().tokens, 512);
}
