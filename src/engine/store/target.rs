//! Resolves the argument of `claw pull` to a name and a list of sources.

use std::path::Path;

use super::catalog::{Catalog, Source};
use super::{PullOptions, StoreError, name};

#[derive(Debug)]
pub struct Target {
    /// What the model will be called.
    pub name: String,
    /// The model's identity: a catalog name, a repository or a folder.
    pub origin: String,
    pub sources: Vec<Source>,
    /// The quantisation that the user asked for.
    pub asked_quant: Option<String>,
    /// The quantisation that the catalog gives.
    usual_quant: Option<String>,
    /// True if a projector is taken where the source has one.
    pub wants_projector: bool,
    /// The projector's quantisation, if the catalog says that the model has a projector.
    pub projector_quant: Option<String>,
}

impl Target {
    pub fn resolve(word: &str, options: &PullOptions, catalog: &Catalog) -> Result<Self, StoreError> {
        let mut target = match (name::on_hub(word), catalog.matching(word).as_slice()) {
            (_, [entry]) => Self {
                name: entry.name.clone(),
                origin: entry.name.clone(),
                sources: entry.sources.clone(),
                asked_quant: None,
                usual_quant: entry.quant.clone(),
                wants_projector: entry.projector.is_some(),
                projector_quant: entry.projector.clone(),
            },
            (Some(address), _) => Self::on_hub(address).ok_or_else(|| StoreError::BadAddress(word.to_owned()))?,
            _ if Path::new(word).exists() || name::looks_like_path(word) => Self::in_folder(Path::new(word))?,
            (_, []) => {
                let nearest = name::nearest(word, catalog.entries().iter().map(|entry| entry.name.as_str()));
                return Err(StoreError::Unknown { word: word.to_owned(), nearest });
            }
            (_, entries) => {
                let names = entries.iter().map(|entry| entry.name.clone()).collect();
                return Err(StoreError::Ambiguous { word: word.to_owned(), names });
            }
        };
        if let Some(flag) = &options.quant
            && let Some(tag) = target.asked_quant.replace(flag.clone())
            && !tag.eq_ignore_ascii_case(flag)
        {
            return Err(StoreError::TwoQuants(tag, flag.clone()));
        }
        target.name = options.name.clone().unwrap_or(target.name);
        target.wants_projector &= !options.no_projector;
        Ok(target)
    }

    pub fn quant(&self) -> Option<&str> {
        self.asked_quant.as_deref().or(self.usual_quant.as_deref())
    }

    fn on_hub(address: &str) -> Option<Self> {
        let (id, tag) = address.split_once(':').map_or((address, None), |(id, tag)| (id, Some(tag)));
        // `latest` is ollama's name for "no particular tag".
        let quant = tag.filter(|tag| !matches!(*tag, "" | "latest"));
        let name = quant.map_or_else(|| format!("hf.co/{id}"), |quant| format!("hf.co/{id}:{quant}"));
        name::is_repository(id).then(|| Self::single(name, Source::Repository(id.into()), quant))
    }

    fn in_folder(path: &Path) -> Result<Self, StoreError> {
        match path.canonicalize() {
            Ok(folder) if folder.is_dir() => Ok(Self::single(name::of_folder(&folder), Source::Folder(folder), None)),
            Ok(_) => Err(StoreError::IsFile(path.to_owned())),
            Err(_) => Err(StoreError::NoFolder(path.to_owned())),
        }
    }

    pub fn single(name: String, source: Source, quant: Option<&str>) -> Self {
        let asked_quant = quant.map(String::from);
        Self {
            name,
            origin: source.to_string(),
            sources: vec![source],
            asked_quant,
            usual_quant: None,
            wants_projector: true,
            projector_quant: None,
        }
    }
}
