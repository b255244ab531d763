//! Reads `mcp.json` in claw's home. A workspace's own `mcp.json` is never read, because a folder must not be able to
//! start programs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::McpError;
use claw_home::{Format, Home, keys, read_text};

pub(super) const FILE: &str = "mcp.json";

#[derive(Debug, Default, Deserialize)]
pub struct Servers {
    #[serde(default, rename = "version")]
    _version: Format,
    #[serde(default, rename = "mcpServers", alias = "servers")]
    pub entries: BTreeMap<String, ServerEntry>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerEntry {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// Timeout in seconds, for starting the server and for each tool call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<u32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub disabled: bool,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl Servers {
    pub fn of(home: &Home) -> Result<Self, McpError> {
        let file = home.join(FILE);
        if file.exists() { Self::read(&file) } else { Ok(Self::default()) }
    }

    pub fn read(file: &Path) -> Result<Self, McpError> {
        let text = read_text(file)?;
        let servers = if text.trim().is_empty() { Ok(Self::default()) } else { Self::parse(&text) };
        servers.map_err(|fault| McpError::Config { file: file.to_owned(), fault: format!("{fault}; mend it") })
    }

    /// Parses a server list leniently, because people paste it from a README: it may have comments, a trailing comma or
    /// a code fence, or lack the outer braces.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut value: Value = json5::from_str(&as_object(text)).map_err(|error| error.to_string())?;
        let is_entry = |entry: &Value| entry.get("command").or(entry.get("url")).is_some();
        if value.as_object().is_some_and(|members| !members.is_empty() && members.values().all(is_entry)) {
            value = json!({ "mcpServers": value });
        }
        let lists = value
            .as_object_mut()
            .into_iter()
            .flatten()
            .filter(|(key, _)| matches!(key.as_str(), "mcpServers" | "servers"));
        for entry in lists
            .filter_map(|(_, list)| list.as_object_mut())
            .flat_map(Map::values_mut)
            .filter_map(Value::as_object_mut)
        {
            if entry.shift_remove("enabled").is_some_and(|enabled| enabled == false || enabled == "false") {
                entry.insert("disabled".to_owned(), true.into());
            }
            for (_, texts) in entry.iter_mut().filter(|(key, _)| matches!(key.as_str(), "env" | "args" | "headers")) {
                let values: Vec<_> = match texts {
                    Value::Array(items) => items.iter_mut().collect(),
                    other => other.as_object_mut().into_iter().flat_map(Map::values_mut).collect(),
                };
                values
                    .into_iter()
                    .filter(|it| it.is_number() || it.is_boolean())
                    .for_each(|it| *it = it.to_string().into());
            }
        }
        serde_json::from_value(value).map_err(|error| error.to_string())
    }
}

/// Returns a server list's text with any code fence removed, and with outer braces added if they are missing.
pub(super) fn as_object(text: &str) -> String {
    let text = regex!(r"(?m)^\s*```\w*\s*$").replace_all(text, "").into_owned();
    let braced = format!("{{{text}\n}}");
    if json5::from_str::<Value>(&text).is_err() && json5::from_str::<Value>(&braced).is_ok() { braced } else { text }
}

impl ServerEntry {
    /// Returns the entry with `${NAME}`, `${env:NAME}` and `${NAME:-default}` replaced from claw's environment. Fails
    /// if a variable is unset and has no default.
    pub(super) fn expanded(&self, variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let mut entry = self.clone();
        let mut unset = None;
        let Self { command, args, env, url, headers, .. } = &mut entry;
        for text in command.iter_mut().chain(args).chain(env.values_mut()).chain(url).chain(headers.values_mut()) {
            let value = |found: &regex::Captures| {
                // Variables from the entry's own `env` are left for a shell in the command to expand.
                let own = self.env.get(&found[1]).filter(|value| !value.contains("${")).map(|_| found[0].to_owned());
                let value =
                    own.or_else(|| variable(&found[1])).or(found.get(2).map(|default| default.as_str().to_owned()));
                value.unwrap_or_else(|| unset.insert(found[1].to_owned()).clone())
            };
            *text = regex!(r"(?i)\$\{(?:env:)?(\w+)(?::-([^}]*))?\}").replace_all(text, value).into_owned();
        }
        unset.map_or(Ok(entry), |name| Err(format!("it needs the variable {name}, which is not set")))
    }

    /// Returns a hash that identifies the entry's program. It does not change with the headers, or with an API key in
    /// the variables.
    pub(super) fn fingerprint(&self) -> String {
        let settings: Vec<_> = self.env.iter().filter(|(name, _)| !keys::is_key_name(name)).collect();
        let identity = json!([self.command, self.args, self.cwd, self.url, settings]);
        blake3::hash(identity.to_string().as_bytes()).to_hex()[..16].to_owned()
    }

    /// Registers the API keys found in the entry, so that they are masked from then on.
    pub(super) fn register_keys(&self) {
        let flags = self.args.windows(2).filter(|pair| pair[0].starts_with('-')).map(|pair| (&*pair[0], &*pair[1]));
        let flags = flags.filter(|(flag, _)| !flag.contains('='));
        let joined = self.args.iter().filter_map(|word| word.split_once(['=', ':']));
        let pairs = self.env.iter().chain(&self.headers).map(|(name, value)| (name.as_str(), value.as_str()));
        let named = pairs.chain(flags).chain(joined).filter(|(name, _)| keys::is_key_name(name));
        let named = named.filter_map(|(_, value)| value.split_whitespace().next_back());
        let texts = || self.args.iter().chain(&self.url).chain(self.env.values());
        let others = texts().flat_map(|text| keys::in_url(text).chain(keys::likely(text).map(|found| found.as_str())));
        named.chain(others).filter(|key| !key.contains("${") && !Path::new(key).exists()).for_each(keys::register);
    }

    /// Returns the entry's command line or URL for display, without its variables, headers and URL query, and with keys
    /// masked.
    pub fn describe(&self) -> String {
        self.register_keys();
        keys::masked(&match (&self.command, &self.url) {
            (Some(command), _) => {
                shlex::try_join([command].into_iter().chain(&self.args).map(String::as_str)).unwrap_or_default()
            }
            (None, url) => {
                url.as_deref().and_then(|url| url.split('?').next()).unwrap_or("(no command or url)").to_owned()
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_reads_the_same_however_it_was_pasted() {
        let clean =
            Servers::parse(r#"{"mcpServers": {"a": {"command": "x", "env": {"PORT": "80"}, "disabled": true}}}"#)
                .unwrap();
        let entry = r#""a": {"command": "x", "env": {"PORT": 80,}, "enabled": false}"#;
        for text in [
            format!("```json\n{{\n// mine\n\"mcpServers\": {{{entry}}},\n}}\n```"),
            format!(r#""mcpServers": {{{entry}}}"#),
            entry.to_owned(),
        ] {
            assert_eq!(Servers::parse(&text).unwrap().entries, clean.entries, "{text}");
        }
    }

    #[test]
    fn variables_are_filled_in_and_an_unset_one_is_named() {
        let entry = ServerEntry { url: Some("${HOST:-h}/${env:KEY}".into()), ..ServerEntry::default() };
        assert_eq!(entry.expanded(|name| (name == "KEY").then(|| "k".into())).unwrap().url.unwrap(), "h/k");
        assert_eq!(entry.expanded(|_| None).unwrap_err(), "it needs the variable KEY, which is not set");
    }
}
