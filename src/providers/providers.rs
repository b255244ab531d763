//! Resolves model names of the form `provider/model`.

use std::time::Duration;

use super::{Endpoint, RemoteModel};
use claw_chat::Error;
use claw_home::{Api, Config, ProviderConfig};

/// Default addresses of common local servers. They run on this machine, so they need no entry in the configuration.
const LOCAL: [(&str, &str); 4] = [
    ("ollama", "http://127.0.0.1:11434"),
    ("lmstudio", "http://127.0.0.1:1234"),
    ("llama-server", "http://127.0.0.1:8080"),
    ("vllm", "http://127.0.0.1:8000"),
];
const HOSTED: [(&str, &str, &str); 2] = [
    ("openai", "https://api.openai.com", "OPENAI_API_KEY"),
    ("anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY"),
];
const GLANCE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Provider {
    pub name: String,
    config: ProviderConfig,
}

impl Provider {
    pub fn new(name: &str, config: ProviderConfig) -> Self {
        Self { name: name.to_lowercase(), config }
    }

    /// Splits `provider/model` into the provider and the model's name. Returns `None` if the name has no known provider
    /// prefix, and fails if it names a hosted provider that is not configured.
    pub fn of(config: &Config, model: &str) -> Result<Option<(Self, String)>, Error> {
        let is_file = model.to_lowercase().ends_with(".gguf") && std::path::Path::new(model).exists();
        let Some((name, model)) = model.split_once('/').filter(|_| !is_file) else { return Ok(None) };
        match Self::named(config, name) {
            None if HOSTED.iter().any(|(hosted, ..)| hosted.eq_ignore_ascii_case(name)) => Err(Error::Failed(format!(
                "{name} is not set up, so nothing is sent there; `claw config set providers.{name}.key KEY` does that"
            ))),
            provider => Ok(provider.map(|provider| (provider, model.to_owned()))),
        }
    }

    pub fn named(config: &Config, name: &str) -> Option<Self> {
        let entry = config.providers.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let local = || LOCAL.iter().any(|(known, _)| known.eq_ignore_ascii_case(name)).then(ProviderConfig::default);
        entry.map(|(_, config)| config.clone()).or_else(local).map(|config| Self::new(name, config))
    }

    /// Returns the local servers that respond, each with its chat models.
    pub async fn running(config: &Config) -> Vec<(Self, Vec<String>)> {
        let short = async |provider: Self| {
            let models = tokio::time::timeout(GLANCE, provider.models()).await.ok()?.ok()?;
            (!models.is_empty()).then_some((provider, models))
        };
        let providers = LOCAL.iter().filter_map(|(name, _)| Self::named(config, name));
        futures_util::future::join_all(providers.map(short)).await.into_iter().flatten().collect()
    }

    /// Lists the provider's chat models, as `provider/model` names.
    pub async fn models(&self) -> Result<Vec<String>, Error> {
        let listed = self.endpoint()?.models().await?;
        let ids = listed.iter().filter_map(|entry| entry["id"].as_str()).filter(|id| !regex!("(?i)embed").is_match(id));
        Ok(ids.map(|id| format!("{}/{id}", self.name)).collect())
    }

    pub async fn connect(&self, model: &str) -> Result<RemoteModel, Error> {
        let model = Some(model.to_owned()).filter(|model| !model.is_empty());
        RemoteModel::connect(self.endpoint()?, model, self.config.ctx).await
    }

    fn endpoint(&self) -> Result<Endpoint, Error> {
        let (Self { name, config }, hosted) = (self, HOSTED.iter().find(|(known, ..)| *known == self.name));
        let usual = hosted.map(|it| it.1).or(LOCAL.iter().find(|(known, _)| known == name).map(|it| it.1));
        let lacking =
            || Error::Failed(format!("{name} has no address; `claw config set providers.{name}.url URL` sets it"));
        let url = config.url.as_deref().or(usual).ok_or_else(lacking)?;
        // A vendor's API key variable is not used with a custom URL, so that the key is never sent elsewhere.
        let variable = config.key_env.as_deref().or(hosted.filter(|_| config.url.is_none()).map(|it| it.2));
        let key = config.key.clone().or_else(|| std::env::var(variable?).ok()).filter(|key| !key.trim().is_empty());
        let api = config.api.unwrap_or(if name == "anthropic" { Api::Anthropic } else { Api::OpenAi });
        Endpoint::speaking(api, url, key.as_deref().map(str::trim)).map(|it| it.set_in(format!("[providers.{name}]")))
    }
}
