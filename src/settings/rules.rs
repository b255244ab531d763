//! The rules for single values. Each returns what is wrong, and how to put it right.

use std::path::Path;

use reqwest::Url;

use claw_assistant::AgentPermissions;
use claw_engine::store::Store;
use claw_home::{Config, Home, expanded};
use claw_providers::Provider;

pub type Verdict = Result<(), String>;

pub fn verdict<T>(outcome: Result<T, impl ToString>) -> Verdict {
    outcome.map(drop).map_err(|error| error.to_string())
}

pub fn require(holds: bool, otherwise: &str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

/// Checks the id of a new entry, which also has to fit in a URL and in a setting's path.
pub fn id(id: &str) -> Verdict {
    require(regex!("^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$").is_match(id), "use 1 to 64 letters, digits, - and _")
}

pub fn folder(path: &Path) -> Verdict {
    let path = expanded(path);
    require(path.is_absolute(), "give the folder's whole path, or one that starts with ~")?;
    require(path.is_dir(), &format!("there is no folder {}; create it, or name another", path.display()))
}

/// Checks an address that has to have its scheme.
pub fn url(text: &str) -> Verdict {
    let is_web = Url::parse(text.trim()).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    require(is_web, "that is no address; write it like http://localhost:8080")
}

/// Checks an address whose `http://` may be left out.
pub fn address(text: &str) -> Verdict {
    if text.contains("://") { url(text) } else { url(&format!("http://{}", text.trim())) }
}

/// Checks an entry of `web.allow`: a host with or without a port, or a network.
pub fn host(text: &str) -> Verdict {
    let before_mask = text.trim().split('/').next().unwrap_or_default();
    let is_host =
        before_mask.parse::<std::net::IpAddr>().is_ok() || !text.contains([',', '*']) && address(text).is_ok();
    require(is_host, &format!("\"{text:.60}\" is no host; write it like nas.lan, localhost:3000 or 10.0.0.0/8"))
}

/// Checks a key or a token, which is sent in an HTTP header or a URL.
pub fn key(text: &str) -> Verdict {
    require(
        regex!("^[ -~]+$").is_match(text.trim()),
        "a key is one line of plain letters, digits and signs; copy it again",
    )
}

pub fn variable(name: &str) -> Verdict {
    require(
        regex!("^[A-Za-z_][A-Za-z0-9_]*$").is_match(name),
        "give the variable's name, like VLLM_API_KEY, and not its value",
    )
}

pub fn agent(config: &Config, id: &str) -> Verdict {
    verdict(AgentPermissions::of(config, &[id.to_owned()]))
}

/// Checks that a model is installed, is a file, or belongs to a provider that is set up.
pub fn model(home: &Home, config: &Config, name: &str) -> Verdict {
    match Provider::of(config, name).map_err(|error| error.to_string())? {
        Some(_) => Ok(()),
        None => verdict(Store::new(home).locate(name)),
    }
}
