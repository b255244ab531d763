//! The background model: a process that keeps the model of `claw run` loaded, so that the next run need not load it.
//!
//! The process, called the host, holds one [`Engine`](claw_engine::Engine) and passes whole requests to it, so a reply
//! is the same as in the caller's own process. A home has at most one host. Windows has none.

#[cfg(unix)]
mod client;
#[cfg(unix)]
mod host;
#[cfg(unix)]
mod protocol;
#[cfg(unix)]
mod socket;
#[cfg(not(unix))]
mod unsupported;

use std::time::Duration;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use claw_home::Config;
#[cfg(not(unix))]
pub use unsupported::{open, release, serve, status, stop};
#[cfg(unix)]
pub use {
    client::{open, release, status, stop},
    host::serve,
};

/// Name of the hidden subcommand that runs [`serve`].
pub const COMMAND: &str = "keep-model";
const VARIABLE: &str = "CLAW_KEEP_LOADED";
const USUAL_SECONDS: u32 = 300;

/// What a run needs to know about the loaded model.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Loaded {
    /// The engine's settings, in words.
    pub description: String,
    pub window: usize,
    pub threads: usize,
    /// Estimated memory use.
    pub bytes: u64,
    pub is_steerable: bool,
    pub sees_images: bool,
}

/// What `claw ps` shows.
#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub pid: u32,
    pub model: String,
    /// `None` while the model is loading.
    pub loaded: Option<Loaded>,
    /// Time until the host ends, or `None` while a run uses it.
    pub time_left: Option<Duration>,
}

/// Returns how long a model stays loaded after its last run. Zero turns the background model off.
pub fn keep_time(config: &Config) -> anyhow::Result<Duration> {
    let parse = |text: String| {
        text.trim().parse().with_context(|| format!("{VARIABLE} is {text:?}; give a number of seconds, or 0 for off"))
    };
    let seconds: Option<u32> = claw_util::variable(VARIABLE).map(parse).transpose()?;
    Ok(Duration::from_secs(seconds.or(config.keep_loaded).unwrap_or(USUAL_SECONDS).into()))
}
