//! The models that claw knows by name: the built-in list, extended and overridden by the user's `models.toml`.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, de};

use super::manifest::Manifest;
use super::{Kind, Local, StoreError, name};
use claw_chat::Sampling;
use claw_home::{Format, Home, ModelProfile, read_toml, size};

const BUILT_IN: &str = asset!("models.toml");

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Catalog {
    #[serde(default, rename = "version")]
    _version: Format,
    #[serde(default)]
    starters: Vec<String>,
    #[serde(default, rename = "model")]
    entries: Vec<Entry>,
}

/// One model in the catalog.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    #[serde(deserialize_with = "valid_name")]
    pub name: String,
    #[serde(default)]
    pub kind: Kind,
    pub family: Option<String>,
    /// About how many bytes the installed model takes, with its projector.
    #[serde(default, deserialize_with = "size", skip_serializing)]
    pub size: Option<u64>,
    pub quant: Option<String>,
    /// For a model that sees images, the quantisation of the projector to take.
    pub projector: Option<String>,
    #[serde(alias = "license")]
    pub licence: Option<String>,
    #[serde(default)]
    pub sampling: Sampling,
    /// The settings that differ from `sampling` for a request that thinks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking_sampling: Option<Sampling>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<ModelProfile>,
    /// Has no effect. Catalogs, manifests and bundles of format 1 may have it.
    #[serde(rename = "led", skip_serializing)]
    _led: Option<bool>,
    /// Places to get the model from, in order of preference.
    #[serde(default)]
    pub sources: Vec<Source>,
}

/// A place that holds a model's files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Source {
    /// `OWNER/REPO` on the hub.
    Repository(String),
    Folder(PathBuf),
    /// A local file that is being imported. A catalog cannot name such a source.
    File(Local),
}

impl Catalog {
    pub fn load(home: &Home) -> Result<Self, StoreError> {
        Self::with(home, None)
    }

    /// Returns the catalog entry for an installed model. The user's own entry overrides the one that came with the
    /// model.
    pub(super) fn entry_of(home: &Home, model: &Manifest) -> Result<Option<Entry>, StoreError> {
        let catalog = Self::with(home, model.entry.clone())?;
        let carried = || catalog.entry(&model.entry.as_ref()?.name);
        Ok(catalog.entry(&model.name).or_else(carried).or_else(|| catalog.describing(&model.origin)).cloned())
    }

    fn with(home: &Home, carried: Option<Entry>) -> Result<Self, StoreError> {
        let mut catalog: Self = toml::from_str(BUILT_IN).expect("a test parses the built-in catalog");
        carried.into_iter().for_each(|entry| catalog.add(entry));
        let Some(users) = read_toml::<Self>(&home.join("models.toml"))? else { return Ok(catalog) };
        if !users.starters.is_empty() {
            catalog.starters = users.starters;
        }
        for mut entry in users.entries {
            for source in &mut entry.sources {
                source.anchor(&home.join(""));
            }
            // The user's `sampling` holds with thinking too, so it overrides the built-in settings for that.
            if catalog.entry(&entry.name).is_some_and(|known| known.thinking_sampling.is_some()) {
                entry.thinking_sampling = Some(entry.thinking_sampling.unwrap_or_default().or(entry.sampling));
            }
            catalog.add(entry);
        }
        Ok(catalog)
    }

    fn add(&mut self, entry: Entry) {
        match self.entries.iter_mut().find(|known| name::same(&known.name, &entry.name)) {
            Some(known) => *known = entry.or(known.clone()),
            None => self.entries.push(entry),
        }
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Returns the models for a first run that fit in `memory_bytes`, best first.
    pub fn starters(&self, memory_bytes: u64) -> Vec<&Entry> {
        // An agent's context window takes about half as much memory as the weights, and the program takes another 256
        // MiB.
        let fits =
            |entry: &&Entry| entry.size.is_none_or(|size| size / 2 <= memory_bytes.saturating_sub(256 << 20) / 3);
        self.starters.iter().filter_map(|starter| self.entry(starter)).filter(fits).collect()
    }

    pub(super) fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| name::same(&entry.name, name))
    }

    /// Returns the entry named `word`, or else all entries named `word:TAG`.
    pub(super) fn matching(&self, word: &str) -> Vec<&Entry> {
        name::matching(word, &self.entries, |entry| &entry.name)
    }

    /// Returns the entry that is named `origin`, or else the one that lists `origin` as a source.
    pub(super) fn describing(&self, origin: &str) -> Option<&Entry> {
        let lists = |entry: &&Entry| entry.sources.iter().any(|source| name::same(&source.to_string(), origin));
        self.entry(origin).or_else(|| self.entries.iter().find(lists))
    }
}

