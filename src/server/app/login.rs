//! Login for the web app. `/app` can run commands, so it always requires the home directory's token as a Bearer token.
//!
//! The page keeps the token in local storage, because a cookie would be sent to every port of the host.

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;

use crate::ApiError;
use crate::auth::Secret;
use crate::state::App;

/// Returns a link that logs the browser in. The token is in the URL fragment, which browsers do not send, so it appears
/// in no log.
pub fn login_link(url: &str, token: &str) -> String {
    format!("{url}/#token={token}")
}

pub async fn check(State(app): State<App>, request: Request, next: Next) -> Result<Response, ApiError> {
    if Secret::new(app.state.token.as_bytes()).is_in(request.headers()) {
        return Ok(next.run(request).await);
    }
    let message = "you are not logged in; run `claw open`, or use the link that `claw serve` printed";
    Err(ApiError::new(StatusCode::UNAUTHORIZED, "not_logged_in", message))
}
