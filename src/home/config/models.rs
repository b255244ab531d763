//! The `[providers.NAME]` and `[advisor]` tables, which configure models other than the local one.

use serde::{Deserialize, Serialize};

use super::Interval;
use super::names::any_case;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ProviderConfig {
    pub url: Option<String>,
    pub key: Option<String>,
    /// Name of the environment variable that holds the key.
    #[serde(alias = "key-env")]
    pub key_env: Option<String>,
    #[serde(deserialize_with = "any_case")]
    pub api: Option<Api>,
    /// Size of the context window, for a server that does not report it, and the one to ask of ollama.
    pub ctx: Option<usize>,
    /// The OAuth server and client of a sign-in, in place of the provider's own.
    pub issuer: Option<String>,
    #[serde(alias = "client-id")]
    pub client_id: Option<String>,
    /// The home that these settings were read from, which holds the provider's sign-in.
    #[serde(skip)]
    pub home: Option<crate::Home>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    OpenAi,
    Anthropic,
    Ollama,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct AdvisorConfig {
    /// The advisor's model. Without one, the advisor is disabled.
    pub model: Option<String>,
    #[serde(deserialize_with = "any_case")]
    pub plan: Planning,
    pub rescue: bool,
    /// Minimum time between two rescues.
    pub cooldown: Interval,
    #[serde(alias = "per-goal")]
    pub per_goal: usize,
    #[serde(alias = "per-day")]
    pub per_day: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Planning {
    Never,
    Complex,
    Always,
}

impl Default for AdvisorConfig {
    fn default() -> Self {
        let (plan, cooldown) = (Planning::Complex, Interval::seconds(60));
        Self { model: None, plan, rescue: true, cooldown, per_goal: 3, per_day: 50 }
    }
}

/// How the agent drives a model.
#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ModelProfile {
    /// Forced calls, worked examples, and tools that take an intent
    #[default]
    Small,
    /// Exact tools, parallel calls, free prose and many steps
    Capable,
}
