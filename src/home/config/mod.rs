//! `config.toml`, which holds the user's defaults for options that flags can also set.

mod agents;
mod background;
mod interval;
mod models;
mod names;
mod web;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::Deserialize;

use super::{Format, size};
pub use agents::{AgentConfig, AgentSchedule, AutoApprove, ToolProfile};
use background::TasksConfig;
pub use background::{ChannelConfig, ChannelsConfig, HeartbeatConfig, WebhookConfig};
pub use interval::Interval;
pub use models::{AdvisorConfig, Api, ModelProfile, Planning, ProviderConfig};
pub(crate) use web::ended_setting;
pub use web::{Provider, WebConfig};

pub const FILE: &str = "config.toml";

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The file's format version, which is only validated. A file without it has format 1.
    #[serde(default, rename = "version")]
    _version: Format,
    pub model: Option<String>,
    pub ctx: Option<NonZeroUsize>,
    pub threads: Option<NonZeroUsize>,
    pub device: Option<String>,
    #[serde(alias = "gpu-layers")]
    pub gpu_layers: Option<u32>,
    #[serde(alias = "no-draft")]
    pub no_draft: Option<bool>,
    #[serde(alias = "no-kernels")]
    pub no_kernels: Option<bool>,
    /// Size limit of the prompt cache, in bytes.
    #[serde(default, alias = "cache-size", deserialize_with = "size")]
    pub cache_size: Option<u64>,
    /// Seconds for which `claw run` keeps its model loaded in the background. 0 turns that off.
    #[serde(alias = "keep-loaded")]
    pub keep_loaded: Option<u32>,
    pub template: Option<PathBuf>,
    pub temperature: Option<f32>,
    pub seed: Option<u64>,
    #[serde(alias = "max-tokens")]
    pub max_tokens: Option<NonZeroUsize>,
    #[serde(alias = "max-steps")]
    pub max_steps: Option<NonZeroUsize>,
    pub think: Option<bool>,
    pub system: Option<String>,
    #[serde(alias = "no-tools")]
    pub no_tools: Option<bool>,
    pub json: Option<bool>,
    pub yes: Option<bool>,
    #[serde(alias = "read-only")]
    pub read_only: Option<bool>,
    pub profile: Option<ModelProfile>,
    #[serde(default)]
    pub serve: ServeConfig,
    #[serde(default)]
    pub shell: ShellConfig,
    #[serde(default)]
    pub web: WebConfig,
    #[serde(default)]
    pub skills: SkillsConfig,
    #[serde(default)]
    pub agents: Vec<AgentConfig>,
    #[serde(default)]
    pub providers: BTreeMap<String, ProviderConfig>,
    #[serde(default)]
    pub advisor: AdvisorConfig,
    #[serde(default)]
    pub tasks: TasksConfig,
    #[serde(default)]
    pub heartbeat: HeartbeatConfig,
    #[serde(default)]
    pub webhooks: Vec<WebhookConfig>,
    #[serde(default)]
    pub channels: ChannelsConfig,
    #[serde(default)]
    pub desktop: DesktopConfig,
    #[serde(default)]
    pub repair: RepairConfig,
}

/// The `[desktop]` table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct DesktopConfig {
    /// True if the agent may read the desktop's windows, and ask to operate them.
    pub on: bool,
}

/// The `[repair]` table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct RepairConfig {
    /// A checkout of claw's source, to which patches may be proposed.
    pub source: Option<PathBuf>,
    /// The command that builds and tests a patched copy of it.
    pub check: Option<String>,
}

/// The `[skills]` table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct SkillsConfig {
    pub disabled: Vec<String>,
}

/// The `[shell]` table, which grants commands more than the default permissions.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ShellConfig {
    pub network: bool,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Names of additional environment variables to pass to commands.
    pub env: Vec<String>,
    /// Command prefixes that `--yes` approves when there is no sandbox.
    pub allow: Vec<String>,
    /// True if Landlock alone counts as a sandbox on a system that refuses namespaces.
    #[serde(alias = "landlock-only")]
    pub landlock_only: bool,
}

/// The `[serve]` table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ServeConfig {
    pub host: Option<String>,
    pub port: Option<u16>,
    pub slots: Option<NonZeroUsize>,
    pub queue: Option<u16>,
    /// Idle time, in seconds, after which a model is unloaded.
    pub idle: Option<u32>,
    pub mcp: bool,
    /// The folder that the web app's new conversations work in.
    pub workspace: Option<PathBuf>,
    pub hosts: Vec<String>,
    pub origins: Vec<String>,
    pub aliases: BTreeMap<String, String>,
}

impl Config {
    pub const TEMPERATURES: std::ops::RangeInclusive<f32> = 0.0..=2.0;

    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        let (web, ChannelsConfig { telegram, discord, whatsapp }) = (&self.web, &self.channels);
        let channels =
            [telegram, discord, whatsapp].into_iter().flat_map(|it| [&it.token, &it.app_secret, &it.verify_token]);
        let webhooks = self.webhooks.iter().flat_map(|hook| [&hook.token, &hook.secret]);
        let providers = self.providers.values().map(|provider| &provider.key);
        let keys = [&web.tavily_key, &web.google_key, &web.brave_key]
            .into_iter()
            .chain(channels)
            .chain(webhooks)
            .chain(providers);
        let urls = self.providers.values().map(|provider| &provider.url).chain([&web.searxng_url]).flatten();
        keys.flatten().map(String::as_str).chain(urls.flat_map(|url| super::keys::in_url(url)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Home;

    fn home_with(config: impl AsRef<[u8]>) -> (tempfile::TempDir, Home) {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(FILE), config).unwrap();
        let home = Home::at(folder.path());
        (folder, home)
    }

    #[test]
    fn a_fault_is_named_with_its_line() {
        for (config, line, fault) in [
            ("ctx = 512\n\ntempratur = 1\n", "line 3", "tempratur"),
            ("# mine\nthreads = 0\n", "line 2", "nonzero"),
            ("version = 2\n", "line 1", "update claw"),
        ] {
            let error = home_with(config).1.config().unwrap_err().to_string();
            assert!(error.contains(FILE) && error.contains(line) && error.contains(fault), "{error}");
        }
    }

    #[test]
    fn a_file_saved_on_windows_reads_like_a_clean_one() {
        let text = "\u{feff}model = \"größe\"\r\nctx = 512\r\n";
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let clean = home_with("model = \"größe\"\nctx = 512\n").1.config().unwrap();
        assert_eq!(home_with(text).1.config().unwrap(), clean);
        assert_eq!(home_with(utf16).1.config().unwrap(), clean);
    }
}
