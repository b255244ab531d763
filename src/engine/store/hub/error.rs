//! What can go wrong between claw and the hub.

use std::error::Error;
use std::time::Duration;

/// The longest that one request waits for the rate limit, in all. The hub counts requests over five minutes.
pub const MAX_WAIT_MINUTES: u64 = 10;

#[derive(Debug, thiserror::Error)]
pub enum HubError {
    #[error("the hub answered {status} for hf.co/{repository}{said}; {}", after_refusal(*.status, *.had_token))]
    Refused { repository: String, status: u16, said: String, had_token: bool },
    #[error("the hub answered {status} for hf.co/{repository}{said}; try again later, or set HF_ENDPOINT to a mirror")]
    Status { repository: String, status: u16, said: String },
    #[error("the hub answered {status}: {}", after_rate_limit(*.reset, *.had_token))]
    RateLimited { status: u16, reset: Option<Duration>, had_token: bool },
    #[error(
        "the certificate of {hub} is not trusted ({cause}); behind a private CA, set SSL_CERT_FILE to its PEM file"
    )]
    Certificate { hub: String, cause: String },
    #[error("cannot reach {hub} ({cause}); check the network, HF_ENDPOINT and any proxy (HTTPS_PROXY, NO_PROXY)")]
    Unreachable { hub: String, cause: String },
    #[error("the connection to {hub} broke ({cause}); pull again to resume")]
    Dropped { hub: String, cause: String },
    #[error("timed out: {hub} sent nothing for {after:?}; pull again to resume, or raise HF_HUB_DOWNLOAD_TIMEOUT")]
    Stalled { hub: String, after: Duration },
    #[error(
        "{hub} did not answer as a model hub does ({cause}); check HF_ENDPOINT, and any sign-in page of the network"
    )]
    Malformed { hub: String, cause: String },
    #[error("{variable} is not usable: {fault}")]
    Setting { variable: &'static str, fault: String },
    #[error("{0} for `claw import`")]
    Offline(claw_home::network::Offline),
}

impl HubError {
    /// True if the error may be transient, so that a retry could succeed.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Status { status, .. } => matches!(status, 408 | 500..),
            Self::Unreachable { .. } | Self::Dropped { .. } | Self::Stalled { .. } => true,
            _ => false,
        }
    }
}

fn after_refusal(status: u16, had_token: bool) -> &'static str {
    match (status, had_token) {
        (401, false) => "check the name; a private or gated model needs an access token in HF_TOKEN",
        (401, true) => "the token was not accepted, so check HF_TOKEN",
        (403, _) => "if it is gated, accept its terms on its page and set HF_TOKEN, or else choose another model",
        _ => "it was not found, so check the name, and HF_TOKEN if it is private",
    }
}

fn after_rate_limit(reset: Option<Duration>, had_token: bool) -> String {
    let state = reset.map_or("has not ended after several tries".to_owned(), |reset| {
        format!("lasts another {} s, and claw retries for {MAX_WAIT_MINUTES} minutes at most", reset.as_secs())
    });
    let token = if had_token { "" } else { ", or set HF_TOKEN for a higher limit" };
    format!("its rate limit {state}; pull again later to resume{token}")
}

/// Returns the innermost causes of `error`. reqwest's own text is left out: it holds the URL, which may be a signed
/// one.
pub fn causes(error: &reqwest::Error) -> String {
    let mut causes: Vec<_> =
        std::iter::successors(error.source(), |cause| (*cause).source()).map(ToString::to_string).collect();
    causes.dedup();
    causes[causes.len().saturating_sub(2)..].join(": ")
}
