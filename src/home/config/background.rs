//! What starts work while the user is away, and how they are reached.

use std::num::{NonZeroU32, NonZeroUsize};

use serde::{Deserialize, Deserializer, Serialize};

use super::Interval;

/// The table `[tasks]`.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct TasksConfig {
    #[serde(alias = "max-steps")]
    pub max_steps: Option<NonZeroUsize>,
    /// How long a turn may show no sign of life.
    pub watchdog: Interval,
}

/// The table `[heartbeat]`, whose `to` and `agent` also hold for `BOOT.md`.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct HeartbeatConfig {
    pub every: Interval,
    pub hours: String,
    pub zone: Option<String>,
    pub to: Option<String>,
    pub agent: Option<String>,
}

/// One of `[[webhooks]]`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct WebhookConfig {
    pub id: String,
    pub goal: String,
    pub token: Option<String>,
    /// The key of an HMAC.
    pub secret: Option<String>,
    pub agent: Option<String>,
    pub to: Option<String>,
    #[serde(alias = "per-minute")]
    pub per_minute: Option<NonZeroU32>,
    /// No stranger has a hand in its bodies.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub trusted: bool,
}

/// The table `[channels]`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ChannelsConfig {
    pub telegram: ChannelConfig,
    pub discord: ChannelConfig,
    pub whatsapp: ChannelConfig,
}

/// A channel is on once it has a token.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ChannelConfig {
    pub token: Option<String>,
    /// The users who need no pairing.
    #[serde(deserialize_with = "ids")]
    pub allow: Vec<String>,
    pub agent: Option<String>,
    /// In place of the service's own API.
    pub url: Option<String>,
    /// These three are WhatsApp's.
    #[serde(alias = "phone-id")]
    pub phone_id: Option<String>,
    #[serde(alias = "app-secret")]
    pub app_secret: Option<String>,
    #[serde(alias = "verify-token")]
    pub verify_token: Option<String>,
}

impl Default for TasksConfig {
    fn default() -> Self {
        Self { max_steps: None, watchdog: Interval::seconds(20 * 60) }
    }
}

impl Default for HeartbeatConfig {
    fn default() -> Self {
        Self { every: Interval::seconds(30 * 60), hours: "08:00-22:00".into(), zone: None, to: None, agent: None }
    }
}

/// They are numbers, which people write with or without quotes, and a phone's with a plus and spaces.
fn ids<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let id = |id: toml::Value| {
        let digits = regex!(r#"["'+\s()-]"#).replace_all(&id.to_string(), "").into_owned();
        let fault =
            || serde::de::Error::custom(format!("{id} is not a user's number; use that, or `claw channel pair`"));
        digits.parse::<u64>().map(|_| digits.clone()).map_err(|_| fault())
    };
    Vec::deserialize(input)?.into_iter().map(id).collect()
}
