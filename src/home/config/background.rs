//! Settings for what starts background work, and for the channels that reach the user.

use std::num::{NonZeroU32, NonZeroUsize};

use serde::{Deserialize, Deserializer, Serialize};

use super::Interval;

/// The `[tasks]` table.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct TasksConfig {
    #[serde(alias = "max-steps")]
    pub max_steps: Option<NonZeroUsize>,
    /// How long a turn may go without any activity.
    pub watchdog: Interval,
}

/// The `[heartbeat]` table. Its `to` and `agent` also apply to `BOOT.md`.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct HeartbeatConfig {
    pub every: Interval,
    pub hours: String,
    pub zone: Option<String>,
    pub to: Option<String>,
    pub agent: Option<String>,
}

/// One entry of `[[webhooks]]`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct WebhookConfig {
    pub id: String,
    pub goal: String,
    pub token: Option<String>,
    /// The key with which requests are signed (HMAC).
    pub secret: Option<String>,
    pub agent: Option<String>,
    pub to: Option<String>,
    #[serde(alias = "per-minute")]
    pub per_minute: Option<NonZeroU32>,
    /// True if the request bodies contain no untrusted input.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub trusted: bool,
}

/// The `[channels]` table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ChannelsConfig {
    pub telegram: ChannelConfig,
    pub discord: ChannelConfig,
    pub whatsapp: ChannelConfig,
}

/// Settings of one messaging channel. A channel is enabled once it has a token.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ChannelConfig {
    pub token: Option<String>,
    /// Ids of the users who need no pairing.
    #[serde(deserialize_with = "ids")]
    pub allow: Vec<String>,
    pub agent: Option<String>,
    /// A URL to use instead of the service's own API.
    pub url: Option<String>,
    /// This field and the next two apply only to WhatsApp.
    #[serde(alias = "phone-id")]
    pub phone_id: Option<String>,
    #[serde(alias = "app-secret")]
    pub app_secret: Option<String>,
    #[serde(alias = "verify-token")]
    pub verify_token: Option<String>,
}

impl ChannelsConfig {
    /// Returns each service's name with its settings.
    pub fn all(&self) -> [(&'static str, &ChannelConfig); 3] {
        [("telegram", &self.telegram), ("discord", &self.discord), ("whatsapp", &self.whatsapp)]
    }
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

/// Deserializes numeric user ids. People write them with or without quotes, and phone numbers with a plus sign and
/// spaces.
fn ids<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let id = |id: toml::Value| {
        let digits = regex!(r#"["'+\s()-]"#).replace_all(&id.to_string(), "").into_owned();
        let fault =
            || serde::de::Error::custom(format!("{id} is not a user's number; use that, or `claw channel pair`"));
        digits.parse::<u64>().map(|_| digits.clone()).map_err(|_| fault())
    };
    Vec::deserialize(input)?.into_iter().map(id).collect()
}
