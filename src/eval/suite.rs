//! Parses the TOML files that define eval tasks.

use std::collections::{BTreeMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use super::EvalError;
use super::check::{Checks, Files};
use claw_home::{Format, HomeError, parse_toml, read_text};

const BUILT_IN: [(&str, &str); 4] = [
    ("tuning.toml", include_str!("../../evals/tuning.toml")),
    ("tuning-2.toml", include_str!("../../evals/tuning-2.toml")),
    ("assistant.toml", include_str!("../../evals/assistant.toml")),
    ("held-out.toml", include_str!("../../evals/held-out.toml")),
];
const MAX_GENERATED_BYTES: usize = 16 << 20;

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

#[derive(Deserialize)]
#[serde(untagged, expecting = "a file's text, a table with `from`, or one with `lines` and `text`")]
enum Content {
    Text(String),
    /// Contents copied from a file, whose path is relative to the TOML file's folder.
    Copied {
        from: PathBuf,
    },
    Lines {
        lines: usize,
        text: String,
        #[serde(default)]
        except: BTreeMap<String, String>,
    },
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Entry {
    name: String,
    workspace: Option<String>,
    home: Option<String>,
    site: Option<String>,
    restarts: bool,
    kind: String,
    language: Option<String>,
    goal: String,
    input: Option<Content>,
    impossible: bool,
    after: Vec<String>,
    pub answer: Vec<String>,
    pub not_answer: Vec<String>,
    pub edits: BTreeMap<String, (String, String)>,
    pub contains: BTreeMap<String, Vec<String>>,
    pub gone: Vec<String>,
    /// A correct outcome, which proves that the checks can be passed.
    pub example: Option<Example>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Example {
    pub answer: String,
    pub files: BTreeMap<String, String>,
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

impl Content {
    fn written(self, path: &str, folder: &Path) -> Result<String, String> {
        let is_plain = |part| matches!(part, Component::Normal(_));
        match self {
            _ if path.is_empty() || !Path::new(path).components().all(is_plain) => {
                Err(format!("{path:?} must be a path inside it"))
            }
            Self::Text(text) => Ok(text),
            Self::Copied { from } => read_text(&folder.join(from)).map_err(|error| error.to_string()),
            Self::Lines { lines, text, .. } if lines.saturating_mul(text.len() + 1) > MAX_GENERATED_BYTES => {
                Err(format!("{path} is over the limit of {} MiB", MAX_GENERATED_BYTES >> 20))
            }
            Self::Lines { lines, text, except } => {
                let line = |number: String| {
                    except.get(&number).cloned().unwrap_or_else(|| text.replace("{n}", &number)) + "\n"
                };
                Ok((1..=lines).map(|number| line(number.to_string())).collect())
            }
        }
    }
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
