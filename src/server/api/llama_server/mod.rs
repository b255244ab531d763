//! llama-server's `/infill` and `/completion`, which editors use for code completion.

mod cutoff;
mod writer;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use serde_json::Value;
use tokio::sync::oneshot;

use super::{fields, openai};
use crate::ApiError;
use crate::body::Body;
use crate::exchange::Exchange;
use crate::pool::Purpose;
use crate::state::App;
use claw_chat::{Error, Field, RawPrompt, Request};
use writer::Completion;

/// Settings that claw lacks, each with the only accepted value, at which it makes no difference.
const FIXED: [(&str, f64); 5] =
    [("n_probs", 0.0), ("n_cmpl", 1.0), ("dry_multiplier", 0.0), ("xtc_probability", 0.0), ("dynatemp_range", 0.0)];

pub async fn infill(State(app): State<App>, body: Body) -> Result<Response, ApiError> {
    let prompt = gap(&body.root())?;
    answer(app, body, prompt).await.map_err(|failure| match failure.field.as_deref() {
        // The engine blames `suffix`, which is what the other routes call the text after the gap.
        Some("suffix") => {
            ApiError::invalid("this model has no fill-in-the-middle tokens; name one that has, such as Qwen's")
                .in_field("model")
        }
        _ => failure,
    })
}

pub async fn complete(State(app): State<App>, body: Body) -> Result<Response, ApiError> {
    let field = body.root().get("prompt");
    let prompt = match field.value {
        Value::Array(items) if items.iter().all(Value::is_number) => RawPrompt::Tokens(field.required()?),
        Value::Array(_) => return Err(field.fault("must be one text or one list of tokens").into()),
        _ => RawPrompt::Text(field.required()?),
    };
    answer(app, body, prompt).await
}

/// Reads the texts around the gap. The other files come first, since they change least and so stay cached. `prompt`
/// is the start of the cursor's line, which llama-server puts at the end of the prefix.
fn gap(body: &Field) -> Result<RawPrompt, Error> {
    let files = body.get("input_extra").each(|file| {
        let (name, text) = (file.get("filename").text()?, file.get("text").required::<&str>()?);
        Ok(format!("--- {name}\n{text}\n\n"))
    })?;
    let before = files.concat() + body.get("input_prefix").required::<&str>()? + &body.get("prompt").text()?;
    Ok(RawPrompt::Gap { before, after: body.get("input_suffix").required()? })
}

async fn answer(app: App, body: Body, prompt: RawPrompt) -> Result<Response, ApiError> {
    let root = body.root();
    let (request, streams) = (request(&root, prompt)?, root.get("stream").flag()?);
    let lease = app.lease(&root, Purpose::Chat).await?;
    let (on_cutoff, cut_off) = oneshot::channel();
    let writer = Completion::new(&root, lease.name(), only_prefills(&root)?, on_cutoff)?;
    let response = Exchange::start(app, lease, body.place, [request]).await?.respond(writer, streams);
    // At a cutoff the exchange is dropped, which stops the generation.
    if streams {
        return Ok(response.await?.map(|it| axum::body::Body::from_stream(it.into_data_stream().take_until(cut_off))));
    }
    tokio::select! {
        response = response => response,
        Ok(reply) = cut_off => Ok(Json(reply).into_response()),
    }
}

/// True if `n_predict` is 0, with which an editor fills the cache before the user types.
fn only_prefills(body: &Field) -> Result<bool, Error> {
    Ok(body.get("n_predict").optional::<i64>()? == Some(0))
}

fn request(body: &Field, prompt: RawPrompt) -> Result<Request, Error> {
    body.without(&["ignore_eos", "return_tokens", "lora"])?;
    for (key, neutral) in FIXED {
        if body.get(key).optional::<f64>()?.is_some_and(|value| value != neutral) {
            return Err(body.get(key).fault(format!("can only be {neutral} in claw; leave it out")));
        }
    }
    let mut request = openai::tuned(Request { raw: Some(prompt), ..Request::default() }, body)?;
    if only_prefills(body)? {
        // The engine writes at least one token, which the writer drops.
        request.max_tokens = Some(1);
    } else if body.get("n_predict").is_given() {
        request.max_tokens = fields::max_tokens(&body.get("n_predict"))?;
    }
    if body.get("json_schema").is_given() {
        request.schema = Some(fields::answer_schema(&body.get("json_schema"))?);
    }
    Ok(request)
}
