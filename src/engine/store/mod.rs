//! The model store, which finds, installs and removes the models on this machine.
//!
//! In the home, `models/<slug>/` holds an installed model, `downloads/<slug>/` an unfinished pull, and `locks/<slug>`
//! keeps two processes from working on one model.

mod best;
mod bundle;
mod caches;
mod capabilities;
mod catalog;
mod checksums;
mod companions;
mod conversion;
pub mod copy;
mod download;
mod error;
mod fetch;
mod hub;
mod import;
mod kind;
mod listing;
mod local;
mod manifest;
mod name;
mod progress;
mod projector;
mod pull;
mod space_check;
mod supply;
mod target;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

pub use bundle::{ExportOptions, export, is_bundle, unpack};
pub use caches::cached;
pub use catalog::{Catalog, Entry};
pub use checksums::sum_of_file;
pub use error::StoreError;
pub use kind::{Kind, WrongKind};
pub use local::{Local, import_local};
pub use manifest::Installed;
pub use progress::{Progress, Quiet};
pub use pull::{PullOptions, Pulled, pull};

use claw_chat::Sampling;
use claw_home::{Home, ModelProfile};
use claw_util::FileLock;

#[derive(Debug, Clone)]
pub struct Store {
    home: Home,
}

/// A GGUF file to load, and what the catalog knows about it.
#[derive(Debug, Clone, Default)]
pub struct ModelFile {
    pub name: String,
    /// Path of the GGUF file, or of the first part of a split model.
    pub path: PathBuf,
    /// Path of the projector, if the model sees images.
    pub projector: Option<PathBuf>,
    pub sampling: Sampling,
    /// What replaces `sampling` for a request that thinks.
    pub thinking_sampling: Option<Sampling>,
    /// The profile from the catalog. Results of `claw probe` take precedence over it.
    pub profile: Option<ModelProfile>,
    pub family: Option<String>,
    pub licence: Option<String>,
    /// Where it was pulled from; `None` for a file that is used in place.
    pub source: Option<String>,
}

/// The paths in the home that belong to one model name.
struct ModelPaths {
    model: PathBuf,
    download: PathBuf,
    lock: PathBuf,
}

impl Store {
    pub fn new(home: &Home) -> Self {
        Self { home: home.clone() }
    }

    /// Finds a pulled model by its name, or any GGUF file by its path.
    pub fn locate(&self, name_or_path: &str) -> Result<ModelFile, StoreError> {
        let path = Path::new(name_or_path);
        match self.pulled(name_or_path) {
            Ok(Some(model)) => Ok(model),
            _ if path.exists() && !path.is_dir() => Ok(in_place(path)),
            Ok(None) => Err(self.absent(name_or_path)),
            Err(error) => Err(error),
        }
    }

    /// Finds a pulled model by its name, which is never treated as a path.
    pub fn pulled(&self, name: &str) -> Result<Option<ModelFile>, StoreError> {
        self.find(name)?.map(|model| self.file_of(model)).transpose()
    }

    fn file_of(&self, model: Installed) -> Result<ModelFile, StoreError> {
        model.check_size()?;
        let (path, entry) = (model.path(), Catalog::entry_of(&self.home, &model.manifest)?);
        let Entry { sampling, thinking_sampling, profile, family, licence, .. } = entry.unwrap_or_default();
        Ok(ModelFile {
            projector: model.projector_path(),
            name: model.manifest.name,
            path,
            sampling,
            thinking_sampling: thinking_sampling.map(|thinking| thinking.or(sampling)),
            profile,
            family,
            licence,
            source: Some(model.manifest.source),
        })
    }

    /// Returns the installed model that `word` names, even if its files are incomplete, or an error if there is none.
    pub fn require(&self, word: &str) -> Result<Installed, StoreError> {
        match self.find(word)? {
            Some(model) => Ok(model),
            None if Path::new(word).is_file() => Err(StoreError::NotInStore(word.into())),
            None => Err(self.absent(word)),
        }
    }

    /// Returns the catalog entry if `word` names exactly one, and is neither an installed model nor a file.
    pub fn unpulled(&self, word: &str) -> Result<Option<Entry>, StoreError> {
        let is_here = Path::new(word).exists() || self.find(word)?.is_some();
        Ok(if let (false, &[entry]) = (is_here, &Catalog::load(&self.home)?.matching(word)[..]) {
            Some(entry.clone())
        } else {
            None
        })
    }

    /// Returns the installed models, sorted by name. A model with an unreadable manifest is skipped.
    pub fn installed(&self) -> Result<Vec<Installed>, StoreError> {
        Ok(self.survey()?.into_iter().flatten().collect())
    }

    /// Returns one result for each model folder: the model, or the error from reading its manifest.
    pub fn survey(&self) -> Result<Vec<Result<Installed, StoreError>>, StoreError> {
        let models = self.home.join("models");
        let mut folders: Vec<_> = match models.read_dir() {
            Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            Err(error) => return Err(StoreError::at(&models)(error)),
        };
        folders.sort();
        Ok(folders.into_iter().filter_map(|folder| Installed::read(folder).transpose()).collect())
    }

