//! One skill, and the files that hold it.

use std::path::{Path, PathBuf};

use super::document::Document;
use crate::text::start_of;
use claw_home::{Home, HomeError, read_text};

pub const FOLDER: &str = "skills";
pub(super) const FILE: &str = "SKILL.md";

/// Maximum size of a skill's body in a prompt.
pub const MAX_BODY_BYTES: usize = 5000;

pub struct Skill {
    pub name: String,
    pub description: String,
    pub is_enabled: bool,
    /// The skill's folder, or its file if it is a single Markdown file.
    pub path: PathBuf,
    pub(super) body: String,
}

#[derive(Debug, thiserror::Error)]
pub enum SkillError {
    #[error("there is no skill {0}; `claw skills list` shows them")]
    Unknown(String),
    #[error("there is a skill {0} already; remove that first")]
    Taken(String),
    #[error("the skill {path} is skipped: {fault}")]
    Broken { path: PathBuf, fault: &'static str },
    #[error("cannot install from {0}: {1}")]
    Source(String, String),
    #[error(transparent)]
    Home(#[from] HomeError),
}

pub(super) fn list_as(home: &Home, name: &str, is_enabled: bool) -> Result<(), HomeError> {
    let writer = home.settings_writer()?;
    let mut disabled = home.config()?.skills.disabled;
    disabled.retain(|other| !other.eq_ignore_ascii_case(name));
    disabled.extend((!is_enabled).then(|| name.to_owned()));
    writer.set("skills.disabled", (!disabled.is_empty()).then(|| toml::Value::from(disabled).to_string()).as_deref())
}

impl Skill {
    /// Reads a skill, and also returns the name in its front matter, if any.
    pub(super) fn read(path: &Path) -> Result<(Self, Option<String>), SkillError> {
        let file = if path.is_dir() { main_file(path) } else { Some(path.to_owned()) };
        let file = file.ok_or_else(|| SkillError::Broken { path: path.to_owned(), fault: "it has no SKILL.md" })?;
        let Document { name, description, body } =
            Document::parse(&read_text(&file)?).map_err(|fault| SkillError::Broken { path: file, fault })?;
        Ok((Self { name: name_of(path), description, is_enabled: true, path: path.to_owned(), body }, name))
    }

    /// Returns the instructions as the model gets them: truncated, and with the location of the skill's other files.
    pub fn instructions(&self) -> String {
        let (body, has_files) = (start_of(&self.body, MAX_BODY_BYTES), entries(&self.path).len() > 1);
        let place = format!("\n(The files that this names are in {}. Use them with shell_run.)", self.path.display());
        format!("{body}{}", if has_files { &place } else { "" })
    }

    pub fn is_cut(&self) -> bool {
        self.body.len() > MAX_BODY_BYTES
    }
}

pub(super) fn name_of(path: &Path) -> String {
    if path.is_dir() { path.file_name() } else { path.file_stem() }.unwrap_or_default().to_string_lossy().into_owned()
}

/// Returns a folder's entries, sorted and without hidden files.
pub(super) fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> =
        entries.filter(|it| !it.file_name().to_string_lossy().starts_with('.')).map(|it| it.path()).collect();
    paths.sort();
    paths
}

pub(super) fn main_file(folder: &Path) -> Option<PathBuf> {
    entries(folder)
        .into_iter()
        .find(|path| path.is_file() && path.file_name().is_some_and(|it| it.eq_ignore_ascii_case(FILE)))
}

pub(super) fn is_markdown(path: &Path) -> bool {
    path.is_file() && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
}
