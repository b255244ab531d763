//! The workspace: the folder that the file tools work in and cannot leave.

mod boundary;
mod context;
mod file_version;
mod overview;
mod paths;
mod reading;
mod repository;
mod search;
mod snapshot;
mod storage;
mod unsaved;
mod walk;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use cap_std::fs::{Dir, File};

use super::budget::Budget;
use super::changes::Editor;
use super::secrets::{Guard, Secrets};
use super::{SenseModels, Terminals, ToolError};
pub use boundary::Access;
use boundary::Boundary;
use claw_content::index::Embedding;
use claw_home::{Database, Home, HomeError};
use claw_util::os;
use context::ContextFinder;
pub use file_version::FileVersion;
pub use overview::listing;
use paths::Paths;
pub(crate) use reading::Reader;
pub use repository::Repository;
use search::SearchIndex;
pub use snapshot::{Snapshot, is_cache_name};
pub use storage::Storage;
use unsaved::Unsaved;
pub use walk::Walk;

/// Minimum similarity, from 0 to 1, for an existing name to be suggested in place of a missing one.
const MIN_LIKENESS: f64 = 0.6;
const MAX_NEAR_MATCHES: usize = 3;

/// A handle to the workspace folder. Files are opened through it, so not even a race condition can lead outside.
#[derive(Debug, Clone)]
pub struct Workspace {
    root: Arc<Path>,
    dir: Arc<Dir>,
    boundary: Arc<Boundary>,
    journal: Arc<Storage>,
    secrets: Arc<Mutex<Guard>>,
    search: Arc<search::Search>,
    sense_models: Option<Arc<dyn SenseModels>>,
    terminals: Arc<Terminals>,
    unsaved: Arc<unsaved::Copies>,
    /// A file that the tools cannot see. They can see the files in `fixed`, but cannot change them.
    hidden: Option<&'static str>,
    fixed: Arc<BTreeSet<String>>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot work in {path}: {cause}; start claw in a folder that you can read")]
pub struct WorkspaceError {
    path: PathBuf,
    cause: io::Error,
}

/// The result of looking up a path. Each variant holds a path relative to the workspace root, without symlinks. The
/// root itself is `.`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Found {
    File(String),
    Folder(String),
    /// The requested path does not exist, and this is the only file with the same base name.
    SameNameElsewhere(String),
    Missing(String),
}

impl Workspace {
    pub fn open(path: &Path) -> Result<Self, WorkspaceError> {
        let open = || {
            let root = path.canonicalize()?;
            let dir = Dir::open_ambient_dir(&root, cap_std::ambient_authority())?;
            Ok(Self {
                boundary: Arc::new(Boundary::new(&root, std::env::home_dir(), None)),
                root: root.into(),
                dir: Arc::new(dir),
                journal: Arc::new(Storage::Temporary(OnceLock::new())),
                secrets: Arc::default(),
                search: Arc::default(),
                sense_models: None,
                terminals: Arc::default(),
                unsaved: Arc::default(),
                hidden: None,
                fixed: Arc::default(),
            })
        };
        open().map_err(|cause| WorkspaceError { path: path.to_owned(), cause })
    }

    /// Keeps the tools out of claw's `home` folder, whether or not it exists yet.
    #[must_use]
    pub fn excluding_home(self, home: &Home) -> Self {
        let home = home.join("");
        let real =
            home.ancestors().find_map(|part| Some(part.canonicalize().ok()?.join(home.strip_prefix(part).ok()?)));
        let (users, claws) = (self.boundary.home.clone(), real.unwrap_or(home).components().collect());
        self.with_homes(users, Some(claws))
    }

    /// Gives a copy of a workspace the same protected home folders as the `original`.
    pub(super) fn within_boundary_of(self, original: &Self) -> Self {
        self.with_homes(original.boundary.home.clone(), original.boundary.claws_home.clone())
    }

    pub(super) fn with_homes(self, users: Option<PathBuf>, claws: Option<PathBuf>) -> Self {
        Self { boundary: Arc::new(Boundary::new(&self.root, users, claws)), ..self }
    }

    /// Stores the journal in `home`. If the database could not be opened, every change to the workspace is refused.
    #[must_use]
    pub fn journaled(self, home: &Home, database: Result<&Database, &HomeError>) -> Self {
        let storage = match database {
            Ok(database) => Storage::Home(home.clone(), database.clone()),
            Err(error) => Storage::Unusable(error.to_string()),
        };
        Self { journal: Arc::new(storage), ..self }
    }

