//! Checks between what a model asks for and what is done. A grammar can force a call's shape, but never its sense.

use std::collections::HashSet;

use serde_json::json;

use super::listen::Call;
use crate::tools::{Found, Risk, Workspace, exited_well};

/// What the model has seen and done.
#[derive(Default)]
pub struct Guards {
    /// The files whose text is in the conversation.
    known: HashSet<String>,
    /// The calls for this goal that would do nothing new if they were made again.
    made: Vec<Made>,
}

struct Made {
    call: Call,
    risk: Risk,
    failed: bool,
}

pub enum Verdict {
    /// Make this call. The note says how it differs from the one that was asked for.
    Make(Call, Option<Correction>),
    /// A model that repeats itself has nothing left to do.
    Answer,
}

pub enum Correction {
    /// The path named nothing, and one file has its base name.
    Elsewhere { asked: String, found: String },
    /// A file is to be changed unseen, so it is read instead.
    Unread(String),
}

impl Guards {
    pub fn check(&self, mut call: Call, workspace: &Workspace) -> Verdict {
        let mut correction = None;
        let asked = call.arguments["path"].as_str().unwrap_or(".").to_owned();
        let file = match workspace.find(&asked) {
            Ok(Found::File(path)) => Some(path),
            Ok(Found::Elsewhere(found)) if !may_create(&call.name, &asked) => {
                correction = Some(Correction::Elsewhere { asked, found: found.clone() });
                Some(found)
            }
            _ => None,
        };
        if let Some(path) = file {
            call.arguments["path"] = path.as_str().into();
            if matches!(call.name.as_str(), "file_edit" | "file_write") && !self.known.contains(&path) {
                call = Call { name: "file_read".into(), arguments: json!({ "path": path }) };
                correction = Some(Correction::Unread(path));
            }
        }
        if self.made.iter().any(|made| made.call == call) { Verdict::Answer } else { Verdict::Make(call, correction) }
    }

    /// `outcome` is the result of a call that was carried out.
    pub fn record(&mut self, call: Call, risk: Risk, outcome: Option<&str>, workspace: &Workspace) {
        let succeeded = outcome.is_some();
        if succeeded && matches!(call.name.as_str(), "file_read" | "file_write") {
            let path = workspace.find(call.arguments["path"].as_str().unwrap_or_default());
            self.known.extend(if let Ok(Found::File(path)) = path { Some(path) } else { None });
        }
        // After a change, a second look or a second run of the tests may show something new.
        if succeeded && risk != Risk::Read {
            self.made.retain(|made| !made.failed && (made.risk == Risk::Write || made.risk == risk));
        }
        let failed = outcome.is_none_or(|result| risk == Risk::Execute && !exited_well(result));
        self.made.push(Made { call, risk, failed });
    }

    /// Results have left the conversation, so they may be asked for again. What was changed stays changed.
    pub fn forget_reads(&mut self) {
        self.known.clear();
        self.made.retain(|made| made.risk != Risk::Read);
    }

    pub fn begin_goal(&mut self) {
        self.made.clear();
    }
}

impl Correction {
    pub fn describe(&self) -> String {
        match self {
            Self::Elsewhere { asked, found } => format!("There is no {asked}, so this is {found}."),
            Self::Unread(path) => format!("{path} is read before it is changed."),
        }
    }
}

/// Whether a path that names nothing is meant that way.
fn may_create(tool: &str, path: &str) -> bool {
    tool == "file_write" || (tool == "file_append" && path.trim_start_matches("./").contains('/'))
}
