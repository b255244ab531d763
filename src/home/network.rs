//! Whether this process may connect to other machines. Whatever opens a connection or starts a program asks here.

use std::net::IpAddr;
use std::str::FromStr;
use std::sync::OnceLock;

use reqwest::{ClientBuilder, Response, Url, header, redirect};

use claw_util::variable;

const VARIABLES: [&str; 2] = ["CLAW_OFFLINE", "HF_HUB_OFFLINE"];

/// The flag or variable that has forbidden it.
static BAN: OnceLock<&str> = OnceLock::new();

#[derive(Debug, thiserror::Error)]
#[error("{ban} forbids connecting to {host}; go without it, or bring what is needed as a file")]
pub struct Offline {
    ban: &'static str,
    host: String,
}

/// Forbids it for good, if `--offline` was given or a variable says so.
pub fn settle(has_flag: bool) {
    let is_on = |name: &&str| {
        let value = variable(name).unwrap_or_default().to_lowercase();
        !matches!(value.as_str(), "" | "0" | "false" | "no" | "off")
    };
    if let Some(ban) = has_flag.then_some("--offline").or(VARIABLES.into_iter().find(is_on)) {
        BAN.get_or_init(|| ban);
    }
}

pub fn is_forbidden() -> bool {
    BAN.get().is_some()
}

/// For a request that may be sent on to anywhere, as a hub's are.
pub fn check(url: &Url) -> Result<(), Offline> {
    BAN.get().map_or(Ok(()), |ban| Err(Offline { ban, host: url.host_str().unwrap_or_default().to_owned() }))
}

/// The start of every client. Offline, it is one that cannot leave this machine.
pub fn client(url: &Url) -> Result<ClientBuilder, Offline> {
    let client = ClientBuilder::new().user_agent(concat!("claw/", env!("CARGO_PKG_VERSION")));
    match check(url) {
        // A proxy is for the way out. It would get the key, and take this machine or its neighbours for its own.
        Ok(()) if is_here(url) || address(url).is_some() => Ok(client.no_proxy()),
        Ok(()) => Ok(client),
        Err(_) if is_here(url) => Ok(client.no_proxy().redirect(within_origin())),
        Err(offline) => Err(offline),
    }
}

/// Follows one redirect, and none to another server.
pub fn within_origin() -> redirect::Policy {
    redirect::Policy::custom(|next| {
        let stays = matches!(next.previous(), [first] if first.origin() == next.url().origin());
        if stays { next.follow() } else { next.stop() }
    })
}

pub fn is_here(url: &Url) -> bool {
    url.host_str() == Some("localhost") || address(url).is_some_and(|it| it.is_loopback() || it.is_unspecified())
}

fn address(url: &Url) -> Option<IpAddr> {
    Some(url.host_str()?.trim_matches(['[', ']']).parse::<IpAddr>().ok()?.to_canonical())
}

/// The innermost reason, which names no URL.
pub fn cause(error: &reqwest::Error) -> String {
    let sources = std::iter::successors(std::error::Error::source(error), |error| error.source());
    sources.last().map_or("no reason was given".to_owned(), ToString::to_string)
}

/// The seconds that a server asks for before the next try.
pub fn retry_after<T: FromStr>(response: &Response) -> Option<T> {
    response.headers().get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok()
}
