//! `manifest.toml`, which describes the folder of an installed model.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::de::{self, IntoDeserializer};
use serde::{Deserialize, Deserializer, Serialize};

use super::{Entry, Kind, StoreError};
use claw_gguf::Header;
use claw_home::read_toml;

pub const FILE: &str = "manifest.toml";
/// The name under which a manifest is written before it replaces the old one.
pub const DRAFT: &str = "manifest.toml.new";

/// The format of a manifest or a bundle. Format 2 added `kind` and `projector`; format 1 is read, but never written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "i64", into = "i64")]
pub enum Format {
    One,
    #[default]
    Two,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub version: Format,
    pub name: String,
    /// What was asked for: a catalog name, a repository or a folder.
    pub origin: String,
    /// Where the files came from.
    pub source: String,
    pub quant: Option<String>,
    #[serde(alias = "chat", deserialize_with = "kind_or_flag")]
    pub kind: Kind,
    /// The GGUF file, or its parts in order.
    pub files: Vec<String>,
    /// Total size of `files` and the projector.
    pub bytes: u64,
    /// The file with which the model sees images.
    pub projector: Option<Projector>,
    /// True if the source had no projector, so that another pull need not look for one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub text_only: bool,
    /// Names of the files that hold the model's licence and terms of use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub licences: Vec<String>,
    /// The SHA-256 of each file. It is empty if the claw that installed the model recorded none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sums: BTreeMap<String, String>,
    /// For a model from a bundle, its catalog entry on the machine that exported it.
    pub entry: Option<Entry>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Projector {
    pub file: String,
    pub bytes: u64,
}

impl Manifest {
    /// Returns the names of the GGUF files: the weights, and then the projector.
    pub fn ggufs(&self) -> impl Iterator<Item = &String> {
        self.files.iter().chain(self.projector.iter().map(|projector| &projector.file))
    }

    pub fn all_files(&self) -> impl Iterator<Item = &String> {
        self.ggufs().chain(&self.licences)
    }

    /// Returns the size of `files` alone.
    pub fn weight_bytes(&self) -> u64 {
        self.bytes.saturating_sub(self.projector.as_ref().map_or(0, |projector| projector.bytes))
    }

    /// Brings a manifest up to the current format. Format 1 only said whether a model chats, so the kind of any other
    /// is read from its file in `folder`.
    pub(super) fn upgraded(mut self, folder: &Path) -> Self {
        if self.version == Format::One
            && self.kind == Kind::Base
            && let Some(Ok(header)) = self.files.first().map(|file| Header::read(&folder.join(file)))
        {
            self.kind = Kind::of(&header);
        }
        Self { version: Format::Two, ..self }
    }

    pub fn write(&self, folder: &Path) -> Result<(), StoreError> {
        let text = toml::to_string(self).expect("a manifest holds only what TOML can say");
        let (draft, path) = (folder.join(DRAFT), folder.join(FILE));
        // A temporary file would be private, and other users may share the models.
        let write = || {
            let mut file = File::create(&draft)?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            drop(file);
            std::fs::rename(&draft, &path)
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
            Ok(manifest) => {
                Ok(manifest.map(|manifest: Manifest| Self { manifest: manifest.upgraded(&folder), folder }))
            }
            Err(cause) => Err(StoreError::Manifest { folder, cause: Box::new(cause) }),
        }
    }

    /// Returns the path of the GGUF file, or of its first part.
    pub fn path(&self) -> PathBuf {
        self.folder.join(self.manifest.files.first().map_or("", String::as_str))
    }

    pub fn projector_path(&self) -> Option<PathBuf> {
        self.manifest.projector.as_ref().map(|projector| self.folder.join(&projector.file))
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
        let projector = self.manifest.projector.as_ref();
        self.has_weights() && projector.is_none_or(|projector| self.length(&projector.file) == Some(projector.bytes))
    }

    /// Whether the files other than the projector are all there, at their full length.
    pub(super) fn has_weights(&self) -> bool {
        let lengths = self.manifest.files.iter().map(|file| self.length(file));
        lengths.sum::<Option<u64>>() == Some(self.manifest.weight_bytes())
    }

    fn length(&self, file: &str) -> Option<u64> {
        self.folder.join(file).metadata().map(|facts| facts.len()).ok()
    }
}

impl TryFrom<i64> for Format {
    type Error = String;

    fn try_from(number: i64) -> Result<Self, String> {
        match number {
            1 => Ok(Self::One),
            2 => Ok(Self::Two),
            _ => Err(format!("this claw reads formats 1 and 2, not {number}; update claw")),
        }
    }
}

impl From<Format> for i64 {
    fn from(format: Format) -> Self {
        match format {
            Format::One => 1,
            Format::Two => 2,
        }
    }
}

/// Reads `kind`, or format 1's `chat`, which [`Manifest::upgraded`] then refines.
fn kind_or_flag<'de, D: Deserializer<'de>>(input: D) -> Result<Kind, D::Error> {
    match toml::Value::deserialize(input)? {
        toml::Value::Boolean(chats) => Ok(if chats { Kind::Chat } else { Kind::Base }),
        kind => Kind::deserialize(kind.into_deserializer()).map_err(de::Error::custom),
    }
}
