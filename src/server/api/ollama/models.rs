//! ollama's `/api/tags`, `/api/ps` and `/api/show`.

use std::fmt::Display;

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::names;
use crate::api::fields::with;
use crate::api::models::{Facts, Outcome, each, one};
use crate::blocking::blocking;
use crate::body::Body;
use crate::state::App;
use claw_chat::Sampling;
use claw_chat_format::ChatFormat;
use claw_engine::convert::Quant;
use claw_engine::store::Kind;
use claw_gguf::Header;

/// How llama.cpp finds the prefix, suffix and middle tokens for fill-in-the-middle: by either of two keys in the
/// header, or else by any of these texts.
const FIM_TOKENS: [([&str; 2], &str); 3] = [
    (
        ["fim_pre", "prefix"],
        "<|fim_prefix|> <fim-prefix> <fim_prefix> <｜fim▁begin｜> <PRE> ▁<PRE> <|code_prefix|> <|prefix|>",
    ),
    (
        ["fim_suf", "suffix"],
        "<|fim_suffix|> <fim-suffix> <fim_suffix> <｜fim▁hole｜> <SUF> ▁<SUF> <|code_suffix|> <|suffix|>",
    ),
    (
        ["fim_mid", "middle"],
        "<|fim_middle|> <fim-middle> <fim_middle> <｜fim▁end｜> <MID> ▁<MID> <|code_middle|> <|middle|>",
    ),
];

pub async fn tags(State(app): State<App>) -> Outcome {
    Ok(Json(json!({"models": each(app, summary).await?})))
}

pub async fn loaded(State(app): State<App>) -> Outcome {
    blocking(move || {
        let models = app.pool.loaded().into_iter().map(|(file, fit, stay)| {
            // The file may have been deleted while its model is still loaded. ollama's CLI needs a digest even then.
            let facts = Facts::read(&app, file.name.clone(), &file).unwrap_or_else(|_| Facts::without_header(file));
            let running = json!({
                "size": fit.bytes, "size_vram": if fit.gpu_layers > 0 { fit.bytes } else { 0 },
                "context_length": fit.max_window, "expires_at": (Timestamp::now() + stay).to_string(),
            });
            with(summary(&facts), running)
        });
        Ok(Json(json!({"models": Value::from_iter(models)})))
    })
    .await
}

pub async fn show(State(app): State<App>, body: Body) -> Outcome {
    one(app, names::optional(&body.root())?, |facts @ Facts { header, file, modified, .. }| {
        let fim = fim_tokens(header);
        json!({
            "license": header.text("general.license").or(file.licence.as_deref()).unwrap_or_default(),
            "modelfile": "", "parameters": parameters(facts), "template": template(header, fim),
            "details": details(facts), "model_info": model_info(facts),
            "capabilities": capabilities(facts, fim.is_some()), "modified_at": modified.to_string(),
        })
    })
    .await
}

fn summary(facts @ Facts { name, header, modified, .. }: &Facts) -> Value {
    // Clients only use the digest to tell models apart, and hashing the weights would take a minute.
    let digest = Sha256::digest(format!("{name} {} {modified}", header.file_bytes));
    json!({
        "name": name, "model": name, "modified_at": modified.to_string(), "size": header.file_bytes,
        "digest": claw_util::hex(&digest), "details": details(facts),
    })
}

fn details(Facts { name, file, header, .. }: &Facts) -> Value {
    let (family, quant) = (header.architecture(), Quant::of(header));
    let is_alias = !file.name.eq_ignore_ascii_case(name.trim_end_matches(":latest"));
    json!({
        "parent_model": if is_alias { file.name.as_str() } else { "" },
        "format": "gguf", "family": family, "families": [family],
        "parameter_size": header.size_label(), "quantization_level": quant.map_or("unknown", |it| it.name),
    })
}

