//! The chat services that claw knows, and their settings.

use claw_home::{ChannelConfig, Config};

pub const SERVICES: [&str; 3] = ["telegram", "discord", "whatsapp"];

/// Looks up a service by name, ignoring case. Returns its canonical name and its settings.
pub fn settings<'a>(config: &'a Config, service: &str) -> anyhow::Result<(&'static str, &'a ChannelConfig)> {
    let all = [&config.channels.telegram, &config.channels.discord, &config.channels.whatsapp];
    let found = SERVICES.into_iter().zip(all).find(|(name, _)| name.eq_ignore_ascii_case(service));
    found.ok_or_else(|| anyhow::anyhow!("there is no channel \"{service:.40}\"; there are {}", SERVICES.join(", ")))
}
