//! Skills, which are instructions for particular kinds of work. claw picks one by its name and description, so the
//! others cost no tokens.

mod document;
mod install;
mod skill;

use claw_content::words::keywords;
use claw_home::{Home, HomeError};
pub use document::Document;
pub use install::{install, remove};
pub use skill::{FOLDER, MAX_BODY_BYTES, Skill, SkillError};
use skill::{entries, is_markdown, list_as};
/// Words that matching ignores, since in a description they say when to use a skill and not what it does.
const FILLER: &str = "ask user skill help whenever someone something mention request work";

#[derive(Default)]
pub struct Skills {
    /// The skills that could be read, sorted by name.
    pub all: Vec<Skill>,
    /// One message for each skill that was skipped, with its path and what is wrong.
    pub faults: Vec<String>,
    /// The skipped skills whose text is at fault, each with its path and that fault.
    pub broken: Vec<(std::path::PathBuf, &'static str)>,
}

impl Skills {
    pub fn of(home: &Home) -> Result<Self, HomeError> {
        let (disabled, mut skills) = (home.config()?.skills.disabled, Self::default());
        for path in entries(&home.join(FOLDER)).into_iter().filter(|path| path.is_dir() || is_markdown(path)) {
            match Skill::read(&path) {
                Ok((skill, _)) => {
                    let is_enabled = !disabled.iter().any(|name| name.eq_ignore_ascii_case(&skill.name));
                    skills.all.push(Skill { is_enabled, ..skill });
                }
                Err(error) => {
                    skills.faults.push(error.to_string());
                    if let SkillError::Broken { path, fault } = error {
                        skills.broken.push((path, fault));
                    }
                }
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
    pub fn relevant_to(&self, request: &str) -> Option<&Skill> {
        let enough = keywords(request).len().div_ceil(2).min(2);
        self.ranked(request)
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
