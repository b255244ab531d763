//! What can go wrong in the store, and what to do about it.

use std::io;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;

use super::Kind;
use super::bundle::BundleError;
use super::hub::HubError;
use super::import::ImportError;
use claw_gguf::GgufError;
use claw_home::HomeError;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0} is not installed; `claw pull {0}` fetches it")]
    NotPulled(String),
    #[error("{0} is not installed; `claw list` shows what is")]
    NotInstalled(String),
    #[error("no {0} model is installed; `claw pull {name}` fetches one", name = .0.suggestion())]
    NoneOfKind(Kind),
    /// `lacking` is an installed model whose projector can be added.
    #[error("no installed model sees images; {}", sight_advice(.lacking.as_deref()))]
    NoneThatSees { lacking: Option<String> },
    #[error("no model is called {word:?}; {}", advice(.nearest.as_deref()))]
    Unknown { word: String, nearest: Option<String> },
    #[error("{word} could be {}; give the whole name", .names.join(", "))]
    Ambiguous { word: String, names: Vec<String> },
    #[error("there is no file {0}; check the path, or name a model from `claw list`")]
    NoFile(PathBuf),
    #[error("there is no folder {0}; check the path, or write hf.co/OWNER/REPO for a repository on the hub")]
    NoFolder(PathBuf),
    #[error("{0} is a folder; name a GGUF file in it, or import it with `claw pull {0}`")]
    IsFolder(PathBuf),
    #[error("{0} is a file; `claw import {0}` installs a GGUF or a bundle, and safetensors are pulled by their folder")]
    IsFile(PathBuf),
    #[error("{0:?} is not an address on the hub; write hf.co/OWNER/REPO or hf.co/OWNER/REPO:QUANT")]
    BadAddress(String),
    #[error("{0:?} cannot be a model's name; start with a letter or digit, and go on with those and . _ - : /")]
    BadName(String),
    #[error("{name} is already the name of {origin}; choose another with --name, or `claw rm {name}` first")]
    NameTaken { name: String, origin: String },
    #[error("the name asks for {0} and --quant for {1}; give only one")]
    TwoQuants(String, String),
    #[error("claw cannot make the quantisation {0}; choose one of {1}")]
    UnknownQuant(String, String),
    #[error("a file of {name} is missing or cut short; `claw {command}` fetches it again")]
    Incomplete { name: String, command: String },
    #[error("{file} of {name} fails its SHA-256 checksum; `claw rm {name}`, and then pull or import it again")]
    Altered { name: String, file: String },
    #[error("{0} does not have the SHA-256 checksum that is its name; let its own program fetch it again")]
    Misnamed(String),
    #[error("{0} is not installed; `claw import {0}` does that")]
    NotInStore(PathBuf),
    #[error("{name} is already the name of {origin}, which is another model; `claw rm {name}` first")]
    Occupied { name: String, origin: String },
    #[error("{cause}; if the file is damaged, delete {folder} and pull the model again")]
    Manifest { folder: PathBuf, cause: Box<HomeError> },
    #[error("another claw is installing {0}; let it finish, or stop it")]
    Busy(String),
    #[error("{0} has no sources; give it some in models.toml")]
    NoSources(String),
    /// A source answered, but does not have the requested model.
    #[error("{place} {lack}")]
    Lacks { place: String, lack: String },
    #[error("cannot pull {name}:{}", .failures.iter().map(|failure| format!("\n  {failure}")).collect::<String>())]
    Unavailable { name: String, failures: Vec<StoreError> },
    #[error(
        "{name} needs about {} of memory, and this machine has {}; choose a smaller model or --quant, \
         or pull it anyway with --force", si(*.needed), si(*.total)
    )]
    Memory { name: String, needed: u64, total: u64 },
    #[error(
        "this needs {} of disk space, and {folder} has {} free; make room, or set CLAW_HOME to a larger disk",
        si(*.needed), si(*.free)
    )]
    Disk { folder: PathBuf, needed: u64, free: u64 },
    #[error("{0} arrived damaged: it fails the hub's SHA-256 checksum or size. Nothing was installed; pull again")]
    Corrupt(String),
    #[error("{file} in {place} is not a GGUF file that claw can read; choose another source or --quant")]
    NotGguf { file: String, place: String },
    #[error("{file} in {place} is {kind}, which cannot run by itself; choose the model that it was made for")]
    Companion { file: String, place: String, kind: &'static str },
    #[error("{file} cannot be this model's projector: {fault}; take the mmproj file that was published with the model")]
    BadProjector { file: PathBuf, fault: String },
    #[error("cannot import {place}: {cause}")]
    Import { place: String, cause: Box<ImportError> },
    #[error("cannot use {path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Bundle(#[from] BundleError),
    #[error(transparent)]
    Gguf(#[from] GgufError),
    #[error(transparent)]
    Hub(#[from] HubError),
    #[error(transparent)]
    Home(#[from] HomeError),
}

impl StoreError {
    /// Whether the hub answered 401, 403 or 404, and no other source has the model.
    pub fn is_refusal(&self) -> bool {
        match self {
            Self::Hub(HubError::Refused { .. }) => true,
            Self::Unavailable { failures, .. } => failures.iter().any(Self::is_refusal),
            _ => false,
        }
    }

    pub(super) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }
}

fn advice(nearest: Option<&str>) -> String {
    match nearest {
        Some(name) => format!("did you mean {name}?"),
        None => "`claw list --all` shows the names".into(),
    }
}

fn sight_advice(lacking: Option<&str>) -> String {
    match lacking {
        Some(name) => format!("`claw pull {name}` adds the projector with which that one does"),
        None => "`claw pull qwen3.5:2b` fetches one that does".into(),
    }
}

fn si(bytes: u64) -> bytesize::Display {
    ByteSize(bytes).display().si()
}