    /// Whether `word` names a model, installed or not.
    pub fn knows(&self, word: &str) -> bool {
        (name::on_hub(word).is_some() && !word.contains(char::is_whitespace))
            || matches!(self.find(word), Ok(Some(_)) | Err(StoreError::Ambiguous { .. } | StoreError::Manifest { .. }))
            || Catalog::load(&self.home).is_ok_and(|catalog| !catalog.matching(word).is_empty())
    }

    /// Returns the installed model that `word` names, if any.
    pub fn find(&self, word: &str) -> Result<Option<Installed>, StoreError> {
        let word = name::canonical(word);
        let Ok(paths) = self.paths(&word) else { return Ok(None) };
        if let Some(model) = Installed::read(paths.model)? {
            return Ok(Some(model));
        }
        let installed = self.installed()?;
        let by_quant = word.rsplit_once(':').and_then(|(stem, quant)| {
            installed.iter().find(|model| name::same(&model.manifest.name, stem) && model.manifest.has_quant(quant))
        });
        match name::matching(&word, &installed, |model| &model.manifest.name).as_slice() {
            [] => Ok(by_quant.cloned()),
            [model] => Ok(Some((*model).clone())),
            models => {
                let names = models.iter().map(|model| model.manifest.name.clone()).collect();
                Err(StoreError::Ambiguous { word, names })
            }
        }
    }

    /// Deletes a model and any unfinished pull of it, and returns its name.
    pub fn remove(&self, word: &str) -> Result<String, StoreError> {
        let (name, folder) = match self.find(word) {
            Ok(Some(model)) => (model.manifest.name, Some(model.folder)),
            Err(StoreError::Manifest { folder, .. }) => (word.to_owned(), Some(folder)),
            Ok(None) => match Catalog::load(&self.home)?.matching(word).as_slice() {
                [entry] => (entry.name.clone(), None),
                _ => (name::canonical(word), None),
            },
            Err(error) => return Err(error),
        };
        let Some(paths) = self.paths(&name).ok().filter(|paths| folder.is_some() || paths.download.exists()) else {
            return Err(match self.absent(word) {
                unknown @ StoreError::Unknown { .. } => unknown,
                _ => StoreError::NotInstalled(name),
            });
        };
        let _lock = paths.try_lock()?.ok_or_else(|| StoreError::Busy(name.clone()))?;
        folder.iter().chain([&paths.download]).try_for_each(|folder| remove_folder(folder))?;
        Ok(name)
    }

    fn paths(&self, name: &str) -> Result<ModelPaths, StoreError> {
        let slug = name::slug(name).ok_or_else(|| StoreError::BadName(name.to_owned()))?;
        Ok(ModelPaths::of(&self.home, &slug))
    }

    /// Returns the error that explains why `word` names no installed model.
    fn absent(&self, word: &str) -> StoreError {
        let catalog = match Catalog::load(&self.home) {
            Ok(catalog) => catalog,
            Err(error) => return error,
        };
        if let Some(entry) = catalog.matching(word).first() {
            StoreError::NotPulled(entry.name.clone())
        } else if name::on_hub(word).is_some() {
            StoreError::NotPulled(word.to_owned())
        } else if Path::new(word).is_dir() {
            StoreError::IsFolder(word.into())
        } else if name::looks_like_path(word) {
            StoreError::NoFile(word.into())
        } else {
            let installed = self.installed().unwrap_or_default();
            let names = installed.iter().map(|model| model.manifest.name.as_str());
            let names = names.chain(catalog.entries().iter().map(|entry| entry.name.as_str()));
            StoreError::Unknown { word: word.to_owned(), nearest: name::nearest(word, names) }
        }
    }
}

impl ModelPaths {
    fn of(home: &Home, slug: &str) -> Self {
        let [model, download, lock] = ["models", "downloads", "locks"].map(|area| home.join(area).join(slug));
        Self { model, download, lock }
    }

    /// Takes the model's lock, or returns `None` if another process holds it. The operating system releases the lock
    /// however its holder exits.
    fn try_lock(&self) -> Result<Option<FileLock>, StoreError> {
        let lock = || {
            self.lock.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            FileLock::try_exclusive(File::create(&self.lock)?)
        };
        lock().map_err(StoreError::at(&self.lock))
    }
}

fn in_place(path: &Path) -> ModelFile {
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    // llama.cpp finds the other parts of a split model from the first, and refuses to start from another.
    let first = claw_gguf::parts(&file).into_iter().next().map(|first| path.with_file_name(first));
    let path = first.filter(|first| first.exists()).unwrap_or_else(|| path.to_owned());
    let is_gguf = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gguf"));
    let name = if is_gguf { path.file_stem() } else { path.file_name() };
    ModelFile { name: name.unwrap_or_default().to_string_lossy().into_owned(), path, ..ModelFile::default() }
}

