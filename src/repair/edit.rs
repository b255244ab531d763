//! The change that a proposal makes, which can be applied and taken back.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use similar::TextDiff;

use claw_background::{JobSpec, Queue, QueueTx, Schedule};
use claw_home::{Home, keys, read_text, write_atomically};

const STALE: &str = "that has been changed in the meantime, so nothing is done; `claw repair` looks at it again";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Edit {
    /// Replaces the lines `old`, which follow `skipped` others. The rest of the file is not stored, since it may hold keys.
    Lines {
        file: PathBuf,
        skipped: usize,
        old: String,
        new: String,
    },
    Schedule {
        id: i64,
        old: Placement,
        new: Placement,
    },
}

/// Who runs a schedule, in which folder, and who gets the result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub agents: Vec<String>,
    pub folder: Option<String>,
    pub chat: Option<String>,
}

impl Edit {
    /// Returns the edit between two texts of a file, with one line of context on each side.
    pub fn between(file: &Path, old: &str, new: &str) -> Self {
        let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
        let start = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
        let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(a, b)| a == b).count();
        let (skipped, end) = (start.saturating_sub(1), end.saturating_sub(1));
        let [old, new] = [old, new].map(|lines| lines[skipped..lines.len() - end].concat());
        Self::Lines { file: file.to_owned(), skipped, old, new }
    }

    pub fn reversed(self) -> Self {
        match self {
            Self::Lines { file, skipped, old, new } => Self::Lines { file, skipped, old: new, new: old },
            Self::Schedule { id, old, new } => Self::Schedule { id, old: new, new: old },
        }
    }

    /// Returns a unified diff with keys masked. It is made from the edit itself, so it shows all that is applied.
    pub fn diff(&self) -> String {
        let (name, skipped, old, new) = match self {
            Self::Lines { file, skipped, old, new } => (file.display().to_string(), *skipped, old.clone(), new.clone()),
            Self::Schedule { id, old, new } => (format!("schedule {id}"), 0, old.text(), new.text()),
        };
        let diff = TextDiff::from_lines(old.as_str(), new.as_str());
        let lines =
            diff.iter_all_changes().map(|it| format!("{}{}\n", it.tag(), it.value().trim_end_matches(['\r', '\n'])));
        let (start, sizes) = (skipped + 1, [old.lines().count(), new.lines().count()]);
        let heading = format!("--- {name}\n+++ {name}\n@@ -{start},{} +{start},{} @@\n", sizes[0], sizes[1]);
        // A file that does not parse has registered no keys, so they are also known by their settings' names.
        let named_key = regex!(r#"(?im)^(.[\s#]*[\w.-]*(?:key|token|secret)\s*=\s*)["']?[\w:.-]{8,}["']?$"#);
        named_key
            .replace_all(
                &keys::masked_with_likely(&(heading + &lines.collect::<String>())),
                format!("${{1}}{}", keys::MASK),
            )
            .into()
    }

    /// True if what the edit replaces is still there.
    pub fn is_current(&self, queue: &Queue) -> bool {
        match self {
            Self::Lines { file, .. } => read_text(file).is_ok_and(|text| self.applied_to(&text).is_some()),
            Self::Schedule { id, old, .. } => {
                queue.read(|tx| tx.schedules().get(*id)).is_ok_and(|it| Placement::of(&it) == *old)
            }
        }
    }

    pub fn apply(&self, home: &Home, tx: &QueueTx) -> anyhow::Result<()> {
        match self {
            Self::Lines { file, .. } => {
                let _settings_lock = home.settings_writer()?;
                let text = self.applied_to(&read_text(file)?).context(STALE)?;
                let permissions = file.metadata()?.permissions();
                write_atomically(file, text.as_bytes())?;
                Ok(std::fs::set_permissions(file, permissions)?)
            }
            Self::Schedule { id, old, new } => {
                let schedule = tx.schedules().get(*id)?;
                ensure!(Placement::of(&schedule) == *old, STALE);
                Ok(tx.schedules().replace(*id, new.clone().given_to(schedule)).map(drop)?)
            }
        }
    }

    fn applied_to(&self, text: &str) -> Option<String> {
        let Self::Lines { skipped, old, new, .. } = self else { return None };
        let (start, rest) = text.split_at(text.split_inclusive('\n').take(*skipped).map(str::len).sum());
        Some(format!("{start}{new}{}", rest.strip_prefix(old)?))
    }
}

impl Placement {
    pub fn of(schedule: &Schedule) -> Self {
        Self { agents: schedule.spec.agents.clone(), folder: schedule.folder.clone(), chat: schedule.spec.chat.clone() }
    }

    pub fn given_to(self, schedule: Schedule) -> Schedule {
        Schedule {
            folder: self.folder,
            spec: JobSpec { agents: self.agents, chat: self.chat, ..schedule.spec },
            ..schedule
        }
    }

    fn text(&self) -> String {
        format!(
            "agent: {}\nfolder: {}\nresult to: {}\n",
            self.agents.last().map_or("main", String::as_str),
            self.folder.as_deref().unwrap_or("the agent's own"),
            self.chat.as_deref().unwrap_or("the inbox")
        )
    }
}
