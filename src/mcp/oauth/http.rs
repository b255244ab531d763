//! Sends OAuth's requests under claw's network policy.

use std::sync::Arc;
use std::time::Duration;

use axum::http::Response;
use reqwest::{Url, redirect};
use rmcp::transport::{
    AuthorizationManager, OAuthAddressPolicy, OAuthHttpClient, OAuthHttpClientError, OAuthHttpClientFuture,
    OAuthHttpRedirectPolicy, OAuthHttpRequest,
};

use crate::Fault;
use claw_home::network;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RESPONSE_BYTES: usize = 1 << 20;

/// Returns a manager without credentials, for tokens that name `resource` and are sent to `server`.
pub(crate) async fn manager(server: &Url, resource: &Url) -> Result<AuthorizationManager, Fault> {
    let client = Arc::new(HttpClient { server: server.clone() });
    AuthorizationManager::new_with_oauth_http_client(resource.clone(), client).await.map_err(|error| (&error).into())
}

/// Checks an address that `server` has named for its login. Credentials travel only over HTTPS or within this machine,
/// and a server elsewhere cannot point claw at this machine or at a private address.
pub(super) fn check_address(server: &Url, url: &Url) -> Result<(), String> {
    let origin = url.origin().ascii_serialization();
    if !(url.scheme() == "https" || url.scheme() == "http" && network::is_here(url)) {
        return Err(format!("OAuth needs HTTPS, which {origin} does not use"));
    }
    if network::is_here(url) && !network::is_here(server) || !OAuthAddressPolicy::new(server).allows_url(url) {
        return Err(format!("the server names {origin}, which is a local address"));
    }
    Ok(())
}

struct HttpClient {
    server: Url,
}

impl HttpClient {
    async fn send(&self, request: OAuthHttpRequest) -> Result<Response<Vec<u8>>, OAuthHttpClientError> {
        let redirects = match request.redirect_policy {
            OAuthHttpRedirectPolicy::Follow => network::within_origin(),
            _ => redirect::Policy::none(),
        };
        let request = reqwest::Request::try_from(request.request)?;
        check_address(&self.server, request.url())?;
        let client = network::client(request.url())?.redirect(redirects).timeout(TIMEOUT).build()?;
        let mut response = client.execute(request).await.map_err(|error| network::cause(&error))?;
        let mut copy = Response::new(Vec::new());
        *copy.status_mut() = response.status();
        *copy.headers_mut() = response.headers().clone();
        // Discovery asks the server itself for its challenge, and may get a stream that never ends.
        let is_stream =
            response.headers().get("content-type").is_some_and(|it| it.as_bytes().starts_with(b"text/event"));
        while !is_stream && let Some(chunk) = response.chunk().await.map_err(|error| network::cause(&error))? {
            copy.body_mut().extend_from_slice(&chunk);
            if copy.body().len() > MAX_RESPONSE_BYTES {
                return Err(format!("the answer is over the limit of {} MiB", MAX_RESPONSE_BYTES >> 20).into());
            }
        }
        Ok(copy)
    }
}

impl OAuthHttpClient for HttpClient {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(self.send(request))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_goes_only_to_https_or_stays_on_this_machine() {
        let allows = |server: &str, url: &str| check_address(&server.parse().unwrap(), &url.parse().unwrap()).is_ok();
        assert!(allows("https://mcp.invalid/mcp", "https://login.invalid/token"));
        assert!(allows("http://127.0.0.1:1/mcp", "http://localhost:2/token"));
        for url in ["http://login.invalid/token", "https://localhost/token", "https://10.0.0.1/", "file:///login.html"]
        {
            assert!(!allows("https://mcp.invalid/mcp", url), "{url}");
        }
    }
}
