//! `claw mcp login`: discovery, client registration, and the authorization code flow with PKCE.

use std::error::Error;

use reqwest::Url;
use rmcp::transport::auth::{AuthorizationMetadata, OAuthClientConfig};
use rmcp::transport::{AuthError, AuthorizationManager, CredentialStore, InMemoryCredentialStore};
use tokio::sync::mpsc;

use super::callback::{Callback, Redirect};
use super::http::{check_address, manager};
use super::store::{LoginFile, StoredLogin};
use crate::fault::quoted;
use crate::{Fault, McpError, OAuthSettings, ServerEntry, config};
use claw_home::{Format, Home, keys, network};

/// A login that waits for the user's consent in a browser.
pub struct Login {
    name: String,
    file: LoginFile,
    server: Url,
    authorization_url: Url,
    manager: AuthorizationManager,
    metadata: AuthorizationMetadata,
    client_secret: Option<String>,
    callback: Option<Callback>,
}

impl Login {
    /// Finds the server's authorization server and registers with it. The login asks for `further_scopes` too.
    pub async fn begin(
        name: &str,
        entry: &ServerEntry,
        home: &Home,
        further_scopes: &[String],
    ) -> Result<Self, McpError> {
        let begin = async {
            let workspace = std::env::current_dir().unwrap_or_default();
            let entry = config::resolve(entry, &workspace, &|name| std::env::var(name).ok())?;
            let server = server_url(&entry)?;
            let file = LoginFile::new(home, name, server.as_str());
            let mut manager = manager(&server, &server).await?;
            let found = manager.resolve_metadata().await.map_err(|error| failed(&error))?;
            let page = Url::parse(&found.metadata.authorization_endpoint).map_err(|error| failed(&error))?;
            check_address(&server, &page).map_err(Fault::Unusable)?;
            manager.set_metadata(found.metadata.clone());

            let callback = Callback::bind(entry.oauth.redirect_uri.as_deref()).await?;
            let scopes = scopes(&entry.oauth, &manager, &file, further_scopes).await;
            let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
            let client = match &entry.oauth.client_id {
                Some(id) => {
                    let mut client = OAuthClientConfig::new(id, &callback.redirect_uri);
                    client.client_secret = entry.oauth.client_secret.clone();
                    client
                }
                None => {
                    let registered = manager.register_client("claw", &callback.redirect_uri, &scopes).await;
                    registered.map_err(|error| unregistered(&error, found.source.is_discovered()))?
                }
            };
            let client_secret = client.client_secret.clone().inspect(|secret| keys::register(secret));
            manager.configure_client(client).map_err(|error| failed(&error))?;
            let page = manager.get_authorization_url(&scopes).await.map_err(|error| failed(&error))?;
            let authorization_url = Url::parse(&page).map_err(|error| failed(&error))?;
            let (name, metadata, callback) = (name.to_owned(), found.metadata, Some(callback));
            Ok(Self { name, file, server, authorization_url, manager, metadata, client_secret, callback })
        };
        begin.await.map_err(|fault| McpError::Login { name: name.to_owned(), fault })
    }

    /// Returns the page on which the user gives consent.
    pub fn authorization_url(&self) -> &str {
        self.authorization_url.as_str()
    }

    /// Waits for the redirect, gets the tokens and stores them. A browser on another machine cannot reach the listener,
    /// so the address that it was sent to may come through `pasted` instead.
    pub async fn finish(mut self, pasted: mpsc::Receiver<String>) -> Result<(), McpError> {
        let login = self.exchange(pasted).await.map_err(|fault| McpError::Login { name: self.name.clone(), fault })?;
        let _lock = self.file.lock()?;
        Ok(self.file.write(&login)?)
    }

    async fn exchange(&mut self, pasted: mpsc::Receiver<String>) -> Result<StoredLogin, Fault> {
        let mut request = query(&self.authorization_url);
        let state = request.remove("state").unwrap_or_default();
        let callback = self.callback.take().ok_or_else(Fault::closed)?;
        let redirect = callback.wait(&state, pasted).await?;
        let Some(code) = redirect.get("code") else {
            let reasons: Vec<_> =
                ["error", "error_description"].iter().filter_map(|key| redirect.get(*key)).cloned().collect();
            return Err(Fault::Unusable(format!("it was refused ({}); try again", quoted(reasons.join(": ")))));
        };
        let store = InMemoryCredentialStore::new();
        self.manager.set_credential_store(store.clone());
        let issuer = redirect.get("iss").map(String::as_str);
        self.manager.exchange_code_for_token_with_issuer(code, &state, issuer).await.map_err(|error| failed(&error))?;
        Ok(StoredLogin {
            version: Format,
            url: self.server.to_string(),
            resource: request.remove("resource").unwrap_or_default(),
            metadata: self.metadata.clone(),
            client_secret: self.client_secret.clone(),
            credentials: store.load().await.map_err(|error| failed(&error))?.ok_or(Fault::LoginNeeded)?,
        })
    }
}

/// Returns the server's URL, if a login can be of use for it.
fn server_url(entry: &ServerEntry) -> Result<Url, Fault> {
    if entry.url.is_none() {
        return Err(Fault::Unusable("it is a program, and gets its keys from `env` in mcp.json".to_owned()));
    }
    if entry.headers.keys().any(|name| name.trim().eq_ignore_ascii_case("authorization")) {
        return Err(Fault::Unusable("it has an Authorization header; remove that from mcp.json first".to_owned()));
    }
    let url = entry.http_url()?;
    network::client(&url).map_err(|error| Fault::Unusable(error.to_string())).map(drop)?;
    check_address(&url, &url).map_err(|fault| Fault::Unusable(format!("{fault}; use its https:// address")))?;
    Ok(url)
}

/// Returns the scopes to ask for: the configured ones, or else those that the server asks for. Further scopes add to
/// those of the last login too, so that one tool does not gain its scope at the cost of another.
async fn scopes(
    settings: &OAuthSettings,
    manager: &AuthorizationManager,
    file: &LoginFile,
    further: &[String],
) -> Vec<String> {
    let mut scopes = settings.scopes.clone();
    if scopes.is_empty() {
        scopes = manager.select_initial_scopes(&[]).await;
    }
    let earlier = file.read().ok().flatten().filter(|_| !further.is_empty());
    let earlier = earlier.map(|login| login.credentials.granted_scopes).unwrap_or_default();
    for scope in earlier.iter().chain(further).flat_map(|list| list.split_whitespace()) {
        if !scopes.iter().any(|known| known == scope) {
            scopes.push(scope.to_owned());
        }
    }
    scopes
}

fn query(url: &Url) -> Redirect {
    url.query_pairs().into_owned().collect()
}

fn failed(error: &(dyn Error + 'static)) -> Fault {
    let causes: Vec<_> = std::iter::successors(Some(error), |&error| error.source()).map(ToString::to_string).collect();
    Fault::Unusable(format!("{}; check its `url` and `oauth` in mcp.json", quoted(causes.join(": "))))
}

fn unregistered(error: &AuthError, is_discovered: bool) -> Fault {
    Fault::Unusable(match error {
        _ if !is_discovered => {
            "it does not offer OAuth; if it needs a key, put that in `headers` in mcp.json".to_owned()
        }
        AuthError::RegistrationFailed(reason) => format!(
            "it did not register claw ({}); register a client with the service, and set `oauth.clientId` and \
             `oauth.redirectUri` in mcp.json",
            quoted(reason)
        ),
        other => return failed(other),
    })
}
