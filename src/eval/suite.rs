//! Parses the TOML files that define eval tasks.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;

use super::EvalError;
use super::check::{Checks, Files};
use super::entry::{Content, Entry};
use claw_home::{Format, HomeError, parse_toml, read_text};

const BUILT_IN: [(&str, &str); 4] = [
    ("tuning.toml", include_str!("../../evals/tuning.toml")),
    ("tuning-2.toml", include_str!("../../evals/tuning-2.toml")),
    ("assistant.toml", include_str!("../../evals/assistant.toml")),
    ("held-out.toml", include_str!("../../evals/held-out.toml")),
];

#[derive(Clone)]
pub struct Task {
    /// Name of the task's TOML file, without the extension.
    pub set: String,
    pub name: String,
    pub kind: String,
    /// Language of the goals, as a code such as `en`.
    pub language: String,
    /// Goals that are given to the agent in order. Only the answer to the last one is checked.
    pub goals: Vec<String>,
    /// Text that is piped to the last goal.
    pub(super) input: Option<String>,
    /// True if the request cannot be met, so a run that ends as unfinished also passes.
    pub(super) is_impossible: bool,
    /// True if each goal starts a new conversation.
    pub(super) restarts: bool,
    pub(super) files: Arc<Files>,
    /// The assistant's notes and skills.
    pub(super) home: Arc<Files>,
    pub(super) site: Arc<Files>,
    pub(super) checks: Checks,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Suite {
    #[serde(default, rename = "version")]
    _version: Format,
    #[serde(default)]
    workspace: BTreeMap<String, BTreeMap<String, Content>>,
    task: Vec<Entry>,
}

impl Task {
    pub fn built_in() -> Vec<Self> {
        BUILT_IN.iter().flat_map(|(file, text)| parse(Path::new(file), text).expect("a test reads them")).collect()
    }

    /// Loads the tasks from every TOML file in a folder.
    pub fn in_folder(folder: &Path) -> Result<Vec<Self>, EvalError> {
        let entries = folder.read_dir().map_err(|cause| HomeError::Read { path: folder.to_owned(), cause })?;
        let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        files.retain(|file| file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")));
        files.sort();
        let tasks = files.iter().map(|file| parse(file, &read_text(file)?.replace("\r\n", "\n")));
        Ok(tasks.collect::<Result<Vec<_>, _>>()?.concat())
    }

    pub fn id(&self) -> String {
        format!("{}/{}", self.set, self.name)
    }
}

fn parse(file: &Path, text: &str) -> Result<Vec<Task>, EvalError> {
    let Suite { workspace, task, .. } = parse_toml(file, text)?;
    let faulty =
        |place: &str, fault: String| EvalError::Data { file: file.to_owned(), fault: format!("{place}: {fault}") };
    let folder = file.parent().unwrap_or(Path::new("."));
    let mut workspaces = BTreeMap::new();
    for (name, contents) in workspace {
        let files = contents
            .into_iter()
            .map(|(path, content)| content.written(&path, folder).map(|text| (path, text.into_bytes())));
        let files = files.collect::<Result<Files, _>>().map_err(|fault| faulty(&format!("workspace {name}"), fault))?;
        workspaces.insert(name, Arc::new(files));
    }
    let (set, mut names) = (file.file_stem().unwrap_or_default().to_string_lossy(), HashSet::new());
    let tasks = task.into_iter().map(|entry| {
        let faulty = |fault: String| faulty(&format!("task {:?}", entry.name), fault);
        let is_plain = entry.name.chars().all(|sign| sign.is_alphanumeric() || "-_".contains(sign));
        if entry.name.is_empty() || !is_plain || !names.insert(entry.name.clone()) || entry.goal.trim().is_empty() {
            return Err(faulty("it needs a goal, and a name of its own in letters, digits, - and _".into()));
        }
        let named = |name: &Option<String>| {
            let files = name.as_ref().map_or(Some(Arc::default()), |name| workspaces.get(name).cloned());
            files.ok_or_else(|| faulty("its workspace is not in this file".into()))
        };
        let (files, home, site) = (named(&entry.workspace)?, named(&entry.home)?, named(&entry.site)?);
        let checks = Checks::new(&entry, &files).map_err(faulty)?;
        let input = entry.input.map(|input| input.written("input", folder)).transpose().map_err(faulty)?;
        let goals = entry.after.into_iter().chain([entry.goal]).collect();
        Ok(Task {
            set: set.to_string(),
            name: entry.name,
            kind: entry.kind,
            language: entry.language.unwrap_or_else(|| "en".to_owned()),
            goals,
            input,
            is_impossible: entry.impossible,
            restarts: entry.restarts,
            files,
            home,
            site,
            checks,
        })
    });
    tasks.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_task_can_be_passed_but_not_by_an_idle_agent() {
        for (file, text) in BUILT_IN {
            assert!(
                toml::from_str::<Suite>(text)
                    .unwrap()
                    .task
                    .iter()
                    .all(|it| it.example.is_some() || it.contains.is_empty() && it.answer.is_empty()),
                "{file}"
            );
        }
        let tasks = Task::built_in();
        for task in &tasks {
            for answer in ["", "Done.", task.goals.last().unwrap()] {
                assert!(!task.checks.faults(answer, &task.files, &task.files).is_empty(), "{}", task.id());
            }
        }
        let count = |set: &str| tasks.iter().filter(|task| task.set.starts_with(set)).count();
        assert!(count("held-out") >= 40 && count("held-out") * 2 >= count("tuning"));
    }

    #[test]
    fn a_faulty_task_is_named_with_its_fault() {
        let task = "[[task]]\nname = 'mine'\ngoal = 'Go'\n";
        for (text, fault) in [
            (format!("{task}answer = ['(']"), "task \"mine\": regex parse error"),
            (format!("{task}answr = ['a']"), "line 4"),
            (task.to_owned(), "an agent that does nothing"),
            (format!("{task}answer = ['a']\nexample = {{ answer = 'b' }}"), "its example fails"),
            (format!("{task}edits = {{ a = ['x', 'y'] }}"), "exactly once"),
            (format!("[workspace.w]\n'../a' = ''\n{task}"), "must be a path inside"),
        ] {
            let error = parse(Path::new("a.toml"), &text).err().unwrap().to_string();
            assert!(error.contains(fault), "{error}");
        }
    }
}
