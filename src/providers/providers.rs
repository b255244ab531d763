//! Resolves model names of the form `provider/model`.

use std::time::Duration;

use super::chatgpt::{self, Account, SignInError};
use super::table::TABLE;
use super::{Endpoint, RemoteModel};
use claw_chat::Error;
use claw_home::{Config, ProviderConfig};

const GLANCE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Provider {
    pub name: String,
    config: ProviderConfig,
    /// The `ctx` of `config.toml` for all models, which the provider's own overrides.
    general_window: Option<usize>,
}

impl Provider {
    pub fn new(name: &str, config: ProviderConfig) -> Self {
        Self { name: name.to_lowercase(), config, general_window: None }
    }

    /// Splits `provider/model` into the provider and the model's name. Returns `None` if the name has no known provider
    /// prefix, and fails if it names a hosted provider that is not configured.
    pub fn of(config: &Config, model: &str) -> Result<Option<(Self, String)>, Error> {
        let is_file = model.to_lowercase().ends_with(".gguf") && std::path::Path::new(model).exists();
        let Some((name, model)) = model.split_once('/').filter(|_| !is_file) else { return Ok(None) };
        let is_hosted = TABLE.named(name).is_some_and(|known| known.key_env.is_some() && !known.is_hub_owner);
        match Self::named(config, name) {
            None if name.eq_ignore_ascii_case(chatgpt::PROVIDER) => {
                Err(Error::Failed(SignInError::SignedOut.to_string()))
            }
            None if is_hosted => Err(Error::Failed(format!(
                "{name} is not set up, so nothing is sent there; `claw config set providers.{name}.key KEY` does that"
            ))),
            provider => Ok(provider.map(|provider| (provider, model.to_owned()))),
        }
    }

    pub fn named(config: &Config, name: &str) -> Option<Self> {
        let entry = config.providers.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let local = || TABLE.named(name).filter(|known| known.is_local()).map(|_| ProviderConfig::default());
        let provider = Self::new(name, entry.map(|(_, config)| config.clone()).or_else(local)?);
        Some(Self { general_window: config.ctx.map(usize::from), ..provider })
    }

    /// Returns the names of the providers whose address claw knows.
    pub fn known_names() -> impl Iterator<Item = &'static str> {
        TABLE.providers.iter().filter(|known| known.url.is_some()).map(|known| known.name.as_str())
    }

    /// Applies the value of `--ctx`, which overrides the provider's own `ctx`.
    #[must_use]
    pub fn with_window(mut self, window: Option<usize>) -> Self {
        self.config.ctx = window.or(self.config.ctx);
        self
    }

    /// Returns the local servers that respond, each with its chat models.
    pub async fn running(config: &Config) -> Vec<(Self, Vec<String>)> {
        let short = async |provider: Self| {
            let models = tokio::time::timeout(GLANCE, provider.models()).await.ok()?.ok()?;
            (!models.is_empty()).then_some((provider, models))
        };
        let providers = TABLE
            .providers
            .iter()
            .filter(|known| known.is_local())
            .filter_map(|known| Self::named(config, &known.name));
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
        RemoteModel::connect(
            self.endpoint()?,
            model,
            self.config.ctx.filter(|&tokens| tokens > 0).or(self.general_window),
        )
        .await
    }

    fn endpoint(&self) -> Result<Endpoint, Error> {
        let Self { name, config, .. } = self;
        if let Some(home) = config
            .home
            .as_ref()
            .filter(|_| name == chatgpt::PROVIDER && config.key.is_none() && config.key_env.is_none())
        {
            let account = Account::new(home, config).map_err(|error| Error::Failed(error.to_string()))?;
            return Endpoint::of_account(account).map(|it| it.of_provider(name));
        }
        let known = TABLE.named(name);
        let usual = known.and_then(|known| known.url.as_deref());
        let lacking =
            || Error::Failed(format!("{name} has no address; `claw config set providers.{name}.url URL` sets it"));
        let url = config.url.as_deref().or(usual).ok_or_else(lacking)?;
        // A vendor's API key variable is not used with a custom URL, so that the key is never sent elsewhere.
        let variable = config.key_env.as_deref().or_else(|| known.filter(|_| config.url.is_none())?.key_env.as_deref());
        let key = config.key.clone().or_else(|| std::env::var(variable?).ok()).filter(|key| !key.trim().is_empty());
        let api = config.api.or_else(|| known?.api);
        Endpoint::speaking(api, url, key.as_deref().map(str::trim)).map(|it| it.of_provider(name))
    }
}
