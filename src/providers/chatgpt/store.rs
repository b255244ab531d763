//! The stored sign-in, in a file that only its owner can read.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Result, failed};
use claw_home::{Format, Home, HomeError, keys, random_token, read_text, write_atomically};
use claw_util::{FileLock, os};

const FOLDER: &str = "logins";
const FILE: &str = "chatgpt.json";
/// The host's id has a file of its own, so that a sign-in can be copied to another machine without it.
const HOST_FILE: &str = "host-id";

/// claw's registration with one ChatGPT account. It outlasts a sign-out, so that the next sign-in registers no second
/// client.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Registration {
    pub version: Format,
    /// The authorization server, which alone gets the refresh token.
    pub issuer: String,
    /// The API, which alone gets the access token.
    pub resource: String,
    pub client_id: String,
    /// The account's opaque id.
    pub subject: Option<String>,
    /// True if the user has declined the use of their plan, and has to be asked for it explicitly.
    pub needs_consent: bool,
    pub tokens: Option<Tokens>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tokens {
    pub access_token: String,
    pub refresh_token: Option<String>,
    /// When the access token expires, in Unix milliseconds.
    pub expires: i64,
}

#[derive(Clone)]
pub struct Store {
    folder: PathBuf,
}

impl Tokens {
    pub fn register_keys(&self) {
        self.refresh_token.iter().chain([&self.access_token]).for_each(|token| keys::register(token));
    }
}

impl Store {
    pub fn of(home: &Home) -> Self {
        Self { folder: home.join(FOLDER) }
    }

    pub fn read(&self) -> Result<Option<Registration>> {
        let path = self.folder.join(FILE);
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            outcome => outcome.map_err(|cause| HomeError::Read { path: path.clone(), cause })?,
        };
        // The parser's message is not shown, since it may quote a token.
        let damaged =
            |_| failed(format!("{} is damaged, or from a newer claw; delete it, and sign in", path.display()));
        let registration: Registration = serde_json::from_slice(&bytes).map_err(damaged)?;
        registration.tokens.iter().for_each(Tokens::register_keys);
        Ok(Some(registration))
    }

    pub fn write(&self, _lock: &FileLock, registration: &Registration) -> Result<()> {
        Ok(write_atomically(&self.folder.join(FILE), json!(registration).to_string().as_bytes())?)
    }

    /// Waits for the lock that keeps two processes from spending the same refresh token, and a refresh from bringing
    /// back a sign-in that has ended.
    pub fn lock(&self) -> Result<FileLock> {
        let path = self.folder.join("lock");
        let lock = os::create_private_folder(&self.folder).and_then(|()| File::create(&path)).and_then(FileLock::wait);
        Ok(lock.map_err(|cause| HomeError::Write { path, cause })?)
    }

    /// Returns the random UUID by which OpenAI tells this installation from the account's others.
    pub fn host_id(&self) -> Result<String> {
        let (_lock, path) = (self.lock()?, self.folder.join(HOST_FILE));
        if !path.exists() {
            let hex = random_token()?;
            let uuid = format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..]);
            write_atomically(&path, format!("urn:uuid:{uuid}").as_bytes())?;
        }
        Ok(read_text(&path)?.trim().to_owned())
    }
}