    /// Hides the `hidden` file from the tools, and forbids them to change the `fixed` files.
    #[must_use]
    pub fn with_protected_paths(self, hidden: &'static str, fixed: BTreeSet<String>) -> Self {
        Self { hidden: Some(hidden), fixed: Arc::new(fixed), ..self }
    }

    pub(super) fn hides(&self, path: &str) -> bool {
        self.hidden.is_some_and(|hidden| hidden.eq_ignore_ascii_case(path))
    }

    /// Lets the tools read scans, images and recordings with these models.
    #[must_use]
    pub fn with_sense_models(self, models: Option<Arc<dyn SenseModels>>) -> Self {
        Self { sense_models: models, ..self }
    }

    pub(crate) fn sense_models(&self) -> Option<&dyn SenseModels> {
        self.sense_models.as_deref()
    }

    /// Stores the index and large tables in the `cache` folder, and enables semantic search if an embedding model is
    /// given.
    #[must_use]
    pub fn indexed(self, cache: Option<PathBuf>, embedding: Option<Arc<dyn Embedding>>) -> Self {
        Self { search: Arc::new(search::Search::new(cache, embedding)), ..self }
    }

    pub fn paths(&self) -> Paths<'_> {
        Paths { workspace: self }
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader { workspace: self }
    }

    pub fn index(&self) -> SearchIndex<'_> {
        SearchIndex { workspace: self, search: &self.search }
    }

    pub fn context(&self) -> ContextFinder<'_> {
        ContextFinder { workspace: self }
    }

    pub fn editor(&self) -> Editor<'_> {
        Editor { workspace: self }
    }

    pub fn secrets(&self) -> Secrets<'_> {
        Secrets { workspace: self, guard: &self.secrets }
    }

    pub fn unsaved(&self) -> Unsaved<'_> {
        Unsaved { workspace: self, copies: &self.unsaved }
    }

    pub fn terminals(&self) -> &Terminals {
        &self.terminals
    }

    pub(super) fn storage(&self) -> &Storage {
        &self.journal
    }

    pub(super) fn boundary(&self) -> &Boundary {
        &self.boundary
    }

    /// Returns the key that identifies this workspace in the database.
    pub fn key(&self) -> String {
        self.root.to_string_lossy().into_owned()
    }

    /// Returns the current version of the file at a resolved path, or `None` if its metadata cannot be read.
    pub fn file_version(&self, path: &str) -> Option<FileVersion> {
        let facts = self.unsaved().open(path).map_or_else(|| self.dir.metadata(path), |copy| copy.metadata());
        facts.ok().map(|facts| FileVersion::of(&facts))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Looks up a path as a model wrote it. If it does not exist, looks for a file with the same name elsewhere.
    pub fn find(&self, path: &str) -> Result<Found, ToolError> {
        Ok(match self.paths().resolve(path)? {
            Found::Missing(path) => self.only_namesake(&path).map_or(Found::Missing(path), Found::SameNameElsewhere),
            found => found,
        })
    }

    pub(super) fn dir(&self) -> &Dir {
        &self.dir
    }

    /// Returns the resolved path of a file. Fails if the path is a folder or does not exist.
    pub(super) fn existing_file(&self, path: &str) -> Result<String, ToolError> {
        match self.paths().resolve(path)? {
            Found::File(path) => Ok(path),
            Found::Folder(path) => Err(ToolError::Folder(path)),
            Found::SameNameElsewhere(path) | Found::Missing(path) => Err(self.missing(path)),
        }
    }

    /// Builds the error for a path that does not exist, suggesting the files and folders with the most similar names.
    pub(super) fn missing(&self, path: String) -> ToolError {
        let wanted = base_name(&path).to_lowercase();
        let files: Vec<String> = Walk::new(self, ".", Budget::short()).collect();
        let mut folders: Vec<&str> = files.iter().filter_map(|file| Some(file.rsplit_once('/')?.0)).collect();
        folders.dedup();
        let mut near: Vec<(f64, &str)> = (files.iter().map(String::as_str).chain(folders))
            .map(|known| (likeness(&wanted, &base_name(known).to_lowercase()), known))
            .filter(|&(likeness, _)| likeness >= MIN_LIKENESS)
            .collect();
        near.sort_by(|a, b| b.0.total_cmp(&a.0));
        let near = near.iter().take(MAX_NEAR_MATCHES).map(|&(_, known)| known.to_owned()).collect();
        ToolError::Missing { path, near }
    }

    /// Opens a regular file by its resolved path.
    pub(super) fn open_file(&self, path: &str) -> Result<File, ToolError> {
        self.secrets().check_released(path)?;
        self.open_unseen(path)
    }

    /// Opens a regular file without the check for secrets. Use it only if the file's text is not sent to a model.
    pub(super) fn open_unseen(&self, path: &str) -> Result<File, ToolError> {
        let failed = |cause| ToolError::io(path, &cause);
        if self.boundary.access(&self.root.join(path)) == Access::Closed {
            return Err(ToolError::Private(path.to_owned()));
        } else if !self.dir.metadata(path).map_err(failed)?.is_file() {
            return Err(ToolError::Special(path.to_owned()));
        }
        self.unsaved().open(path).map_or_else(|| os::open_at_once(&self.dir, Path::new(path)).map_err(failed), Ok)
    }

    /// Opens a regular file by an unresolved path, as a user wrote it.
    pub fn open_as_named(&self, path: &str) -> Result<File, ToolError> {
        self.open_file(&self.existing_file(path)?)
    }

    /// Returns the only file that has this path's base name, if there is exactly one. Letter case matters only if it
    /// tells two files apart.
    fn only_namesake(&self, path: &str) -> Option<String> {
        let name = base_name(path);
        let folded = name.to_lowercase();
        let mut walk = Walk::new(self, ".", Budget::short());
        let mut namesakes: Vec<String> =
            walk.by_ref().filter(|file| base_name(file).to_lowercase() == folded).collect();
        if namesakes.len() > 1 {
            namesakes.retain(|file| base_name(file) == name);
        }
        // An incomplete walk cannot rule out a second file with that name.
        if namesakes.len() == 1 && walk.is_complete() { self.file_behind(&namesakes[0]) } else { None }
    }

    /// Returns the resolved path of the file that `path` is or links to, if that file is inside the workspace.
    pub(super) fn file_behind(&self, path: &str) -> Option<String> {
        match self.paths().resolve(path) {
            Ok(Found::File(target)) => Some(target),
            _ => None,
        }
    }
}

pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Returns the similarity of two file names, from 0 to 1. The stems dominate, since a shared `.txt` says little, and
/// the whole name breaks ties.
fn likeness(wanted: &str, known: &str) -> f64 {
    fn stem(name: &str) -> &str {
        name.rsplit_once('.').map(|(stem, _)| stem).filter(|stem| !stem.is_empty()).unwrap_or(name)
    }
    let alike = strsim::normalized_damerau_levenshtein;
    0.9 * alike(stem(wanted), stem(known)) + 0.1 * alike(wanted, known)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Scratch;

    #[test]
    fn a_missing_path_is_elsewhere_only_when_one_file_has_its_name() {
        let scratch = Scratch::with(&[("docs/README.md", ""), ("a/mod.rs", ""), ("b/mod.rs", "")]);
        let find = |path| scratch.workspace.find(path).unwrap();
        assert_eq!(find("src/README.md"), Found::SameNameElsewhere("docs/README.md".into()));
        assert_eq!(find("readme.md"), Found::SameNameElsewhere("docs/README.md".into()));
        assert_eq!(find("./mod.rs"), Found::Missing("mod.rs".into()));
    }

    #[test]
    fn a_missing_file_names_near_matches() {
        let scratch = Scratch::with(&[("config.yaml", ""), ("data/notes.txt", ""), ("other.txt", "")]);
        let error = |path| scratch.workspace.existing_file(path).unwrap_err().to_string();
        assert_eq!(error("note.txt"), "note.txt does not exist. Similar: data/notes.txt");
        assert_eq!(error("config.json"), "config.json does not exist. Similar: config.yaml");
        assert_eq!(error("Data2"), "Data2 does not exist. Similar: data");
        assert_eq!(error("budget.txt"), "budget.txt does not exist. Tell the user, unless another file is meant.");
    }

    #[test]
    fn a_workspace_that_is_not_there_is_named() {
        let scratch = Scratch::with(&[]);
        assert!(Workspace::open(&scratch.path("gone")).unwrap_err().to_string().contains("gone"));
    }
}
