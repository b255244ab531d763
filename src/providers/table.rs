//! Reads `providers.toml`, the table of what differs between model servers.

use std::sync::{LazyLock, OnceLock};

use regex::{Regex, RegexBuilder};
use reqwest::Url;
use serde::Deserialize;

use super::quirk::Quirk;
use claw_home::Api;

pub static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(include_str!("providers.toml")).expect("the built-in table is valid"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub window_fields: Vec<String>,
    pub cut_reasons: Vec<String>,
    pub think_tags: Vec<(String, String)>,
    pub refused_field: Pattern,
    pub signatures: SignatureFields,
    #[serde(rename = "provider")]
    pub providers: Vec<KnownProvider>,
    #[serde(rename = "quirk")]
    pub quirks: Vec<Quirk>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignatureFields {
    pub reply: Vec<String>,
    pub call: Vec<String>,
    pub refusal: Pattern,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct KnownProvider {
    pub name: String,
    pub url: Option<String>,
    /// The environment variable with the key. Only a hosted service has one.
    pub key_env: Option<String>,
    pub api: Option<Api>,
    /// True if `name/model` may also be a repository on the hub, and so the name of a pulled model.
    pub is_hub_owner: bool,
    pub quirks: Vec<String>,
    pub full_window: Vec<Pattern>,
}

impl KnownProvider {
    /// True if the provider runs on this machine, and so needs no entry in the configuration.
    pub fn is_local(&self) -> bool {
        self.url.is_some() && self.key_env.is_none()
    }
}

impl Table {
    pub fn named(&self, name: &str) -> Option<&KnownProvider> {
        self.providers.iter().find(|known| known.name.eq_ignore_ascii_case(name))
    }

    /// Returns the quirks that `model` has from the start. The provider is found by its address, or else by its name.
    /// Another server may be behind a name, so a name alone brings no costly quirk.
    pub fn quirks_of(&self, name: Option<&str>, url: &Url, model: &str) -> Vec<&Quirk> {
        let is_at_url = |known: &&KnownProvider| {
            known.url.as_deref().and_then(|it| Url::parse(it).ok()).is_some_and(|it| it.origin() == url.origin())
        };
        let at_url = self.providers.iter().find(is_at_url);
        let known = at_url.or_else(|| self.named(name?));
        let is_listed = |quirk: &&Quirk| known.is_some_and(|known| known.quirks.contains(&quirk.name));
        self.quirks
            .iter()
            .filter(is_listed)
            .filter(|quirk| quirk.suits(model) && (at_url.is_some() || !quirk.is_costly()))
            .collect()
    }
}

/// A regular expression that ignores letter case. It is compiled on first use, since most runs need none.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Pattern {
    source: String,
    #[serde(skip)]
    compiled: OnceLock<Regex>,
}

impl std::ops::Deref for Pattern {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        self.compiled.get_or_init(|| {
            let mut builder = RegexBuilder::new(&self.source);
            builder.case_insensitive(true).dot_matches_new_line(true).build().expect("the pattern is valid")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listed_quirk_exists() {
        for name in TABLE.providers.iter().flat_map(|known| &known.quirks) {
            assert!(TABLE.quirks.iter().any(|quirk| quirk.name == *name), "{name}");
        }
    }

    #[test]
    fn every_pattern_compiles_and_none_matches_any_text() {
        let of_quirks = TABLE.quirks.iter().flat_map(|quirk| [&quirk.refusal, &quirk.models]).flatten();
        let of_providers = TABLE.providers.iter().flat_map(|known| &known.full_window);
        for pattern in of_quirks.chain(of_providers).chain([&TABLE.refused_field, &TABLE.signatures.refusal]) {
            assert!(!pattern.is_match("The server is busy."), "{}", pattern.source);
        }
    }

    #[test]
    fn a_costly_quirk_needs_the_services_own_address() {
        for (url, is_weakened) in [("https://api.deepseek.com", true), ("http://127.0.0.1:9", false)] {
            let quirks = TABLE.quirks_of(Some("deepseek"), &Url::parse(url).unwrap(), "any");
            assert_eq!(quirks.iter().any(|quirk| quirk.name == "json-mode"), is_weakened, "{url}");
        }
    }

    #[test]
    fn a_service_is_known_by_its_address_under_any_name() {
        let quirks = TABLE.quirks_of(Some("fast"), &Url::parse("https://api.cerebras.ai/v1/").unwrap(), "any");
        assert_eq!(Vec::from_iter(quirks.iter().map(|quirk| &quirk.name)), ["reasoning-field"]);
    }
}
