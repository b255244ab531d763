//! Settings for web search, fetching pages and the browser.

use std::path::PathBuf;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer, Serialize};

use super::names::any_case;

/// The search provider whose service has ended. Settings files may still name it.
const ENDED_PROVIDER: &str = "google";

/// The `[web]` table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct WebConfig {
    /// The search provider that is tried first.
    #[serde(deserialize_with = "preferred")]
    pub provider: Option<Provider>,
    pub tavily_key: Option<String>,
    pub brave_key: Option<String>,
    pub searxng_url: Option<String>,
    /// Hosts, with or without a port, that may be reached even though their addresses are private.
    pub allow: Vec<String>,
    /// Path of the Chromium executable.
    pub browser: Option<PathBuf>,
    /// True to disable every tool that reaches the web.
    pub off: bool,
    /// This field and the next were for Google's Custom Search. They are read only so that a file that has them still
    /// opens, and so that the key, which may open other Google APIs, stays masked.
    pub google_key: Option<String>,
    pub google_cx: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    Tavily,
    Brave,
    SearXNG,
    DuckDuckGo,
}

/// Deserializes the preferred provider. A preference for the one that has ended counts as none.
fn preferred<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Provider>, D::Error> {
    match String::deserialize(input)? {
        name if name.eq_ignore_ascii_case(ENDED_PROVIDER) => Ok(None),
        name => any_case(name.into_deserializer()).map(Some),
    }
}

/// Returns why the `[web]` settings in `document` cannot be made anew, if any of them is for Google's Custom Search.
pub(crate) fn ended_setting(document: &toml_edit::DocumentMut) -> Option<String> {
    let web = document.get("web")?;
    let provider = web.get("provider").and_then(toml_edit::Item::as_str);
    let is_ended = ["google_key", "google_cx"].into_iter().any(|key| web.get(key).is_some())
        || provider.is_some_and(|name| name.eq_ignore_ascii_case(ENDED_PROVIDER));
    is_ended.then(|| "claw no longer has Google's Custom Search; use Tavily, Brave, SearXNG or DuckDuckGo".into())
}

#[cfg(test)]
mod tests {
    use crate::{Home, keys};

    const KEY: &str = "a-key-for-custom-search";

    fn home_with_google() -> (tempfile::TempDir, Home) {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        let config =
            format!("[web]\nprovider = 'Google'\ngoogle_key = '{KEY}'\ngoogle_cx = '12:ab'\nbrave_key = 'b'\n");
        std::fs::write(home.config_file(), config).unwrap();
        (folder, home)
    }

    #[test]
    fn a_file_that_prefers_google_opens_with_its_key_masked() {
        let web = home_with_google().1.config().unwrap().web;
        assert_eq!(web.provider, None);
        assert_eq!(web.brave_key.as_deref(), Some("b"));
        assert_eq!(keys::masked(KEY), keys::MASK);
    }

    #[test]
    fn googles_settings_can_be_removed_and_not_made() {
        let (_folder, home) = home_with_google();
        home.set("web.tavily_key", Some("t")).unwrap();
        for key in ["web.provider", "web.google_key", "web.google_cx"] {
            home.set(key, None).unwrap();
            let error = home.set(key, Some("google")).unwrap_err().to_string();
            assert!(error.contains("no longer has Google's Custom Search"), "{error}");
        }
        assert!(!home.setting(None).unwrap().unwrap().to_lowercase().contains("google"));
    }

    #[test]
    fn an_unknown_provider_is_refused_with_the_choices() {
        let error = home_with_google().1.set("web.provider", Some("bing")).unwrap_err().to_string();
        assert!(error.contains("`brave`") && !error.contains("google"), "{error}");
    }
}