fn remove_folder(folder: &Path) -> Result<(), StoreError> {
    match std::fs::remove_dir_all(folder) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(StoreError::at(folder)(error)),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::manifest::Manifest;
    use super::*;

    fn store_with(models: &[(&str, &str)]) -> (tempfile::TempDir, Store) {
        let home = tempfile::tempdir().unwrap();
        let store = Store::new(&Home::at(home.path()));
        for &(name, origin) in models {
            let folder = store.paths(name).unwrap().model;
            let (name, source, files) = (name.into(), origin.into(), vec!["m.gguf".into()]);
            let quant = Some("Q8_0".into());
            let origin = origin.into();
            let manifest = Manifest { name, origin, source, quant, files, bytes: 4, ..Manifest::default() };
            std::fs::create_dir_all(&folder).unwrap();
            manifest.write(&folder).unwrap();
            std::fs::write(folder.join("m.gguf"), "GGUF").unwrap();
        }
        (home, store)
    }

    #[test]
    fn a_pulled_model_comes_with_what_the_catalog_knows() {
        let repository = "hf.co/unsloth/Qwen3-8B-GGUF";
        let (_home, store) = store_with(&[("qwen3:4b", "qwen3:4b"), ("big", "qwen3:8b"), (repository, repository)]);
        for word in ["QWEN3:4b", "qwen3", "big", "https://huggingface.co/unsloth/Qwen3-8B-GGUF:q8_0"] {
            let model = store.locate(word).unwrap();
            assert_eq!((model.family.as_deref(), model.sampling.top_k), (Some("qwen3"), Some(20)), "{word}");
            assert!(model.path.is_file());
        }
    }

    #[test]
    fn a_model_from_an_older_bundle_gets_the_sampling_for_thinking() {
        let (_home, store) = store_with(&[("qwen3:4b", "qwen3:4b")]);
        let Installed { mut manifest, folder } = store.require("qwen3:4b").unwrap();
        manifest.entry = Some(toml::from_str("name = 'qwen3:4b'\nsampling = { temperature = 0.7 }").unwrap());
        manifest.write(&folder).unwrap();
        let settings = store.locate("qwen3:4b").unwrap().settings(&store.home, crate::Settings::default());
        let Sampling { temperature, top_p, top_k, .. } = settings.thinking_sampling.unwrap();
        assert_eq!((temperature, top_p, top_k), (Some(0.6), Some(0.95), Some(20)));
        assert_eq!(settings.sampling.temperature, Some(0.7));
    }

    #[test]
    fn a_word_that_finds_no_model_is_told_the_next_step() {
        let (home, store) = store_with(&[("qwen3:4b", "qwen3:4b"), ("qwen3:8b", "qwen3:8b"), ("cut", "hf.co/a/b")]);
        std::fs::write(store.locate("cut").unwrap().path, "GG").unwrap();
        for (word, advice) in [
            ("smollm3", "`claw pull smollm3:3b`"),
            ("hf.co/a/c", "`claw pull hf.co/a/c`"),
            ("qwne3:4b", "did you mean qwen3:4b?"),
            ("qwen3", "qwen3:4b, qwen3:8b"),
            ("models/gone.gguf", "no file models/gone.gguf"),
            (home.path().to_str().unwrap(), "is a folder"),
            ("cut", "`claw pull hf.co/a/b --name cut --quant Q8_0`"),
            ("", "claw list --all"),
        ] {
            let error = store.locate(word).unwrap_err().to_string();
            assert!(error.contains(advice), "{word}: {error}");
        }
    }

    #[test]
    fn a_file_is_used_in_place_from_its_first_part() {
        let (home, store) = store_with(&[]);
        let parts = ["My model-00001-of-00002.gguf", "My model-00002-of-00002.gguf"].map(|file| home.path().join(file));
        parts.iter().for_each(|part| std::fs::write(part, "GGUF").unwrap());
        let model = store.locate(parts[1].to_str().unwrap()).unwrap();
        assert_eq!((model.name.as_str(), &model.path, model.source), ("My model-00001-of-00002", &parts[0], None));
    }

    #[test]
    fn model_names_are_distinguished_from_prompts() {
        let (_home, store) = store_with(&[("mine", "/somewhere")]);
        assert!(["Mine", "qwen3:4b", "qwen3", "hf.co/a/b"].iter().all(|word| store.knows(word)));
        assert!(!["hello", "what is qwen3:4b?", "hf.co/a/b is what?", ".."].iter().any(|word| store.knows(word)));
    }

    #[test]
    fn a_damaged_manifest_hides_no_other_model_and_can_be_removed() {
        let (_home, store) = store_with(&[("good", "/a"), ("bad", "/b")]);
        std::fs::write(store.paths("bad").unwrap().model.join("manifest.toml"), "version = 3").unwrap();
        assert_eq!(store.installed().unwrap().len(), 1);
        assert!(store.locate("bad").unwrap_err().to_string().contains("update claw"));
        store.remove("bad").unwrap();
        assert_eq!(store.survey().unwrap().len(), 1);
    }
}
