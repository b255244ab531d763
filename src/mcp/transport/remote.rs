//! A server at a URL: its HTTP client, its headers and its OAuth tokens.

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{AuthClient, StreamableHttpClientTransport};

use crate::{Fault, ServerEntry, oauth};
use claw_home::{Home, network};

/// Headers that the transport sets itself. Some settings have them anyway.
const OWN_HEADERS: [&str; 5] = ["accept", "content-type", "last-event-id", "mcp-protocol-version", "mcp-session-id"];

#[derive(Clone)]
pub(crate) struct Remote {
    pub url: Url,
    headers: HeaderMap,
    /// It adds the access token of the stored login, if there is one, and refreshes it.
    client: AuthClient<Client>,
}

impl Remote {
    pub async fn new(name: &str, entry: &ServerEntry, home: &Home) -> Result<Self, Fault> {
        let url = entry.http_url()?;
        let headers = headers(entry)?;
        // Redirects stay within the origin, because a redirect to another server would send it the headers.
        let client = network::client(&url).map_err(|error| Fault::Unusable(error.to_string()))?;
        // rmcp leaves some responses unread, after which their connection cannot be reused.
        let client = client.redirect(network::within_origin()).pool_max_idle_per_host(0).build();
        let manager = if headers.contains_key(AUTHORIZATION) {
            oauth::manager(&url, &url).await?
        } else {
            oauth::restore(home, name, &url).await?
        };
        // An expired token is refreshed now. The first request may be given up early, which would lose the new tokens.
        match manager.get_access_token().await.map_err(|error| Fault::from(&error)) {
            Ok(_) | Err(Fault::LoginNeeded) => {}
            Err(fault) => return Err(fault),
        }
        Ok(Self { url, headers, client: AuthClient::new(client.map_err(|error| Fault::from(&error))?, manager) })
    }

    pub fn streamable(&self) -> StreamableHttpClientTransport<AuthClient<Client>> {
        let mut config = StreamableHttpClientTransportConfig::with_uri(self.url.as_str());
        config.custom_headers.extend(self.headers.iter().map(|(name, value)| (name.clone(), value.clone())));
        StreamableHttpClientTransport::with_client(self.client.clone(), config)
    }

    /// Sends a request with the headers and the access token. After a 401, which means that the request was not carried
    /// out, it refreshes the token and sends it once more.
    pub async fn send(&self, request: impl Fn(&Client) -> RequestBuilder) -> Result<Response, Fault> {
        let send = async |token: Option<String>| {
            let request = request(&self.client.http_client).headers(self.headers.clone());
            let request = if let Some(token) = token { request.bearer_auth(token) } else { request };
            request.send().await.map_err(|error| Fault::from(&error))
        };
        let token = match self.client.get_access_token().await.map_err(|error| Fault::from(&error)) {
            Err(Fault::LoginNeeded) => None,
            outcome => Some(outcome?),
        };
        let mut response = send(token.clone()).await?;
        if response.status() == StatusCode::UNAUTHORIZED && token.is_some() {
            let manager = self.client.auth_manager.lock().await;
            manager.refresh_token().await.map_err(|error| Fault::from(&error))?;
            let token = manager.get_access_token().await.map_err(|error| Fault::from(&error))?;
            drop(manager);
            response = send(Some(token)).await?;
        }
        match response.status() {
            status if status.is_success() => Ok(response),
            StatusCode::UNAUTHORIZED => Err(Fault::LoginNeeded),
            status => Err(Fault::Disconnected(format!("it answered with HTTP {status}"))),
        }
    }

    /// Changes the advice for a 401 if the entry has its own key, since a login would not replace that.
    pub fn explain(&self, fault: Fault) -> Fault {
        match fault {
            Fault::LoginNeeded if self.headers.contains_key(AUTHORIZATION) => Fault::KeyRejected,
            other => other,
        }
    }
}

fn headers(entry: &ServerEntry) -> Result<HeaderMap, Fault> {
    let mut headers = HeaderMap::new();
    for (name, value) in &entry.headers {
        let parsed = name.trim().parse::<HeaderName>().ok().zip(value.trim().parse::<HeaderValue>().ok());
        let invalid = || Fault::Unusable(format!("the header {name} has a character that HTTP forbids; mend it"));
        let (name, mut value) = parsed.ok_or_else(invalid)?;
        value.set_sensitive(true);
        if !OWN_HEADERS.contains(&name.as_str()) {
            headers.insert(name, value);
        }
    }
    Ok(headers)
}
