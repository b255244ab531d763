//! The embeddings routes of the OpenAI and ollama APIs.

use std::time::Instant;

use axum::Json;
use axum::extract::State;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::{Value, json};

use super::ollama::keep_alive;
use crate::ApiError;
use crate::body::Body;
use crate::pool::Purpose;
use crate::state::App;
use claw_chat::{Error, Field};
use claw_engine::Embeddings;

/// OpenAI's limit.
const MAX_INPUTS: usize = 2048;

/// An embeddings response. It has its own type because in a `Value` each number would take 72 bytes and be written with
/// twice as many digits.
#[derive(Serialize)]
pub struct Answer {
    #[serde(flatten)]
    head: Value,
    #[serde(flatten)]
    vectors: Vectors,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Vectors {
    Data(Vec<Entry>),
    Embeddings(Vec<Vec<f32>>),
    Embedding(Vec<f32>),
}

#[derive(Serialize)]
#[serde(tag = "object", rename = "embedding")]
struct Entry {
    index: usize,
    embedding: Encoded,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Encoded {
    Floats(Vec<f32>),
    Base64(String),
}

type Outcome = Result<Json<Answer>, ApiError>;

pub async fn for_openai(State(app): State<App>, body: Body) -> Outcome {
    let root = body.root();
    let encode: fn(Vec<f32>) -> Encoded = match root.get("encoding_format").optional()? {
        None | Some("float") => Encoded::Floats,
        Some("base64") => |vector| {
            Encoded::Base64(BASE64_STANDARD.encode(Vec::from_iter(vector.into_iter().flat_map(f32::to_le_bytes))))
        },
        Some(_) => return Err(root.get("encoding_format").fault("must be float or base64").into()),
    };
    let texts = inputs(&root.get("input"))?;
    if texts.is_empty() || texts.iter().any(String::is_empty) {
        return Err(root.get("input").fault("must hold at least one text, and no empty one").into());
    }
    let (model, Embeddings { vectors, tokens }) = embed(&app, &root, texts, false).await?;
    let entries = vectors.into_iter().enumerate().map(|(index, vector)| Entry { index, embedding: encode(vector) });
    let head = json!({"object": "list", "model": model, "usage": {"prompt_tokens": tokens, "total_tokens": tokens}});
    Ok(Json(Answer { head, vectors: Vectors::Data(entries.collect()) }))
}

pub async fn for_ollama(State(app): State<App>, body: Body) -> Outcome {
    let (root, started) = (body.root(), Instant::now());
    let texts = if *root.get("input").value == "" { Vec::new() } else { inputs(&root.get("input"))? };
    let (model, made) = embed(&app, &root, texts, root.get("truncate").optional()?.unwrap_or(true)).await?;
    let head = json!({"model": model, "total_duration": started.elapsed().as_nanos() as u64, "prompt_eval_count": made.tokens});
    Ok(Json(Answer { head, vectors: Vectors::Embeddings(made.vectors) }))
}

pub async fn for_older_ollama(State(app): State<App>, body: Body) -> Outcome {
    let texts = body.root().get("prompt").optional()?.into_iter().filter(|text: &String| !text.is_empty()).collect();
    let (_, made) = embed(&app, &body.root(), texts, true).await?;
    Ok(Json(Answer { head: json!({}), vectors: Vectors::Embedding(made.vectors.concat()) }))
}

fn inputs(field: &Field) -> Result<Vec<String>, Error> {
    if field.value[0].is_number() || field.value[0].is_array() {
        let advice = "in LangChain, set check_embedding_ctx_length=False";
        return Err(field.fault(format!("holds tokens, which would be another model's; send text ({advice})")));
    }
    if field.value.get(MAX_INPUTS).is_some() {
        return Err(field.fault(format!("has over {MAX_INPUTS} texts; split the request")));
    }
    field.texts()
}

/// Embeds `texts`, and returns the model's name and the vectors, normalized to unit length.
async fn embed(app: &App, body: &Field<'_>, texts: Vec<String>, cut: bool) -> Result<(String, Embeddings), ApiError> {
    let stay = keep_alive(body)?;
    let lease = app.lease(body, Purpose::Embeddings).await?;
    stay.inspect(|&time| lease.stay_for(time));
    let mut made = lease.embedder()?.embed(texts, cut).await?;
    for vector in &mut made.vectors {
        vector.truncate(body.get("dimensions").within(1..=vector.len())?.unwrap_or(usize::MAX));
        let length = vector.iter().map(|number| number * number).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
        vector.iter_mut().for_each(|number| *number /= length);
    }
    Ok((lease.name().to_owned(), made))
}
