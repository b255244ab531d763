//! Skills, which are instructions for particular kinds of work. claw picks one by its name and description, so the
//! others cost no tokens.

mod document;
mod install;

use std::path::{Path, PathBuf};

use document::Document;
pub use install::{install, remove};

use super::start_of;
use claw_content::words::keywords;
use claw_home::{Home, HomeError, read_text};

pub const FOLDER: &str = "skills";
const FILE: &str = "SKILL.md";
/// Maximum size of a skill's body in a prompt.
pub const MAX_BODY_BYTES: usize = 5000;
/// Words that matching ignores, since in a description they say when to use a skill and not what it does.
const FILLER: &str = "ask user skill help whenever someone something mention request work";

pub struct Skills {
    /// The skills that could be read, sorted by name.
    pub all: Vec<Skill>,
    /// One message for each skill that was skipped, with its path and what is wrong.
    pub faults: Vec<String>,
}

pub struct Skill {
    pub name: String,
    pub description: String,
    pub is_enabled: bool,
    /// The skill's folder, or its file if it is a single Markdown file.
    pub path: PathBuf,
    body: String,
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

impl Skills {
    pub fn of(home: &Home) -> Result<Self, HomeError> {
        let (disabled, mut skills) = (home.config()?.skills.disabled, Self { all: Vec::new(), faults: Vec::new() });
        for path in entries(&home.join(FOLDER)).into_iter().filter(|path| path.is_dir() || is_markdown(path)) {
            match Skill::read(&path) {
                Ok((skill, _)) => {
                    let is_enabled = !disabled.iter().any(|name| name.eq_ignore_ascii_case(&skill.name));
                    skills.all.push(Skill { is_enabled, ..skill });
                }
                Err(error) => skills.faults.push(error.to_string()),
            }
        }
        Ok(skills)
    }

    /// Returns the skills that match any word of the query, best first.
    pub fn search(&self, query: &str) -> Vec<&Skill> {
        self.ranked(query).into_iter().map(|(_, skill)| skill).collect()
    }

    /// Returns the enabled skill that best matches a goal. It has to match two keywords, its own name, or half of the
    /// keywords of a short goal.
    pub fn relevant_to(&self, goal: &str) -> Option<&Skill> {
        let enough = keywords(goal).len().div_ceil(2).min(2);
        self.ranked(goal)
            .into_iter()
            .find(|&(score, skill)| skill.is_enabled && score >= enough)
            .map(|(_, skill)| skill)
    }

    fn ranked(&self, text: &str) -> Vec<(usize, &Skill)> {
        let filler = keywords(FILLER);
        let wanted: Vec<_> = keywords(text).into_iter().filter(|word| !filler.contains(word)).collect();
        // Words are compared by their first six letters, so that "translate" finds "translating".
        let stem = |word: &String| word.chars().take(6).collect::<String>();
        let wanted: std::collections::HashSet<_> = wanted.iter().map(stem).collect();
        let score = |skill: &Skill| {
            let (name, all) = (keywords(&skill.name), keywords(&format!("{} {}", skill.name, skill.description)));
            let shared: std::collections::HashSet<_> =
                all.iter().map(stem).filter(|word| wanted.contains(word)).collect();
            shared.len() + 2 * usize::from(!name.is_empty() && name.iter().all(|word| shared.contains(&stem(word))))
        };
        let mut ranked: Vec<_> = self.all.iter().map(|skill| (score(skill), skill)).filter(|it| it.0 > 0).collect();
        ranked.sort_by_key(|&(score, _)| std::cmp::Reverse(score));
        ranked
    }
}

pub fn enable(home: &Home, name: &str, is_enabled: bool) -> Result<(), SkillError> {
    let skill = Skills::of(home)?.all.into_iter().find(|skill| skill.name.eq_ignore_ascii_case(name));
    Ok(list_as(home, &skill.ok_or_else(|| SkillError::Unknown(name.to_owned()))?.name, is_enabled)?)
}

fn list_as(home: &Home, name: &str, is_enabled: bool) -> Result<(), HomeError> {
    let writer = home.settings_writer()?;
    let mut disabled = home.config()?.skills.disabled;
    disabled.retain(|other| !other.eq_ignore_ascii_case(name));
    disabled.extend((!is_enabled).then(|| name.to_owned()));
    writer.set("skills.disabled", (!disabled.is_empty()).then(|| toml::Value::from(disabled).to_string()).as_deref())
}

impl Skill {
    /// Reads a skill, and also returns the name in its front matter, if any.
    fn read(path: &Path) -> Result<(Self, Option<String>), SkillError> {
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

fn name_of(path: &Path) -> String {
    if path.is_dir() { path.file_name() } else { path.file_stem() }.unwrap_or_default().to_string_lossy().into_owned()
}

/// Returns a folder's entries, sorted and without hidden files.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> =
        entries.filter(|it| !it.file_name().to_string_lossy().starts_with('.')).map(|it| it.path()).collect();
    paths.sort();
    paths
}

fn main_file(folder: &Path) -> Option<PathBuf> {
    entries(folder)
        .into_iter()
        .find(|path| path.is_file() && path.file_name().is_some_and(|it| it.eq_ignore_ascii_case(FILE)))
}

fn is_markdown(path: &Path) -> bool {
    path.is_file() && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
}
