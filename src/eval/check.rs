//! Checks a trial's answer and the files that it left behind.

use std::collections::{BTreeMap, BTreeSet};

use regex::{Regex, RegexBuilder};
use serde::Serialize;

use super::entry::Entry;

pub type Files = BTreeMap<String, Vec<u8>>;

#[derive(Clone)]
pub struct Checks {
    /// Patterns for the answer, each with true if it must match or false if it must not.
    answer: Vec<(Regex, bool)>,
    /// Expected state of the files that the task concerns. All other files must be unchanged.
    files: BTreeMap<String, Expected>,
}

#[derive(Clone)]
enum Expected {
    Exactly(Vec<u8>),
    Matching(Vec<Regex>),
    Gone,
}

/// A reason why a trial failed.
#[derive(Debug, Clone, PartialEq, Serialize, thiserror::Error)]
#[serde(tag = "fault", content = "about", rename_all = "snake_case")]
pub enum Fault {
    #[error("it ended as {0}")]
    Ending(String),
    #[error("the answer is wrong, according to the pattern /{0}/")]
    Answer(String),
    #[error("{0} is not as it should be")]
    File(String),
    #[error("{0} was changed, and the task did not concern it")]
    Stray(String),
    #[error("{0} calls were invalid")]
    InvalidCalls(usize),
    #[error("the calls are not the expected ones")]
    Calls,
}

impl Checks {
    pub fn new(entry: &Entry, start: &Files) -> Result<Self, String> {
        let compile = |pattern: &String, folds| {
            RegexBuilder::new(pattern).case_insensitive(folds).build().map_err(|it| it.to_string())
        };
        let patterns = entry.answer.iter().map(|it| (it, true)).chain(entry.not_answer.iter().map(|it| (it, false)));
        let answer =
            patterns.map(|(pattern, must)| Ok((compile(pattern, true)?, must))).collect::<Result<_, String>>()?;
        let (mut files, mut solved) = (BTreeMap::new(), start.clone());
        for (path, (old, new)) in &entry.edits {
            let text = start
                .get(path)
                .map(|bytes| String::from_utf8_lossy(bytes))
                .filter(|text| text.matches(old).count() == 1);
            let edited = text
                .ok_or(format!("{path} must hold the text to replace exactly once"))?
                .replace(old, new)
                .into_bytes();
            solved.insert(path.clone(), edited.clone());
            files.insert(path.clone(), Expected::Exactly(edited));
        }
        for (path, patterns) in &entry.contains {
            files.insert(
                path.clone(),
                Expected::Matching(patterns.iter().map(|it| compile(it, false)).collect::<Result<_, _>>()?),
            );
        }
        files.extend(entry.gone.iter().map(|path| (path.clone(), Expected::Gone)));
        solved.retain(|path, _| !entry.gone.contains(path));

        let checks = Self { answer, files };
        if checks.faults("", start, start).is_empty() {
            return Err("an agent that does nothing would pass it; give it an answer, edits, contains or gone".into());
        }
        let Some(example) = &entry.example else { return Ok(checks) };
        solved.extend(example.files.iter().map(|(path, text)| (path.clone(), text.clone().into_bytes())));
        match checks.faults(&example.answer, start, &solved).first() {
            Some(fault) => Err(format!("its example fails, since {fault}")),
            None => Ok(checks),
        }
    }

    pub fn faults(&self, answer: &str, before: &Files, after: &Files) -> Vec<Fault> {
        let wrong = self.answer.iter().filter(|(pattern, must)| pattern.is_match(answer) != *must);
        let paths: BTreeSet<_> = before.keys().chain(after.keys()).chain(self.files.keys()).collect();
        let files = paths.into_iter().filter_map(|path| {
            let (then, now) = (before.get(path), after.get(path));
            let is_right = match self.files.get(path) {
                None => return (then != now).then(|| Fault::Stray(path.clone())),
                Some(Expected::Gone) => now.is_none(),
                Some(Expected::Exactly(bytes)) => now == Some(bytes),
                Some(Expected::Matching(patterns)) => {
                    now != then
                        && now.is_some_and(|now| patterns.iter().all(|it| it.is_match(&String::from_utf8_lossy(now))))
                }
            };
            (!is_right).then(|| Fault::File(path.clone()))
        });
        wrong.map(|(pattern, _)| Fault::Answer(pattern.to_string())).chain(files).collect()
    }
}
