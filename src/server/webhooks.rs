//! The webhook routes `/hooks/ID` and `/channels/whatsapp`. Other machines call them, often through a tunnel, so each
//! has its own key.

use std::collections::HashMap;

use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::ApiError;
use super::app::Connection;
use super::auth::Secret;
use super::blocking::blocking;
use super::body::READ_TIME;
use super::state::App;
use claw_background::{JobSpec, Kind, folder_for};
use claw_channels::{Inbox, is_signed, whatsapp};
use claw_home::{Config, WebhookConfig, decode_text};

const MAX_BODY_BYTES: usize = 4 << 20;
const SIGNATURE: &str = "x-hub-signature-256";
const DELIVERY_IDS: [&str; 4] = ["idempotency-key", "x-github-delivery", "x-gitlab-event-uuid", "webhook-id"];
const WEEK_MILLISECONDS: i64 = 7 * 24 * 3600 * 1000;

pub fn routes() -> Router<App> {
    Router::new().route("/hooks/{id}", post(call)).route("/channels/whatsapp", get(verify).post(deliver))
}

async fn call(
    State(app): State<App>,
    Path(id): Path<String>,
    headers: HeaderMap,
    body: axum::body::Body,
) -> Result<(StatusCode, Json<Value>), ApiError> {
    let config = config(&app)?;
    let hook = config.webhooks.iter().find(|hook| hook.id.eq_ignore_ascii_case(&id)).cloned().ok_or_else(stranger)?;
    let body = read(body).await?;
    let has_token = given(&hook.token).is_some_and(|token| Secret::new(token.as_bytes()).is_in(&headers));
    if !has_token && !has_signature(&hook.secret, &body, &headers) {
        note(&app, &hook, Some("a call was refused for its token or signature; give the sender this webhook's key"));
        return Err(stranger());
    }
    blocking(move || {
        let text =
            decode_text(&body[..]).map_err(|error| ApiError::invalid(format!("the body cannot be read: {error}")))?;
        // Only a delivery id marks a duplicate. Without one, two calls with the same body are two events, as when a
        // button is pressed twice.
        let delivery = DELIVERY_IDS.iter().find_map(|name| headers.get(*name));
        let key = delivery.map(|id| format!("hook:{}:{}", hook.id, blake3::hash(id.as_bytes())));
        if !app.rates.admits(&hook) {
            let message = "this webhook is called too often; try again later, or raise its per_minute";
            note(&app, &hook, Some(message));
            return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded", message));
        }
        note(&app, &hook, None);
        let spec = job_spec(hook, Some(text).filter(|text| !text.trim().is_empty()));
        let job = app.state.queue()?.change(|tx| {
            let start = || tx.start(&folder_for(&app.state.home, &config, &spec.agents)?, spec);
            key.map_or(Ok(true), |key| tx.is_new(&key, WEEK_MILLISECONDS))?.then(start).transpose()
        })?;
        let status = if job.is_some() { StatusCode::ACCEPTED } else { StatusCode::OK };
        Ok((status, Json(json!({"task": job.as_ref().map(|job| job.id), "is_repeat": job.is_none()}))))
    })
    .await
}

/// Returns the job that a call starts. `input` is the call's body.
pub fn job_spec(hook: WebhookConfig, input: Option<String>) -> JobSpec {
    JobSpec {
        kind: Kind::Webhook,
        words: hook.goal,
        is_foreign: input.is_some() && !hook.trusted,
        input,
        agents: Vec::from_iter(hook.agent),
        chat: hook.to,
        webhook: Some(hook.id),
        ..JobSpec::default()
    }
}

/// Keeps the outcome of a call for the owner's page, which can say more than the caller is told. Anyone can make a
/// call, so the open pages are told only when the outcome differs from the last.
fn note(app: &App, hook: &WebhookConfig, error: Option<&str>) {
    if app.state.connections.note(Connection::Webhook, &hook.id, error) {
        app.state.changes.announce();
    }
}

/// Answers the verification request that Meta sends once, when the webhook's URL is registered there.
async fn verify(State(app): State<App>, Query(query): Query<HashMap<String, String>>) -> Result<String, ApiError> {
    let (config, part) = (config(&app)?.channels.whatsapp, |name: &str| query.get(name).cloned().unwrap_or_default());
    let is_meant = given(&config.verify_token)
        .is_some_and(|it| Secret::new(it.as_bytes()).is(part("hub.verify_token").as_bytes()));
    let refusal = ApiError::new(StatusCode::FORBIDDEN, "forbidden", "that is not channels.whatsapp.verify_token");
    (is_meant && part("hub.mode") == "subscribe").then(|| part("hub.challenge")).ok_or(refusal)
}

async fn deliver(State(app): State<App>, headers: HeaderMap, body: axum::body::Body) -> Result<(), ApiError> {
    let config = Some(config(&app)?.channels.whatsapp).filter(|config| config.token.is_some()).ok_or_else(stranger)?;
    let body = read(body).await?;
    has_signature(&config.app_secret, &body, &headers).then_some(()).ok_or_else(stranger)?;
    blocking(move || {
        let call = crate::body::surrogates::parse(&String::from_utf8_lossy(&body))
            .map_err(|error| ApiError::invalid(format!("the body is not JSON: {error}")))?;
        whatsapp::receive(&Inbox { queue: app.state.queue()?, service: whatsapp::SERVICE }, &config, &call)
            .map_err(ApiError::internal)
    })
    .await
}

/// Loads the configuration. The caller may be anyone, so the error does not say what is wrong with the file.
fn config(app: &App) -> Result<Config, ApiError> {
    app.state
        .home
        .config()
        .map_err(|_| ApiError::internal("the server's settings are invalid; `claw doctor` shows the error"))
}

async fn read(body: axum::body::Body) -> Result<axum::body::Bytes, ApiError> {
    let bytes =
        tokio::time::timeout(READ_TIME, axum::body::to_bytes(body, MAX_BODY_BYTES)).await.ok().and_then(Result::ok);
    let limits =
        format!("the body has to be at most {} MiB, and arrive within {} s", MAX_BODY_BYTES >> 20, READ_TIME.as_secs());
    bytes.ok_or(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", limits))
}

fn given(key: &Option<String>) -> Option<&str> {
    key.as_deref().map(str::trim).filter(|key| !key.is_empty())
}

fn has_signature(secret: &Option<String>, body: &[u8], headers: &HeaderMap) -> bool {
    given(secret)
        .zip(headers.get(SIGNATURE))
        .is_some_and(|(secret, signature)| is_signed(secret, body, signature.as_bytes()))
}

/// Returns the error for both an unknown webhook and wrong credentials, so that it does not reveal which webhooks
/// exist.
fn stranger() -> ApiError {
    let message =
        "the webhook, its token or its signature is wrong; send `Authorization: Bearer TOKEN`, or X-Hub-Signature-256";
    ApiError::new(StatusCode::UNAUTHORIZED, "invalid_api_key", message)
}