impl Entry {
    /// Returns this entry with its unset fields filled from `defaults`.
    fn or(self, defaults: Self) -> Self {
        Self {
            name: defaults.name,
            kind: if self.kind == Kind::default() { defaults.kind } else { self.kind },
            projector: self.projector.or(defaults.projector),
            family: self.family.or(defaults.family),
            profile: self.profile.or(defaults.profile),
            _led: None,
            size: self.size.or(defaults.size),
            quant: self.quant.or(defaults.quant),
            licence: self.licence.or(defaults.licence),
            sampling: self.sampling.or(defaults.sampling),
            thinking_sampling: self
                .thinking_sampling
                .into_iter()
                .chain(defaults.thinking_sampling)
                .reduce(Sampling::or),
            sources: if self.sources.is_empty() { defaults.sources } else { self.sources },
        }
    }
}

impl Source {
    /// Resolves a folder against `base`, or `~` against the user's home, so that the working directory does not matter.
    fn anchor(&mut self, base: &Path) {
        let Self::Folder(path) = self else { return };
        *path = match (path.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => base.join(&path),
        };
    }
}

impl TryFrom<String> for Source {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let id = name::on_hub(&text).unwrap_or(&text);
        if name::is_repository(id) {
            Ok(Self::Repository(id.to_owned()))
        } else if text.starts_with(['.', '~']) || Path::new(&text).is_absolute() {
            Ok(Self::Folder(text.into()))
        } else {
            Err(format!("the source {text:?} is neither OWNER/REPO nor a folder that starts with /, ./ or ~/"))
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Repository(id) => write!(out, "hf.co/{id}"),
            Self::Folder(path) | Self::File(Local { path, .. }) => path.display().fmt(out),
        }
    }
}

impl From<Source> for String {
    fn from(source: Source) -> Self {
        source.to_string()
    }
}

fn valid_name<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    let name = String::deserialize(input)?;
    if name::is_valid(&name) { Ok(name) } else { Err(de::Error::custom(StoreError::BadName(name))) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(users: &str) -> Result<Catalog, StoreError> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("models.toml"), users).unwrap();
        Catalog::load(&Home::at(folder.path()))
    }

    #[test]
    fn every_built_in_entry_is_complete_and_named_once() {
        let catalog = load("").unwrap();
        for entry in catalog.entries() {
            let described = entry.family.is_some() && entry.size.is_some() && entry.licence.is_some();
            assert!(described && entry.quant.is_some() && !entry.sources.is_empty(), "{}", entry.name);
            assert_eq!(catalog.matching(&entry.name).len(), 1);
        }
        for kind in [Kind::Chat, Kind::Embedding, Kind::Reranker, Kind::Speech] {
            assert_eq!(catalog.entry(kind.suggestion()).unwrap().kind, kind);
        }
        assert_eq!(catalog.starters(u64::MAX).len(), catalog.starters.len());
    }

    #[test]
    fn less_memory_gets_a_smaller_starter() {
        let catalog = load("").unwrap();
        let best = |megabytes: u64| catalog.starters(megabytes * 1_000_000).first().map(|entry| entry.name.as_str());
        assert_eq!(
            [8000, 3500, 600, 200].map(best),
            [Some("qwen3:4b"), Some("smollm3:3b"), Some("smollm2:135m"), None]
        );
    }

    #[test]
    fn the_users_file_adds_entries_and_overrides_single_keys() {
        let catalog = load(
            "[[model]]\nname = 'QWEN3:4b'\nsampling = { temperature = 0.1 }\n\
             [[model]]\nname = 'mine'\nsources = ['hf.co/me/mine', './mine']\n",
        )
        .unwrap();
        let qwen = catalog.entry("qwen3:4b").unwrap();
        assert_eq!((qwen.sampling.temperature, qwen.sampling.top_k, qwen.sources.len()), (Some(0.1), Some(20), 3));
        let sources = &catalog.describing("hf.co/me/mine").unwrap().sources;
        assert!(matches!(&sources[1], Source::Folder(path) if path.is_absolute() && path.ends_with("mine")));
    }

    #[test]
    fn the_users_sampling_holds_with_thinking_unless_they_give_another() {
        let thinking = |lines: &str| {
            let catalog = load(&format!("[[model]]\nname = 'qwen3:4b'\n{lines}")).unwrap();
            let Sampling { temperature, top_p, .. } = catalog.entry("qwen3:4b").unwrap().thinking_sampling.unwrap();
            (temperature.unwrap(), top_p.unwrap())
        };
        assert_eq!(thinking("sampling.temperature = 0.1"), (0.1, 0.95));
        assert_eq!(thinking("sampling.temperature = 0.1\nthinking_sampling.temperature = 0.3"), (0.3, 0.95));
    }

    #[test]
    fn a_fault_in_the_users_file_is_named_with_its_line() {
        for (line, fault) in [("sorces = []", "sorces"), ("sources = ['mine']", "OWNER/REPO"), ("size = 'big'", "GB")] {
            let error = load(&format!("[[model]]\nname = 'mine'\n{line}\n")).unwrap_err().to_string();
            assert!(error.contains("models.toml, line 3") && error.contains(fault), "{error}");
        }
    }
}