/// Lists the context window and the catalog's sampling settings, one on each line.
fn parameters(Facts { window, file, .. }: &Facts) -> String {
    fn line(key: &str, value: Option<impl Display>) -> Option<String> {
        Some(format!("{key:<30} {}", value?))
    }
    let Sampling { temperature, top_k, top_p, min_p, presence_penalty, frequency_penalty, repeat_penalty, seed } =
        file.sampling;
    let lines = [
        line("num_ctx", *window),
        line("temperature", temperature),
        line("top_k", top_k),
        line("top_p", top_p),
        line("min_p", min_p),
        line("presence_penalty", presence_penalty),
        line("frequency_penalty", frequency_penalty),
        line("repeat_penalty", repeat_penalty),
        line("seed", seed),
    ];
    Vec::from_iter(lines.into_iter().flatten()).join("\n")
}

/// Returns the model's Jinja template. Clients such as Continue look for `.Suffix` in it to learn that the model can
/// fill in the middle, so a Jinja comment gives that prompt in ollama's notation.
fn template(header: &Header, fim: Option<[&str; 3]>) -> String {
    let comment = fim.map(|[prefix, suffix, middle]| {
        format!("{{# With a suffix, the prompt is {prefix}{{{{ .Prompt }}}}{suffix}{{{{ .Suffix }}}}{middle} #}}")
    });
    comment.unwrap_or_default() + header.text("tokenizer.chat_template").unwrap_or_default()
}

/// Returns the prefix, suffix and middle tokens, if the model has all three.
fn fim_tokens(header: &Header) -> Option<[&str; 3]> {
    let tokens = header.list("tokenizer.ggml.tokens");
    let [prefix, suffix, middle] = FIM_TOKENS.map(|(keys, texts)| {
        let ids = keys.iter().filter_map(|key| header.count(&format!("tokenizer.ggml.{key}_token_id")));
        let by_id = ids.filter_map(|id| tokens.get(usize::try_from(id).ok()?));
        let texts = Vec::from_iter(texts.split(' '));
        let by_text = tokens.iter().filter(|token| token.as_text().is_some_and(|text| texts.contains(&text)));
        by_id.chain(by_text).next()?.as_text()
    });
    Some([prefix?, suffix?, middle?]).filter(|_| !header.embeds())
}

fn model_info(Facts { header, window, .. }: &Facts) -> Map<String, Value> {
    let mut info: Map<_, _> =
        header.metadata.iter().filter_map(|(key, value)| Some((key.clone(), scalar(value)?))).collect();
    info.retain(|key, _| !key.starts_with("tokenizer.chat_template"));
    info.insert("general.parameter_count".into(), header.parameters().into());
    // Clients fill their prompts up to this length, so report the actual context window, not the trained one.
    info.extend(window.map(|window| (format!("{}.context_length", header.architecture()), window.into())));
    info
}

fn scalar(value: &claw_gguf::Value) -> Option<Value> {
    match value {
        claw_gguf::Value::Int(number) => Some(json!(number)),
        claw_gguf::Value::Float(number) => Some(json!(number)),
        claw_gguf::Value::Bool(flag) => Some(json!(flag)),
        claw_gguf::Value::Text(text) => Some(json!(text)),
        claw_gguf::Value::List(_) | claw_gguf::Value::Bytes(_) => None,
    }
}

/// Lists what the model can do. Every chat model can call tools, since claw has a format for those without their own.
fn capabilities(Facts { header, sees, .. }: &Facts, inserts: bool) -> Vec<&'static str> {
    match Kind::of(header) {
        Kind::Chat | Kind::Base => {}
        Kind::Embedding => return vec!["embedding"],
        // ollama has no word for these.
        Kind::Reranker | Kind::Speech => return Vec::new(),
    }
    // A family may have members that cannot think, whose templates have neither a tag nor a switch for it.
    let may_think = header.text("tokenizer.chat_template").is_none_or(|it| it.to_lowercase().contains("think"));
    let thinks = may_think && ChatFormat::new(header, None).is_ok_and(|chat_format| chat_format.can_think());
    let optional = [inserts.then_some("insert"), thinks.then_some("thinking"), sees.then_some("vision")];
    ["completion", "tools"].into_iter().chain(optional.into_iter().flatten()).collect()
}
