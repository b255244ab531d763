//! Serves the web page's static files, which are embedded in the binary.

use axum::extract::Path;
use axum::http::header::{
    ACCEPT, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{Html, IntoResponse, Response};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 13] = [
    ("style.css", "text/css; charset=utf-8", asset!("web/page/style.css")),
    ("icon.svg", "image/svg+xml", asset!("web/page/icon.svg")),
    ("main.js", SCRIPT, asset!("web/page/main.js")),
    ("api.js", SCRIPT, asset!("web/page/api.js")),
    ("dom.js", SCRIPT, asset!("web/page/dom.js")),
    ("chat.js", SCRIPT, asset!("web/page/chat.js")),
    ("turn.js", SCRIPT, asset!("web/page/turn.js")),
    ("composer.js", SCRIPT, asset!("web/page/composer.js")),
    ("models.js", SCRIPT, asset!("web/page/models.js")),
    ("controls.js", SCRIPT, asset!("web/page/controls.js")),
    ("background.js", SCRIPT, asset!("web/page/background.js")),
    ("connections.js", SCRIPT, asset!("web/page/connections.js")),
    ("settings.js", SCRIPT, asset!("web/page/settings.js")),
];

/// Serves the page to browsers, and a line of text to other clients. ollama's clients request `/` to check that the
/// server is running.
pub async fn page(headers: HeaderMap) -> Response {
    match headers.get(ACCEPT).and_then(|value| value.to_str().ok()).is_some_and(|kinds| kinds.contains("text/html")) {
        true => Html(asset!("web/page/index.html")).into_response(),
        false => "claw is running\n".into_response(),
    }
}

pub async fn file(Path(name): Path<String>) -> Result<impl IntoResponse, StatusCode> {
    let file = FILES.into_iter().find(|(its_name, ..)| *its_name == name);
    file.map(|(_, kind, text)| ([(CONTENT_TYPE, kind)], text)).ok_or(StatusCode::NOT_FOUND)
}

/// Adds the content security policy and other protective headers to a response.
pub async fn guarded(mut response: Response) -> Response {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
