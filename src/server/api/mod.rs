//! The routes of the model APIs. Each module parses one API's requests and writes its responses.

mod anthropic;
mod audio;
mod blocks;
mod chat;
mod completions;
mod embeddings;
mod fields;
mod ids;
mod llama_server;
mod models;
mod ollama;
mod openai;
mod rerank;
mod response_store;
mod responses;
mod stored_responses;
mod tokens;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::routing::{get, post};

use super::state::App;
use super::{ApiError, health, metrics_routes};
pub use fields::content::fit_images;
pub use ollama::delete_model;
pub use response_store::ResponseStore;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/v1/chat/completions", post(chat::create))
        .route("/v1/completions", post(completions::create))
        .route("/v1/responses", post(responses::create))
        .route("/v1/responses/{id}", get(stored_responses::retrieve).delete(stored_responses::delete))
        .route("/v1/embeddings", post(embeddings::for_openai))
        .route("/v1/rerank", post(rerank::create))
        .route("/v2/rerank", post(rerank::create))
        .route("/v1/reranking", post(rerank::create))
        .route("/rerank", post(rerank::create))
        .route("/reranking", post(rerank::create))
        .route("/v1/models", get(models::list))
        .route("/v1/models/{*id}", get(models::retrieve))
        .route("/v1/messages", post(anthropic::create))
        .route("/v1/messages/count_tokens", post(anthropic::count_tokens))
        .merge(audio::routes())
        .merge(ollama::routes())
        .route("/api/embed", post(embeddings::for_ollama))
        .route("/api/embeddings", post(embeddings::for_older_ollama))
        .route("/infill", post(llama_server::infill))
        .route("/completion", post(llama_server::complete))
        .route("/completions", post(llama_server::complete))
        .route("/tokenize", post(tokens::tokenize))
        .route("/detokenize", post(tokens::detokenize))
        .route("/metrics", get(metrics_routes::report))
        .route("/health", get(health::report))
        .route("/stop", post(stop))
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method)
}

/// Stops the server. This requires the owner's token; a client's API key is not enough.
async fn stop(State(app): State<App>, headers: HeaderMap) -> Result<StatusCode, ApiError> {
    if !app.auth.is_owner(&headers) {
        return Err(ApiError::new(StatusCode::FORBIDDEN, "forbidden", "only `claw stop` can stop the server"));
    }
    app.stopping.cancel();
    Ok(StatusCode::ACCEPTED)
}

async fn no_route(method: Method, uri: Uri) -> ApiError {
    let message =
        format!("claw has no route {method} {:.100}; only OpenAI's clients need /v1 in their URL", uri.path());
    ApiError::new(StatusCode::NOT_FOUND, "unknown_url", message)
}

async fn wrong_method(method: Method) -> ApiError {
    let message = format!("this route does not take {method}; the Allow header says what it takes");
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
}
