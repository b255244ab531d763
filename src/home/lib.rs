//! `CLAW_HOME`, the folder in which claw keeps its settings and models.

#[macro_use]
extern crate claw_util;

mod capabilities;
mod comments;
mod config;
mod database;
mod editing;
mod error;
mod files;
pub mod keys;
pub mod log;
pub mod network;
mod server_info;

use std::path::{Path, PathBuf};

use rusqlite::OptionalExtension;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use capabilities::ModelCapabilities;
pub use config::{
    AdvisorConfig, AgentConfig, AgentSchedule, Api, AutoApprove, ChannelConfig, ChannelsConfig, Config,
    HeartbeatConfig, Interval, ModelProfile, Planning, Provider, ProviderConfig, RepairConfig, ServeConfig,
    ShellConfig, ToolProfile, WebConfig, WebhookConfig,
};
pub use database::{Database, json_column};
pub use editing::{ConfigDraft, SettingsWriter};
pub use error::HomeError;
pub use files::{
    Format, clear_folder, decode_text, expanded, parse_toml, read_text, read_toml, size, write_atomically,
};
pub use server_info::{ServerInfo, app_token, random_token};

/// The folder of the prompt cache, relative to the home.
pub const PROMPT_CACHE: &str = "cache/prompts";

/// The folder that holds everything claw stores. Nothing is created before it is needed.
#[derive(Debug, Clone, PartialEq)]
pub struct Home {
    root: PathBuf,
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

    pub fn config(&self) -> Result<Config, HomeError> {
        let mut config: Config = read_toml(&self.config_file())?.unwrap_or_default();
        config.providers.values_mut().for_each(|provider| provider.home = Some(self.clone()));
        config.keys().for_each(keys::register);
        Ok(config)
    }

    pub fn config_file(&self) -> PathBuf {
        self.join(config::FILE)
    }

    pub fn database(&self) -> Result<Database, HomeError> {
        Database::open(&self.root)
    }

    /// Checks the whole database for corruption. Returns true if it is intact and false if it does not exist. Damage is
    /// an error.
    pub fn check_database(&self) -> Result<bool, HomeError> {
        let Some(database) = self.join(database::FILE).exists().then(|| self.database()).transpose()? else {
            return Ok(false);
        };
        database.check().map(|()| true)
    }

    /// Returns a stored measurement of a model. Returns `None` if there is none, or the database is missing or damaged.
    /// This never creates the database.
    pub fn finding<T: DeserializeOwned>(&self, model: &str, topic: &str) -> Option<T> {
        let database = self.join(database::FILE).exists().then(|| self.database().ok())??;
        let query = "SELECT finding FROM findings WHERE model = ? AND topic = ?";
        let json = database.read(|it| it.query_row(query, [model, topic], |row| row.get::<_, String>(0)).optional());
        serde_json::from_str(&json.ok()??).ok()
    }

    pub fn keep_finding(&self, model: &str, topic: &str, finding: &impl Serialize) -> Result<(), HomeError> {
        let json = serde_json::json!(finding).to_string();
        self.database()?
            .write(|it| it.execute("REPLACE INTO findings VALUES (?, ?, ?)", [model, topic, &json]).map(drop))
    }

    pub fn settings_writer(&self) -> Result<SettingsWriter, HomeError> {
        SettingsWriter::lock(&self.root, self.config_file())
    }

    pub fn set(&self, key: &str, value: Option<&str>) -> Result<(), HomeError> {
        self.settings_writer()?.set(key, value)
    }

    pub fn set_entry(&self, array: &str, id: &str, entry: Option<&impl Serialize>) -> Result<bool, HomeError> {
        self.settings_writer()?.set_entry(array, id, entry)
    }

    pub fn set_default_model(&self, name: Option<&str>) -> Result<(), HomeError> {
        self.config()?;
        self.set("model", name.map(|name| toml_edit::Value::from(name).to_string()).as_deref())
    }

    /// Returns a setting's value as a user would type it, or `None` if it is unset. `key` is a dotted path such as
    /// `serve.port`. Without a key, returns the whole file.
    pub fn setting(&self, key: Option<&str>) -> Result<Option<String>, HomeError> {
        editing::setting(&self.config_file(), key)
    }
}
