//! `CLAW_HOME`, the folder in which claw keeps its settings and models.

#[macro_use]
extern crate claw_util;

mod capabilities;
mod comments;
mod config;
mod database;
mod editing;
mod files;
pub mod keys;
pub mod network;
mod server_info;

use std::io;
use std::path::{Path, PathBuf};

pub use capabilities::ModelCapabilities;
pub use config::{
    AdvisorConfig, AgentConfig, Api, AutoApprove, ChannelConfig, Config, Interval, ModelProfile, Planning, Provider,
    ProviderConfig, ServeConfig, ShellConfig, ToolProfile, WebConfig, WebhookConfig,
};
pub use database::{Database, json_column};
pub use files::{
    Format, clear_folder, decode_text, expanded, parse_toml, read_text, read_toml, size, write_atomically,
};
pub use server_info::{ServerInfo, random_token};

/// The folder of the prompt cache, relative to the home.
pub const PROMPT_CACHE: &str = "cache/prompts";

/// The folder that holds everything claw stores. Nothing is created before it is needed.
#[derive(Debug, Clone)]
pub struct Home {
    root: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum HomeError {
    #[error("there is no home folder to keep models in; set CLAW_HOME to one")]
    Nowhere,
    #[error("cannot read {path}: {cause}")]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {path}: {cause}; check the folder, or set CLAW_HOME to another")]
    Write { path: PathBuf, cause: io::Error },
    #[error("{path}, line {line}: {fault}")]
    Toml { path: PathBuf, line: usize, fault: String },
    #[error("the setting {key}: {fault}")]
    Setting { key: String, fault: String },
    #[error("cannot use {path}: {cause}; {advice}")]
    Database { path: PathBuf, cause: rusqlite::Error, advice: &'static str },
    #[error("{0} was written by a newer claw; update claw")]
    Newer(PathBuf),
    #[error("the system gives no random numbers: {0}")]
    Random(getrandom::Error),
}

impl Home {
    /// Returns the home at the `given` path, or at `$CLAW_HOME`, or else at `~/.claw`.
    pub fn locate(given: Option<PathBuf>) -> Result<Self, HomeError> {
        let chosen = given.or(std::env::var_os("CLAW_HOME").filter(|path| !path.is_empty()).map(PathBuf::from));
        let root = chosen.or_else(|| Some(std::env::home_dir()?.join(".claw"))).ok_or(HomeError::Nowhere)?;
        Ok(Self::at(std::path::absolute(&root).map_err(|cause| HomeError::Read { path: root, cause })?))
    }

    pub fn at(root: impl AsRef<Path>) -> Self {
        Self { root: root.as_ref().to_owned() }
    }

    /// Returns the path of a file or folder in the home.
    pub fn join(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Returns a path like [`Self::join`], but finds an existing file in any letter case. Use it for files that users
    /// create by hand.
    pub fn find(&self, name: &str) -> PathBuf {
        let namesake = || self.root.read_dir().ok()?.flatten().find(|it| it.file_name().eq_ignore_ascii_case(name));
        let path = self.join(name);
        if path.exists() { path } else { namesake().map_or(path, |entry| entry.path()) }
    }
}
