//! `manifest.toml`, which describes the folder of an installed model.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Entry, StoreError};
use claw_home::{Format, read_toml};

pub const FILE: &str = "manifest.toml";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub version: Format,
    pub name: String,
    /// What was asked for: a catalog name, a repository or a folder.
    pub origin: String,
    /// Where the files came from.
    pub source: String,
    pub quant: Option<String>,
    /// False for a base or embedding model, which never becomes the default.
    pub chat: bool,
    /// The GGUF file, or its parts in order.
    pub files: Vec<String>,
    /// Total size of `files`.
    pub bytes: u64,
    /// Names of the files that hold the model's licence and terms of use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub licences: Vec<String>,
    /// The SHA-256 of each file. It is empty if the claw that installed the model recorded none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sums: BTreeMap<String, String>,
    /// For a model from a bundle, its catalog entry on the machine that exported it.
    pub entry: Option<Entry>,
}

impl Manifest {
    pub fn all_files(&self) -> impl Iterator<Item = &String> {
        self.files.iter().chain(&self.licences)
    }

    pub fn write(&self, folder: &Path) -> Result<(), StoreError> {
        let text = toml::to_string(self).expect("a manifest holds only what TOML can say");
        let path = folder.join(FILE);
        let write = || {
            let mut file = File::create(&path)?;
            file.write_all(text.as_bytes())?;
            file.sync_all()
        };
        write().map_err(StoreError::at(&path))
    }

    pub fn has_quant(&self, quant: &str) -> bool {
        self.quant.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(quant))
    }
}

/// A model in the store.
#[derive(Debug, Clone)]
pub struct Installed {
    pub manifest: Manifest,
    pub(super) folder: PathBuf,
}

impl Installed {
    /// Reads the model in `folder`. Returns `None` if the folder has no manifest.
    pub(super) fn read(folder: PathBuf) -> Result<Option<Self>, StoreError> {
        match read_toml(&folder.join(FILE)) {
            Ok(manifest) => Ok(manifest.map(|manifest| Self { manifest, folder })),
            Err(cause) => Err(StoreError::Manifest { folder, cause: Box::new(cause) }),
        }
    }

    /// Returns the path of the GGUF file, or of its first part.
    pub fn path(&self) -> PathBuf {
        self.folder.join(self.manifest.files.first().map_or("", String::as_str))
    }

    pub fn check_size(&self) -> Result<(), StoreError> {
        let Manifest { name, origin, quant, .. } = &self.manifest;
        let quant = quant.as_ref().map(|quant| format!(" --quant {quant}")).unwrap_or_default();
        let command = match Path::new(origin) {
            _ if self.is_whole() => return Ok(()),
            file if file.is_absolute() && !file.is_dir() => format!("import {origin} --name {name}"),
            _ => format!("pull {origin} --name {name}{quant}"),
        };
        Err(StoreError::Incomplete { name: name.clone(), command })
    }

    /// Whether the files are all there, at their full length.
    pub fn is_whole(&self) -> bool {
        let length = |file: &String| self.folder.join(file).metadata().map(|facts| facts.len()).ok();
        self.manifest.files.iter().map(length).sum::<Option<u64>>() == Some(self.manifest.bytes)
    }
}
