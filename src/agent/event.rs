//! What the agent tells whoever watches it, and what it asks of them.

use serde::Serialize;
use serde_json::Value;

use claw_chat::Usage;
use claw_tools::Preview;

/// Where a run is shown and approved. To cancel a run, drop its future.
#[expect(async_fn_in_trait, reason = "the loop runs on one task, so its futures need not be Send")]
pub trait Frontend {
    fn show(&mut self, event: Event);

    /// Whether the change or command that was just shown may go ahead.
    async fn approve(&mut self, preview: &Preview, need: Need) -> Approval;

    /// False if the run has been paused, so that no further call may start.
    fn may_act(&mut self) -> bool {
        true
    }

    /// What the user has typed since this was last called. The model reads it before its next reply.
    fn steering(&mut self) -> Option<String> {
        None
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Approval {
    Yes,
    /// The run ends.
    No,
    /// The model tries again with these words.
    NoBecause(String),
    /// A person would have to be asked, and there is none.
    Nobody,
}

impl From<bool> for Approval {
    fn from(is_allowed: bool) -> Self {
        if is_allowed { Self::Yes } else { Self::No }
    }
}

/// Whose approval will do.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Need {
    Usual,
    /// There is no sandbox, so an approval of everything does not cover it.
    Unconfined,
    /// It was started before and nobody saw it end, so only a person who is told that can approve it.
    MayHaveRun,
    /// A page or another program may have talked the model into it, so no approval that was given ahead covers it.
    AfterUntrustedText,
    /// It sends the model's own text to the web, which an approval of changes and commands does not cover.
    Web,
    /// It sends a file with secrets to a model on another machine.
    Secret,
    /// It takes most of the text out of a file, which a model seldom means.
    LosesText,
}

/// One thing that happens in a run. Serialised, it is a line of `claw run --json`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// Progress through the new tokens of a prompt.
    #[serde(rename = "reading")]
    PrefillProgress {
        done: usize,
        total: usize,
    },
    Reasoning {
        text: String,
    },
    /// The model has begun a call of this tool.
    Drafting {
        name: String,
    },
    /// What a reply cost.
    Usage(Usage),
    /// What claw is doing, or a warning.
    Note {
        text: String,
    },
    Call {
        name: String,
        arguments: Value,
    },
    Diff {
        path: String,
        diff: String,
    },
    Command {
        command: String,
    },
    /// A call of another program's tool, which awaits approval.
    Outside {
        name: String,
        arguments: String,
    },
    Result {
        name: String,
        ok: bool,
        content: String,
    },
    /// More of the answer.
    Answer {
        text: String,
    },
}

/// How a run ended.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "ending", rename_all = "snake_case")]
pub enum StopReason {
    Answered {
        answer: String,
    },
    /// The model ended its turn with nothing to say.
    Silent,
    /// The evidence disagrees with the answer.
    Unfinished {
        /// In claw's own words.
        reason: String,
        answer: String,
    },
    OutOfSteps,
    /// The model made the same calls with the same results, again and again.
    Stuck,
    /// A reply ran into its limit or the end of the window. A call in it was not run.
    OutOfTokens,
    /// A change or command was not approved.
    Refused,
    Interrupted,
}

impl StopReason {
    /// What went wrong, and the way out.
    pub fn trouble(&self) -> Option<&str> {
        Some(match self {
            Self::Answered { .. } => return None,
            Self::Silent => "the model gave no answer; put the goal another way, or use a larger model",
            Self::OutOfSteps => "there is no answer yet, and no step left; raise --max-steps, or split the goal",
            Self::OutOfTokens => "the reply ran out of tokens; raise --max-tokens or --ctx",
            Self::Refused => "you declined, so that was not done",
            Self::Stuck => "the model goes round in circles; put the goal another way, or use a larger model",
            Self::Unfinished { reason, .. } => reason,
            Self::Interrupted => "interrupted",
        })
    }
}

impl From<Preview> for Event {
    fn from(preview: Preview) -> Self {
        match preview {
            Preview::Diff { path, diff } => Self::Diff { path, diff },
            Preview::Command(command) => Self::Command { command },
            Preview::Call { name, arguments, .. } | Preview::Web { name, arguments } => {
                Self::Outside { name, arguments }
            }
            Preview::Secret(path) => Self::Outside { name: "send".to_owned(), arguments: path },
        }
    }
}
