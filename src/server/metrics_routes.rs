//! Counts requests, and serves `/metrics`.

use axum::extract::{MatchedPath, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::metrics::Replies;
use super::state::App;
use claw_util::locked;

pub async fn count(State(app): State<App>, request: Request, next: Next) -> Response {
    let route = request.extensions().get().map_or("unknown", MatchedPath::as_str).to_owned();
    let response = next.run(request).await;
    tracing::info!("{route}: {}", response.status());
    *locked(&app.metrics.requests).entry((route, response.status().as_u16())).or_default() += 1;
    response
}

pub async fn report(State(app): State<App>) -> impl IntoResponse {
    let head = |name: &str, help: &str| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        format!("# HELP claw_{name} {help}\n# TYPE claw_{name} {kind}\n")
    };
    let mut text = head("requests_total", "Requests that were answered or refused.");
    for ((route, status), count) in locked(&app.metrics.requests).iter() {
        text += &format!("claw_requests_total{{route=\"{route}\",status=\"{status}\"}} {count}\n");
    }
    let Replies { open, abandoned, usage } = *locked(&app.metrics.replies);
    for (name, value, help) in [
        ("replies_open", open as f64, "Replies that are being written or wait for a slot."),
        ("replies_unfinished_total", abandoned as f64, "Replies that failed, or whose client hung up."),
        ("prompt_tokens_total", usage.prompt_tokens as f64, "Tokens in the prompts of finished replies."),
        ("cached_tokens_total", usage.cached_tokens as f64, "Those of them that were not read again."),
        ("reply_tokens_total", usage.reply_tokens as f64, "Tokens in finished replies."),
        ("prompt_seconds_total", usage.prompt_seconds, "Time that finished replies took to read their prompts."),
        ("reply_seconds_total", usage.reply_seconds, "Time that they took to be written."),
        (
            "queue_places_free",
            app.request_permits.available_permits() as f64,
            "Further requests that would be taken now.",
        ),
        ("models_loaded", app.pool.loaded().len() as f64, "Models in memory."),
    ] {
        text += &format!("{}claw_{name} {value}\n", head(name, help));
    }
    ([(CONTENT_TYPE, "text/plain; version=0.0.4")], text)
}
