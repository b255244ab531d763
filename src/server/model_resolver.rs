//! Resolves the model name in a request. A request can choose among the user's models, but can never name a file.

use std::collections::BTreeMap;

use axum::http::StatusCode;

use super::ApiError;
use claw_engine::store::{Kind, ModelFile, Store, StoreError};
use claw_home::Home;

pub struct ModelResolver {
    home: Home,
    given: Option<ModelFile>,
    aliases: BTreeMap<String, String>,
}

impl ModelResolver {
    pub fn new(home: &Home, given: Option<ModelFile>, aliases: BTreeMap<String, String>) -> Self {
        Self { home: home.clone(), given, aliases }
    }

    /// Returns the model that the server was started with, unless it has since been removed from the store.
    pub fn given(&self) -> Option<&ModelFile> {
        self.given.as_ref().filter(|model| model.source.is_none() || model.path.exists())
    }

    /// True if `name` is an alias, or the name of the file outside the store that the server was started with.
    pub fn is_configured(&self, name: &str) -> bool {
        let is_file = |model: &ModelFile| model.source.is_none() && model.name.eq_ignore_ascii_case(name);
        self.alias(name, false).is_some() || self.given().is_some_and(is_file)
    }

    /// Returns the model that a client means by `name`. An empty name means the model that the server was started with,
    /// or else the default model.
    pub fn resolve(&self, name: &str) -> Result<ModelFile, ApiError> {
        if name.is_empty() {
            return self.default();
        }
        let bare = name.strip_suffix(":latest").unwrap_or(name);
        if let Some(target) = self.alias(bare, false) {
            return self.target(target);
        }
        let own = self.own(name)?.map_or_else(|| self.own(bare), |model| Ok(Some(model)))?;
        match (own.or_else(|| self.aliased(bare)), self.alias(bare, true)) {
            (Some(model), _) => Ok(model),
            (None, Some(target)) => self.target(target),
            (None, None) => Err(unknown(name)),
        }
    }

    /// Returns the largest installed model of a kind.
    pub fn best(&self, kind: Kind) -> Result<ModelFile, ApiError> {
        Store::new(&self.home).best(kind).map_err(unusable)
    }

    /// Returns every name to list for clients, with its model. The default model comes first.
    pub fn all(&self) -> Result<Vec<(String, ModelFile)>, ApiError> {
        let installed = Store::new(&self.home).installed().map_err(ApiError::internal)?;
        let mut names: Vec<_> = self.default().into_iter().map(|model| model.name).collect();
        let aliases = self.aliases.keys().filter(|alias| !alias.ends_with('*')).cloned();
        for name in installed.into_iter().map(|model| model.manifest.name).chain(aliases) {
            if !names.iter().any(|listed| listed.eq_ignore_ascii_case(&name)) {
                names.push(name);
            }
        }
        Ok(names.into_iter().filter_map(|name| self.resolve(&name).ok().map(|model| (name, model))).collect())
    }

    fn default(&self) -> Result<ModelFile, ApiError> {
        if let Some(model) = self.given() {
            return Ok(model.clone());
        }
        let missing = || ApiError::invalid("model is missing, and there is no default; /v1/models lists the names");
        let default = self.home.config().map_err(ApiError::internal)?.model;
        self.target(&default.ok_or_else(|| missing().in_field("model"))?)
    }

    /// Returns the target of the longest alias that matches `name`. An alias matches if it equals `name` or, with
    /// `by_start`, if it ends in `*` and the rest of it is a prefix of `name`.
    fn alias(&self, name: &str, by_start: bool) -> Option<&str> {
        let fits = |alias: &str| match alias.strip_suffix('*') {
            Some(start) => by_start && name.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start)),
            None => alias.eq_ignore_ascii_case(name),
        };
        let fitting = self.aliases.iter().filter(|(alias, _)| fits(alias));
        fitting.max_by_key(|(alias, _)| alias.len()).map(|(_, target)| target.as_str())
    }

    /// Finds a model among the alias targets and the default by its own name, which is the name that its replies
    /// report.
    fn aliased(&self, name: &str) -> Option<ModelFile> {
        let files = self.aliases.values().filter_map(|target| self.target(target).ok());
        files.chain(self.default()).find(|file| file.name.eq_ignore_ascii_case(name))
    }

    /// Resolves a name from the user's own settings. Unlike a name from a request, it may be a file path.
    pub fn target(&self, word: &str) -> Result<ModelFile, ApiError> {
        self.own(word)?.map_or_else(|| Store::new(&self.home).locate(word).map_err(unusable), Ok)
    }

    fn own(&self, name: &str) -> Result<Option<ModelFile>, ApiError> {
        match self.given().filter(|model| model.name.eq_ignore_ascii_case(name)) {
            Some(model) => Ok(Some(model.clone())),
            None => Store::new(&self.home).pulled(name).map_err(unusable),
        }
    }
}

/// Returns the error for an unknown name. ollama's CLI and Continue match on the start of its message.
pub fn unknown(name: &str) -> ApiError {
    not_found(format!(
        "model \"{name:.100}\" not found; /v1/models lists the names, and `claw pull` or an alias adds one"
    ))
}

fn unusable(error: StoreError) -> ApiError {
    not_found(error.to_string())
}

pub fn not_found(message: String) -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, "model_not_found", message).in_field("model")
}
