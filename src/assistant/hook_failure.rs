//! The latest failure of each hook, which is kept as evidence for `claw repair`.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use claw_home::{Format, Home, keys, log, write_atomically};

/// How much of the end of a hook's stderr is kept.
const MAX_PRINTED_BYTES: usize = 2000;

/// A program that has ended with a status other than 0.
#[derive(Debug, thiserror::Error)]
#[error("it ended with {status}: {:.300}", claw_tools::escape_control_chars(last_line(stderr)))]
pub struct Exit {
    pub status: std::process::ExitStatus,
    pub stderr: String,
}

/// A hook's failure. It has none of the event's texts, which belong to a conversation and are deleted with it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HookFailure {
    version: Format,
    pub time: i64,
    pub event: String,
    pub agent: Option<String>,
    pub tool: Option<String>,
    /// The error in one line.
    pub error: String,
    /// The end of the hook's stderr, or `None` if it did not start or did not end.
    pub printed: Option<String>,
}

impl HookFailure {
    pub fn of(home: &Home, program: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(file(home, program)).ok()?).ok()
    }

    /// Returns an event like the one that failed, with made-up texts and in `folder`.
    pub fn sample_event(&self, folder: &Path) -> Value {
        let mut event = json!({"version": 1, "event": self.event});
        if let Some(agent) = &self.agent {
            (event["agent"], event["folder"]) = (json!(agent), json!(folder.to_string_lossy()));
        }
        if let Some(tool) = &self.tool {
            (event["tool"], event["arguments"]) = (json!(tool), json!({"path": "notes.txt"}));
        }
        match self.event.as_str() {
            "new_conversation" => event["message"] = json!("Hello"),
            "after_tool" => (event["ok"], event["result"]) = (json!(true), json!("Done.")),
            _ => {}
        }
        event
    }

    /// Keeps the failure of a call, or forgets the last failure once the hook has taken that kind of event.
    pub(super) fn note(home: &Home, program: &Path, message: &Value, fault: Option<&anyhow::Error>) {
        let field = |name: &str| message[name].as_str().map(str::to_owned);
        let event = field("event").unwrap_or_default();
        // An error is ignored in both cases, since it must not stop the work that the hook is told about.
        let Some(fault) = fault else {
            if Self::of(home, program).is_some_and(|last| last.event == event && last.tool == field("tool")) {
                drop(std::fs::remove_file(file(home, program)));
            }
            return;
        };
        let printed = fault.downcast_ref::<Exit>().map(|exit| {
            let text = keys::masked_with_likely(exit.stderr.trim_end());
            text[text.ceil_char_boundary(text.len().saturating_sub(MAX_PRINTED_BYTES))..].to_owned()
        });
        let failure = Self {
            version: Format,
            time: claw_util::now(),
            event,
            agent: field("agent"),
            tool: field("tool"),
            error: keys::masked_with_likely(&format!("{fault:#}")),
            printed,
        };
        drop(write_atomically(&file(home, program), json!(failure).to_string().as_bytes()));
    }
}

fn file(home: &Home, program: &Path) -> PathBuf {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    home.join(log::FOLDER).join("hooks").join(format!("{name}.json"))
}

fn last_line(stderr: &str) -> &str {
    stderr.trim_end().lines().last().unwrap_or("it has said nothing")
}
