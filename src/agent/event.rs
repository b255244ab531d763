//! The interface between the agent and its frontend: events, approvals and stop reasons.

use serde::Serialize;
use serde_json::Value;

use claw_chat::Usage;
use claw_tools::{Action, Preview, Proposal, Risk, Source};

/// Displays a run and answers its approval requests. To cancel a run, drop its future.
#[expect(async_fn_in_trait, reason = "the loop runs on one task, so its futures need not be Send")]
pub trait Frontend {
    fn show(&mut self, event: Event);

    /// Asks whether the change or command that was just shown may go ahead.
    async fn approve(&mut self, preview: &Preview, need: Need) -> Approval;

    /// Like [`Self::approve`], for a change that the user may first edit with [`Proposal::revise`].
    async fn approve_proposal(&mut self, preview: &Preview, need: Need, _proposal: &Proposal) -> Approval {
        self.approve(preview, need).await
    }

    /// Returns false if the run has been paused, so that no further tool call may start.
    fn may_act(&mut self) -> bool {
        true
    }

    /// Returns what the user has typed since this was last called. The model reads it before its next reply.
    fn steering(&mut self) -> Option<String> {
        None
    }
}

/// The answer to an approval request.
#[derive(Debug, Clone, PartialEq)]
pub enum Approval {
    Yes,
    /// The user declined, and the run ends.
    No,
    /// The user declined with this reason, and the model tries again with it.
    NoBecause(String),
    /// The action needs a person's approval, and nobody is there to ask.
    Nobody,
}

impl From<bool> for Approval {
    fn from(is_allowed: bool) -> Self {
        if is_allowed { Self::Yes } else { Self::No }
    }
}

/// Why an action needs approval, which determines whether an approval given in advance covers it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Need {
    Usual,
    /// The command would run without a full sandbox, so a blanket approval does not cover it.
    Unconfined,
    /// The call was interrupted earlier and may have run, so only a person who is told that can approve it.
    MayHaveRun,
    /// A web page or another program may have injected the request, so no approval given in advance covers it.
    AfterUntrustedText,
    /// The call sends text that the model wrote to the web, which an approval of changes and commands does not cover.
    Web,
    /// The call sends a file with secrets to a remote model.
    Secret,
    /// The change removes most of a file's text, which a model seldom intends.
    LosesText,
    /// A model has interpreted the user's words, such as a time, and may have got them wrong.
    Review,
    /// The command pushes, or rewrites git's history.
    History,
    /// The call sends input to a desktop application.
    Application,
}

impl Need {
    /// Returns why no blanket approval covers the action, if the action itself says so.
    pub fn of(action: &Action) -> Option<Self> {
        match action.risk {
            Some(Risk::History) => Some(Self::History),
            Some(Risk::Application) => Some(Self::Application),
            None => action.is_unconfined.then_some(Self::Unconfined),
        }
    }
}

/// One thing that happens in a run. Serialised, it is a line of `claw run --json`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// Progress of the prefill, counted in the prompt's uncached tokens.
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
    /// The token usage of one reply.
    Usage(Usage),
    /// A status message or a warning from claw.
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
    /// An action other than a file change or a command, such as an MCP tool call or a web request, that awaits
    /// approval.
    Outside {
        name: String,
        arguments: String,
    },
    Result {
        name: String,
        ok: bool,
        content: String,
    },
    /// The sources of the answer. The [`Event::Answer`] that follows has their footnotes.
    Sources {
        sources: Vec<Source>,
    },
    /// The next piece of the streamed answer.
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
    /// The review found that the tool calls and their results do not support the answer.
    Unfinished {
        /// What is missing, written by claw and not by the model.
        reason: String,
        answer: String,
    },
    OutOfSteps,
    /// The model made the same calls with the same results, again and again.
    Stuck,
    /// A reply hit its token limit or the end of the context window. Any tool call in it was not run.
    OutOfTokens,
    /// A change or command was not approved.
    Refused,
    Interrupted,
}

impl StopReason {
    /// Returns a message that says what went wrong and what to do about it, or `None` if the goal was answered.
    pub fn error_message(&self) -> Option<&str> {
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

/// Returns a callback that shows prefill progress and token usage, but none of the reply's content.
pub fn progress(frontend: &mut impl Frontend) -> impl FnMut(&claw_chat::Event) {
    |event| match *event {
        claw_chat::Event::PrefillProgress { done, total } => frontend.show(Event::PrefillProgress { done, total }),
        claw_chat::Event::Finish { usage, .. } => frontend.show(Event::Usage(usage)),
        _ => {}
    }
}
