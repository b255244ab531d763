//! The checks that a request passes before it reaches its route.

use axum::extract::{FromRequestParts, Request, State};
use axum::http::StatusCode;
use axum::http::header::{HOST, ORIGIN};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;

use super::ApiError;
use super::state::App;

/// Middleware that rejects a request whose Host or Origin is not allowed.
pub async fn check_site(State(app): State<App>, request: Request, next: Next) -> Result<Response, ApiError> {
    let [host, origin] =
        [HOST, ORIGIN].map(|name| request.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes())));
    let refusal = match (host.unwrap_or_default(), origin) {
        (host, _) if !app.auth.admits_host(&host) => {
            format!("the Host {host:.100} is not allowed; add it with --allow-host")
        }
        (host, Some(origin)) if !app.auth.admits_origin(&origin, &host) => {
            format!("the Origin {origin:.100} is not allowed; add it with --allow-origin")
        }
        _ => return Ok(next.run(request).await),
    };
    Err(ApiError::new(StatusCode::FORBIDDEN, "forbidden", refusal))
}

/// Middleware that requires the API key, if one is set, or the owner's token. `/health` needs neither.
pub async fn check_key(State(app): State<App>, request: Request, next: Next) -> Result<Response, ApiError> {
    let has_key = app.auth.key.as_ref().is_none_or(|key| key.is_in(request.headers()));
    if has_key || app.auth.is_owner(request.headers()) || request.uri().path() == "/health" {
        return Ok(next.run(request).await);
    }
    let message = "the API key is missing or wrong; send it as `Authorization: Bearer KEY` or `x-api-key: KEY`";
    Err(ApiError::new(StatusCode::UNAUTHORIZED, "invalid_api_key", message))
}

/// Extractor that guards the routes that pull, copy and delete models.
pub struct MayChangeModels;

impl FromRequestParts<App> for MayChangeModels {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, ApiError> {
        let Some(reason) = app.auth.bars_model_changes(&request.headers) else { return Ok(Self) };
        let message = format!("{reason}; run `claw pull` or `claw rm` on the server's machine");
        Err(ApiError::new(StatusCode::FORBIDDEN, "forbidden", message))
    }
}
