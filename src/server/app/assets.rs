//! Serves the web page's static files, which are embedded in the binary.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::http::header::{
    ACCEPT, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

const INDEX: &str = asset!("web/page/index.html");
/// Every file under `web/page`, by its path from there. The build script writes the list.
static FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/page_files.rs"));

/// The content security policy. The only inline script that it admits is the import map, which cannot be a file.
static POLICY: LazyLock<HeaderValue> = LazyLock::new(|| {
    let import_map = regex!(r#"(?s)<script type="importmap">(.*?)</script>"#).captures(INDEX);
    // A browser hashes the script after it has normalised the line breaks, which a checkout on Windows changes.
    let digest = Sha256::digest(import_map.expect("the page has an import map")[1].replace('\r', ""));
    let policy = format!(
        "default-src 'none'; script-src 'self' 'sha256-{}'; style-src 'self'; img-src 'self' blob:; \
        connect-src 'self'; manifest-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
        BASE64_STANDARD.encode(digest)
    );
    policy.try_into().expect("the policy is ASCII")
});

/// Serves the page to browsers, and a line of text to other clients. ollama's clients request `/` to check that the
/// server is running.
pub async fn page(headers: HeaderMap) -> Response {
    match headers.get(ACCEPT).and_then(|value| value.to_str().ok()).is_some_and(|kinds| kinds.contains("text/html")) {
        true => Html(INDEX).into_response(),
        false => "claw is running\n".into_response(),
    }
}

pub async fn file(Path(name): Path<String>) -> Result<impl IntoResponse, StatusCode> {
    let (_, bytes) = FILES.iter().find(|(its_name, _)| *its_name == name).ok_or(StatusCode::NOT_FOUND)?;
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("png") => "image/png",
        Some("webmanifest") => "application/manifest+json",
        _ => "text/plain; charset=utf-8",
    };
    Ok(([(CONTENT_TYPE, kind)], *bytes))
}

/// Adds the content security policy and other protective headers to a response.
pub async fn guarded(mut response: Response) -> Response {
    let headers = [(X_CONTENT_TYPE_OPTIONS, "nosniff"), (REFERRER_POLICY, "same-origin"), (CACHE_CONTROL, "no-store")];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, POLICY.clone());
    response
}
