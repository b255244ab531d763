//! Where a run's model comes from: a file, a server that has it loaded, or a provider.

use std::num::NonZeroUsize;

use anyhow::bail;
use futures_util::future::BoxFuture;

use super::terminal::Terminal;
use crate::cli::engine_flags::EngineFlags;
use claw_assistant::Models;
use claw_chat::Model;
use claw_engine::store::{Kind, ModelFile, Store};
use claw_engine::{Engine, Settings};
use claw_home::{Config, Home, ModelCapabilities, ServerInfo};
use claw_providers::{Endpoint, Provider, RemoteModel};

/// Number of KV cache slots: one for the conversation, one for claw's side questions to the model, and one for a tool's
/// own prompt, so that none evicts another.
pub(super) const SLOTS: Option<NonZeroUsize> = NonZeroUsize::new(3);

pub enum Source {
    File(ModelFile),
    /// A server, and its name for the model.
    Server(Endpoint, Option<String>),
    Provided(Provider, String),
}

#[derive(Debug, thiserror::Error)]
#[error("no model is installed; `claw quickstart` fetches one that fits this machine, and --model takes any GGUF file")]
pub struct NoModel;

/// Opens models through [`Source::nearest`], which prefers a running `claw serve` to loading them again.
pub struct Nearest(pub Home);

impl Source {
    /// Resolves a model without using a running `claw serve`: a provider's model, or a file to load in this process.
    pub fn own(home: &Home, config: &Config, asked: Option<String>) -> anyhow::Result<Self> {
        let name = asked.or(config.model.clone());
        match Provider::of(config, name.as_deref().unwrap_or_default())? {
            Some((provider, model)) => Ok(Self::Provided(provider, model)),
            None => locate(home, name).map(Self::File),
        }
    }

    /// Like [`Self::own`], but prefers a running server of this home folder that can serve the model, because a small
    /// machine cannot hold the model twice.
    pub fn nearest(home: &Home, config: &Config, asked: Option<String>) -> anyhow::Result<Self> {
        let own = Self::own(home, config, asked.clone());
        let file = match &own {
            Ok(Self::File(file)) => Some(file),
            Ok(_) => return own,
            Err(_) => None,
        };
        let (servers, path) = (ServerInfo::running(home), file.and_then(|file| file.path.canonicalize().ok()));
        let is_meant = |name: &str| asked.as_ref().is_none_or(|asked| asked.eq_ignore_ascii_case(name));
        let given = servers.iter().find_map(|server| {
            let (name, its_path) = server.model.as_ref()?;
            (is_meant(name) || path.as_ref() == Some(its_path)).then(|| (server, name.clone()))
        });
        // A request can name any installed model, but not a file path.
        let pulled = file.filter(|file| file.source.is_some()).map(|file| file.name.clone());
        match given.or(servers.first().zip(pulled)) {
            Some((server, name)) => Ok(Self::Server(Endpoint::new(&server.url, Some(&server.token))?, Some(name))),
            None => own,
        }
    }

    /// Hands the value of `--ctx` to a provider. [`Settings`] cannot tell it from the `ctx` for all models.
    #[must_use]
    pub fn with_window(self, flag: Option<NonZeroUsize>) -> Self {
        match self {
            Self::Provided(provider, model) => Self::Provided(provider.with_window(flag.map(usize::from)), model),
            other => other,
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::File(file) => file.name.clone(),
            Self::Server(_, name) => name.clone().unwrap_or_default(),
            Self::Provided(provider, model) => format!("{}/{model}", provider.name),
        }
    }

    /// Returns the key under which measurements of the model, such as eval scores, are saved.
    pub fn key(&self) -> String {
        if let Self::File(file) = self { file.key() } else { self.name() }
    }

    /// Returns the model's capabilities, using the results of `claw probe` in this home folder if there are any.
    pub fn capabilities(&self, home: &Home) -> ModelCapabilities {
        match self {
            Self::File(file) => file.capabilities(home),
            Self::Server(_, name) => locate(home, name.clone()).map(|file| file.capabilities(home)).unwrap_or_default(),
            Self::Provided(..) => ModelCapabilities::of_remote(home, &self.key()),
        }
    }

    /// Loads the model or connects to it. With a `terminal`, it also reports which model was opened.
    pub async fn open(&self, settings: &Settings, terminal: Option<&mut Terminal>) -> anyhow::Result<Box<dyn Model>> {
        let window = settings.window.map(usize::from);
        let remote = match self {
            Self::File(file) => {
                let engine = Engine::load(&file.path, settings)?;
                if let Some(terminal) = terminal {
                    let fit = engine.fit();
                    terminal.loaded(&file.name, &fit.to_string(), fit.window, fit.tuning.threads);
                }
                return Ok(Box::new(engine));
            }
            Self::Server(endpoint, name) => RemoteModel::connect(endpoint.clone(), name.clone(), window).await?,
            Self::Provided(provider, model) => provider.connect(model).await?,
        };
        let remote = match &settings.cache_dir {
            Some(cache_dir) if cache_dir.bytes > 0 => remote.caching_in(&cache_dir.folder),
            _ => remote,
        };
        terminal.into_iter().for_each(|terminal| terminal.connected(remote.name(), remote.window(), &remote.address()));
        Ok(Box::new(remote))
    }

    /// Opens the model using only the settings in `config.toml`, and prints nothing.
    pub async fn open_quietly(&self, home: &Home) -> anyhow::Result<(Box<dyn Model>, ModelCapabilities)> {
        let mut settings = Settings { slots: SLOTS, ..EngineFlags::default().settings(None, &home.config()?, home)? };
        if let Self::File(file) = self {
            settings = file.settings(home, settings);
        }
        Ok((self.open(&settings, None).await?, self.capabilities(home)))
    }
}

impl Models for Nearest {
    fn open<'a>(&'a self, name: Option<&'a str>) -> BoxFuture<'a, anyhow::Result<(Box<dyn Model>, ModelCapabilities)>> {
        Box::pin(async move {
            Source::nearest(&self.0, &self.0.config()?, name.map(String::from))?.open_quietly(&self.0).await
        })
    }
}

fn locate(home: &Home, name: Option<String>) -> anyhow::Result<ModelFile> {
    let store = Store::new(home);
    match name {
        Some(name) => Ok(store.locate(&name)?),
        None if !store.installed()?.iter().any(|model| model.manifest.kind.serves(Kind::Chat)) => Err(NoModel.into()),
        None => bail!("there is no default model; choose one from `claw list` with `claw use NAME` or --model"),
    }
}
