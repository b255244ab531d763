//! The stored logins: one file for each server, which only its owner can read.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use async_trait::async_trait;
use reqwest::Url;
use rmcp::transport::auth::{AuthorizationMetadata, OAuthClientConfig};
use rmcp::transport::{AuthError, AuthorizationManager, CredentialRefreshGuard, CredentialStore, StoredCredentials};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::manager;
use crate::Fault;
use claw_home::{Format, Home, HomeError, keys, write_atomically};
use claw_util::{FileLock, os};

const FOLDER: &str = "mcp-logins";

#[derive(Serialize, Deserialize)]
pub(super) struct StoredLogin {
    pub version: Format,
    /// The server's URL. The tokens are sent to no other.
    pub url: String,
    /// The resource indicator (RFC 8707) that the tokens were issued for.
    pub resource: String,
    /// The authorization server as it was at the login. The refresh token is sent to no other.
    pub metadata: AuthorizationMetadata,
    pub client_secret: Option<String>,
    pub credentials: StoredCredentials,
}

impl StoredLogin {
    fn register_keys(&self) {
        let tokens = json!(self.credentials.token_response);
        let tokens = ["access_token", "refresh_token"].iter().filter_map(|key| tokens.get(key).and_then(Value::as_str));
        tokens.chain(self.client_secret.as_deref()).for_each(keys::register);
    }
}

/// The login of the server with one name and one URL.
#[derive(Clone)]
pub(super) struct LoginFile {
    path: PathBuf,
    lock: PathBuf,
    url: String,
}

impl LoginFile {
    pub fn new(home: &Home, name: &str, url: &str) -> Self {
        // A server's name may hold any character, so it cannot be a file's name.
        let file = format!("{:.32}.json", blake3::hash(name.as_bytes()).to_hex());
        Self { path: home.join(FOLDER).join(file), lock: home.join(FOLDER).join("lock"), url: url.to_owned() }
    }

    /// Returns the login, unless there is none or it is for another URL.
    pub fn read(&self) -> Result<Option<StoredLogin>, String> {
        let bytes = match std::fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            outcome => outcome.map_err(|error| format!("cannot read {}: {error}", self.path.display()))?,
        };
        // The parser's message is not shown, since it may quote a token.
        let unreadable = |_| format!("{} is damaged, or from a newer claw", self.path.display());
        let login: StoredLogin = serde_json::from_slice(&bytes).map_err(unreadable)?;
        login.register_keys();
        Ok(Some(login).filter(|login| login.url == self.url))
    }

    /// Replaces the login. The caller holds the lock.
    pub fn write(&self, login: &StoredLogin) -> Result<(), HomeError> {
        login.register_keys();
        write_atomically(&self.path, json!(login).to_string().as_bytes())
    }

    /// Waits for the lock that keeps two processes from spending the same refresh token, and a refresh from bringing
    /// back a login that was deleted meanwhile.
    pub fn lock(&self) -> Result<FileLock, HomeError> {
        let folder = self.lock.parent().map_or(Ok(()), os::create_private_folder);
        let lock = folder.and_then(|()| File::create(&self.lock)).and_then(FileLock::wait);
        lock.map_err(|cause| HomeError::Write { path: self.lock.clone(), cause })
    }

    fn delete(&self) -> Result<(), HomeError> {
        std::fs::remove_file(&self.path).map_err(|cause| HomeError::Write { path: self.path.clone(), cause })
    }
}

#[async_trait]
impl CredentialStore for LoginFile {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read().map_err(store_error)?.map(|login| login.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let login = self.read().map_err(store_error)?.ok_or(AuthError::AuthorizationRequired)?;
        self.write(&StoredLogin { credentials, ..login }).map_err(store_error)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.delete().map_err(store_error)
    }

    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let file = self.clone();
        let lock = tokio::task::spawn_blocking(move || file.lock()).await.map_err(store_error)?;
        Ok(Some(CredentialRefreshGuard::new(lock.map_err(store_error)?)))
    }
}

fn store_error(error: impl ToString) -> AuthError {
    AuthError::CredentialStoreError(error.to_string())
}

/// Deletes a server's OAuth tokens. Returns false if it had none.
pub fn logout(home: &Home, name: &str) -> Result<bool, HomeError> {
    let file = LoginFile::new(home, name, "");
    if !file.path.exists() {
        return Ok(false);
    }
    let _lock = file.lock()?;
    file.delete().map(|()| true)
}

/// Returns the manager of a server's stored login. Without one, the manager has no tokens.
pub(crate) async fn restore(home: &Home, name: &str, url: &Url) -> Result<AuthorizationManager, Fault> {
    let file = LoginFile::new(home, name, url.as_str());
    let Some(login) = file.read().map_err(Fault::RefreshFailed)? else { return manager(url, url).await };
    let resource = Url::parse(&login.resource).unwrap_or_else(|_| url.clone());
    let is_exact = resource.as_str() == login.resource;
    let mut manager = manager(url, if is_exact { &resource } else { url }).await?;
    // A refresh has to name the resource exactly. A URL gains a slash after a bare host, and rmcp learns such a
    // resource only by discovery. If that fails, the access token may still be good.
    if !is_exact {
        drop(manager.resolve_metadata().await);
    }
    let mut client = OAuthClientConfig::new(login.credentials.client_id, url.as_str());
    client.client_secret = login.client_secret;
    manager.set_metadata(login.metadata);
    manager.configure_client(client).map_err(|error| Fault::from(&error))?;
    manager.set_credential_store(file);
    Ok(manager)
}
