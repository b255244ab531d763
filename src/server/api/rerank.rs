//! The rerank routes of Cohere's API, in both its versions, and of llama-server, which also takes the form of Hugging
//! Face's Text Embeddings Inference (TEI).

use std::collections::HashSet;

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};

use super::ids::new_id;
use crate::ApiError;
use crate::blocking::blocking;
use crate::body::Body;
use crate::model_resolver::not_found;
use crate::pool::{Lease, Purpose};
use crate::state::App;
use claw_chat::{Error, Field};
use claw_engine::Ranking;
use claw_engine::store::{Kind, Store};
use claw_gguf::Header;

const MAX_DOCUMENTS: usize = 10_000;
const MAX_RANK_FIELDS: usize = 100;
/// How many tokens of each document are read unless the request says. It is Cohere's default.
const DOCUMENT_TOKENS: usize = 4096;

pub async fn create(State(app): State<App>, body: Body) -> Result<Json<Value>, ApiError> {
    let root = body.root();
    let query: String = root.get("query").required()?;
    if query.trim().is_empty() {
        return Err(root.get("query").fault("must not be empty").into());
    }
    let is_tei = root.get("texts").is_given();
    let documents = root.get(if is_tei { "texts" } else { "documents" });
    let texts = texts(&documents, &rank_fields(&root.get("rank_fields"))?)?;
    let top_n = positive(&root.get("top_n"))?.unwrap_or(usize::MAX);
    let returns_documents = root.get("return_documents").or(root.get("return_text")).flag()?;
    let is_raw = root.get("raw_scores").flag()?;
    let max_tokens = positive(&root.get("max_tokens_per_doc"))?;
    let max_chunks = positive(&root.get("max_chunks_per_doc"))?;

    let lease = lease(&app, &root).await?;
    let reranker = lease.reranker()?;
    let in_chunks = max_chunks.map(|chunks| chunks.saturating_mul(reranker.fit().window));
    let max_tokens = max_tokens.or(in_chunks).unwrap_or(DOCUMENT_TOKENS);
    let Ranking { scores, tokens } = reranker.rank(query, texts, max_tokens).await?;

    let mut ranked: Vec<_> = scores.into_iter().map(f64::from).enumerate().collect();
    ranked.sort_by(|(_, one), (_, other)| other.total_cmp(one));
    let results = ranked.into_iter().take(top_n).map(|(index, logit)| {
        let score = if is_raw { logit } else { 1.0 / (1.0 + (-logit).exp()) };
        let mut result = json!({"index": index, if is_tei { "score" } else { "relevance_score" }: score});
        match &documents.value[index] {
            _ if !returns_documents => {}
            text if is_tei => result["text"] = text.clone(),
            Value::String(text) => result["document"] = json!({"text": text}),
            object => result["document"] = object.clone(),
        }
        result
    });
    let results = Value::from_iter(results);
    if is_tei {
        return Ok(Json(results));
    }
    Ok(Json(json!({
        "id": new_id("rerank-"), "object": "list", "model": lease.name(), "results": results,
        "usage": {"prompt_tokens": tokens, "total_tokens": tokens}, "meta": {"tokens": {"input_tokens": tokens}},
    })))
}

/// Leases the model that the request names. llama-server's clients name none, and get the reranker that the server was
/// started with, or else the best installed one.
async fn lease(app: &App, root: &Field<'_>) -> Result<Lease, ApiError> {
    if !root.get("model").text()?.is_empty() {
        return app.lease(root, Purpose::Rerank).await;
    }
    let (given, store) = (app.model_resolver.given().cloned(), Store::new(&app.state.home));
    let file = blocking(move || {
        let given = given.filter(|file| Header::read(&file.path).is_ok_and(|it| Kind::of(&it) == Kind::Reranker));
        given.map_or_else(|| store.best(Kind::Reranker), Ok).map_err(|error| not_found(error.to_string()))
    });
    app.pool.lease(file.await?, Some(Purpose::Rerank)).await
}

/// Returns the text of each document. That of an object is its `text`, or else its `rank_fields`, one to a line.
fn texts(documents: &Field, rank_fields: &[String]) -> Result<Vec<String>, Error> {
    if documents.value.get(MAX_DOCUMENTS).is_some() {
        return Err(documents.fault(format!("has over {MAX_DOCUMENTS} documents; split the request")));
    }
    let texts = documents.each(|document| match document.value {
        Value::Object(_) if rank_fields.is_empty() => document.get("text").required(),
        Value::Object(fields) => {
            let named = rank_fields.iter().filter_map(|name| fields.get(name).filter(|value| !value.is_null()));
            let lines: Vec<_> = named.map(|it| it.as_str().map_or_else(|| it.to_string(), String::from)).collect();
            if lines.is_empty() { Err(document.fault("has none of the rank_fields")) } else { Ok(lines.join("\n")) }
        }
        _ => document.required(),
    })?;
    if texts.is_empty() { Err(documents.fault("must hold at least one document")) } else { Ok(texts) }
}

fn rank_fields(field: &Field) -> Result<Vec<String>, Error> {
    let names = field.texts()?;
    if names.len() > MAX_RANK_FIELDS {
        return Err(field.fault(format!("has over {MAX_RANK_FIELDS} names")));
    }
    // A repeated name would only multiply the text.
    let mut seen = HashSet::new();
    Ok(names.into_iter().filter(|name| seen.insert(name.clone())).collect())
}

fn positive(field: &Field) -> Result<Option<usize>, Error> {
    field.within(1..=u32::MAX as usize)
}
