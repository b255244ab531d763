//! `/tokenize` and `/detokenize`, compatible with llama-server.

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};

use crate::ApiError;
use crate::blocking::blocking;
use crate::body::Body;
use crate::pool::Purpose;
use crate::state::App;

/// Maximum number of tokens for `with_pieces`. Each piece takes about 300 bytes while the response is built.
const MAX_PIECES: usize = 1 << 18;

pub async fn tokenize(State(app): State<App>, body: Body) -> Result<Json<Value>, ApiError> {
    let root = body.root();
    let (text, add_special) = (root.get("content").or(root.get("prompt")), root.get("add_special").flag()?);
    let text = if text.is_given() { text.text()? } else { root.get("content").required()? };
    let (parse_special, with_pieces) = (root.get("parse_special").optional()?, root.get("with_pieces").flag()?);
    let lease = app.lease(&root, Purpose::Chat).await?;
    let ids = lease.engine()?.tokenize(text, add_special, parse_special.unwrap_or(true)).await?;
    if !with_pieces {
        return Ok(Json(json!({"tokens": ids})));
    }
    if ids.len() > MAX_PIECES {
        return Err(root.get("with_pieces").fault(format!("serves up to {MAX_PIECES} tokens; send less")).into());
    }
    // A piece that is not valid UTF-8 is returned as a list of bytes.
    let piece = |bytes| String::from_utf8(bytes).map_or_else(|error| json!(error.as_bytes()), Value::from);
    let pieces =
        ids.iter().zip(lease.engine()?.pieces(&ids)?).map(|(id, bytes)| json!({"id": id, "piece": piece(bytes)}));
    Ok(Json(json!({"tokens": Value::from_iter(pieces)})))
}

pub async fn detokenize(State(app): State<App>, body: Body) -> Result<Json<Value>, ApiError> {
    let ids: Vec<u32> = body.root().get("tokens").required()?;
    let lease = app.lease(&body.root(), Purpose::Chat).await?;
    blocking(move || Ok(Json(json!({"content": String::from_utf8_lossy(&lease.engine()?.pieces(&ids)?.concat())}))))
        .await
}
