//! `mcp.json` in the home. A workspace's own is never read: a folder must not start programs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::McpError;
use crate::home::{Format, Home, read_text, write_atomically};

const FILE: &str = "mcp.json";

/// Keys that other programs have put in the file are kept.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Servers {
    #[serde(default)]
    version: Format,
    #[serde(default, rename = "mcpServers", alias = "servers")]
    pub entries: BTreeMap<String, ServerEntry>,
    #[serde(flatten)]
    other: Map<String, Value>,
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
    /// Seconds for a call.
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
        let servers = if text.trim().is_empty() { Ok(Self::default()) } else { serde_json::from_str(&text) };
        servers.map_err(|error| McpError::Config { file: file.to_owned(), fault: format!("{error}; mend it") })
    }

    /// Only the owner can read the file, which may hold keys.
    pub fn save(&self, home: &Home) -> Result<(), McpError> {
        Ok(write_atomically(&home.join(FILE), format!("{:#}\n", json!(self)).as_bytes())?)
    }
}

impl ServerEntry {
    /// Without its variables, headers and query, which may be secret.
    pub fn describe(&self) -> String {
        match (&self.command, &self.url) {
            (Some(command), _) => {
                shlex::try_join([command].into_iter().chain(&self.args).map(String::as_str)).unwrap_or_default()
            }
            (None, url) => {
                url.as_deref().and_then(|url| url.split('?').next()).unwrap_or("(no command or url)").to_owned()
            }
        }
    }
}
