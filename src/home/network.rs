//! Decides whether this process may connect to other machines. All code that opens a connection or starts a program
//! checks here first.

use std::net::IpAddr;
use std::str::FromStr;
use std::sync::OnceLock;

use reqwest::{ClientBuilder, Response, Url, header, redirect};

use claw_util::variable;

const VARIABLES: [&str; 2] = ["CLAW_OFFLINE", "HF_HUB_OFFLINE"];

/// The flag or environment variable that turned offline mode on.
static BAN: OnceLock<&str> = OnceLock::new();

#[derive(Debug, thiserror::Error)]
#[error("{ban} forbids connecting to {host}; go without it, or bring what is needed as a file")]
pub struct Offline {
    ban: &'static str,
    host: String,
}

/// Turns offline mode on for the rest of the process, if `--offline` was given or an environment variable asks for it.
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

/// Fails in offline mode, even for a local URL. Use it for a request that may be redirected anywhere, as a model hub's
/// are.
pub fn check(url: &Url) -> Result<(), Offline> {
    BAN.get().map_or(Ok(()), |ban| Err(Offline { ban, host: url.host_str().unwrap_or_default().to_owned() }))
}

/// Returns the builder for a model hub's client. A hub redirects to other hosts, so even one at a local address goes
/// through the system's proxy, and is an error in offline mode.
pub fn download_client(url: &Url) -> Result<ClientBuilder, Offline> {
    check(url).map(|()| builder())
}

fn builder() -> ClientBuilder {
    ClientBuilder::new().user_agent(concat!("claw/", env!("CARGO_PKG_VERSION")))
}

/// Returns the builder for any other HTTP client. In offline mode the client cannot leave this machine, and a remote
/// `url` is an error.
pub fn client(url: &Url) -> Result<ClientBuilder, Offline> {
    let client = builder();
    match check(url) {
        // A proxy is only for outside hosts. It would see the key, and would resolve a local address on its own machine
        // or network.
        Ok(()) if is_here(url) || address(url).is_some() => Ok(client.no_proxy()),
        Ok(()) => Ok(client),
        Err(_) if is_here(url) => Ok(client.no_proxy().redirect(within_origin())),
        Err(offline) => Err(offline),
    }
}

/// Returns a redirect policy that follows one redirect, and only within the same origin.
pub fn within_origin() -> redirect::Policy {
    redirect::Policy::custom(|next| {
        let stays = matches!(next.previous(), [first] if first.origin() == next.url().origin());
        if stays { next.follow() } else { next.stop() }
    })
}

/// True if the URL points to this machine.
pub fn is_here(url: &Url) -> bool {
    url.host_str() == Some("localhost") || address(url).is_some_and(|it| it.is_loopback() || it.is_unspecified())
}

fn address(url: &Url) -> Option<IpAddr> {
    Some(url.host_str()?.trim_matches(['[', ']']).parse::<IpAddr>().ok()?.to_canonical())
}

/// Returns the root cause of a request error, which does not contain the URL.
pub fn cause(error: &reqwest::Error) -> String {
    let sources = std::iter::successors(std::error::Error::source(error), |error| error.source());
    sources.last().map_or("no reason was given".to_owned(), ToString::to_string)
}

/// Returns the number of seconds in the response's `Retry-After` header.
pub fn retry_after<T: FromStr>(response: &Response) -> Option<T> {
    response.headers().get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok()
}
