//! Access control: checks the Host and Origin headers and the API key. Any web page can make a browser send requests to
//! this machine, so a connection from loopback is not proof that the user sent it.

use std::net::IpAddr;

use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, FORWARDED, HOST, ORIGIN};
use axum::http::uri::Authority;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use claw_home::ServeConfig;

const ANY: &str = "*";

/// The hosts, origins and credentials that the server accepts.
pub struct Auth {
    hosts: Vec<String>,
    origins: Vec<String>,
    /// True if other machines can reach the server.
    is_public: bool,
    pub(super) key: Option<Secret>,
    /// The token from `ServerInfo`, known only to those who can read claw's home directory.
    token: Secret,
}

/// A secret, stored as its SHA-256 digest. All digests have the same length, so the constant-time comparison does not
/// leak the secret's length either.
pub struct Secret([u8; 32]);

impl Secret {
    pub fn new(text: &[u8]) -> Self {
        Self(Sha256::digest(text).into())
    }

    pub fn is(&self, text: &[u8]) -> bool {
        Self::new(text).0.ct_eq(&self.0).into()
    }

    /// True if the headers carry this secret, as a Bearer token or in `x-api-key`.
    pub fn is_in(&self, headers: &HeaderMap) -> bool {
        let bearer = headers.get(AUTHORIZATION).and_then(|value| {
            let (scheme, key) = value.as_bytes().split_at_checked("bearer ".len())?;
            scheme.eq_ignore_ascii_case(b"bearer ").then(|| key.trim_ascii())
        });
        let mut offered = bearer.into_iter().chain(headers.get("x-api-key").map(|value| value.as_bytes()));
        offered.any(|key| self.is(key))
    }
}

impl Auth {
    pub fn new(config: &ServeConfig, host: &str, is_public: bool, key: Option<&str>, token: &str) -> Self {
        let hosts = config.hosts.iter().map(String::as_str).chain([host, "localhost"]);
        Self {
            hosts: hosts.map(|host| name_of(host).unwrap_or_else(|| host.to_owned())).collect(),
            origins: config.origins.iter().map(|origin| origin.trim_end_matches('/').to_owned()).collect(),
            is_public,
            key: key.map(|key| Secret::new(key.as_bytes())),
            token: Secret::new(token.as_bytes()),
        }
    }

    /// True if the request carries the token from `ServerInfo`. The API key does not count.
    pub fn is_owner(&self, headers: &HeaderMap) -> bool {
        self.token.is_in(headers)
    }

    /// Returns why a request may not pull, copy or delete models, if it may not. An allowed origin, or the key of a
    /// server on the network, lets a client use the models, which is no permission to change them.
    pub(super) fn bars_model_changes(&self, headers: &HeaderMap) -> Option<&'static str> {
        // A browser sends an Origin with every POST and DELETE.
        if headers.contains_key(ORIGIN) {
            Some("a web page may not change the installed models")
        } else if (self.is_public || is_proxied(headers)) && !self.is_owner(headers) {
            Some("other machines can reach this server, so its clients may not change the installed models")
        } else {
            None
        }
    }

    /// True if the Host header is a listed name or an acceptable IP address. An attacker can point a DNS name at this
    /// machine (DNS rebinding), but cannot do that with an IP address.
    pub(super) fn admits_host(&self, host: &str) -> bool {
        name_of(host).is_some_and(|name| {
            lists(&self.hosts, &name) || name.parse::<IpAddr>().is_ok_and(|ip| self.is_public || ip.is_loopback())
        })
    }

    pub(super) fn admits_origin(&self, origin: &str, host: &str) -> bool {
        lists(&self.origins, origin)
            || origin.split_once("://").is_some_and(|(_, site)| site.eq_ignore_ascii_case(host))
    }
}

/// True if a request shows that it came through a proxy, which lets other machines reach a server on loopback.
fn is_proxied(headers: &HeaderMap) -> bool {
    let is_local = |name: String| {
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
    };
    headers.contains_key(FORWARDED)
        || headers.contains_key("x-forwarded-for")
        || headers.get(HOST).is_some_and(|host| !host.to_str().ok().and_then(name_of).is_some_and(is_local))
}

fn lists(allowed: &[String], name: &str) -> bool {
    allowed.iter().any(|allowed| allowed == ANY || allowed.eq_ignore_ascii_case(name))
}

/// Returns the name or address in a `Host` header without its port, or `None` if the header is malformed.
fn name_of(host: &str) -> Option<String> {
    let authority: Authority = host.parse().ok().filter(|_| !host.contains('@'))?;
    Some(authority.host().trim_matches(['[', ']']).to_owned())
}
