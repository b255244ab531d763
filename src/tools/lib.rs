//! The tools that an agent uses to list, read, search and change files, to calculate, and to run commands.
//!
//! A tool call has two steps. [`Tool::plan`] validates it and changes nothing, and [`Action::run`] carries it out.
//! Between them the user can see a [`Preview`] and decline. Descriptions, results and errors are short because a small,
//! slow model reads them: a footer states a fact, and an error tells the model what to do next.

#[macro_use]
extern crate claw_util;

mod action;
mod approvals;
pub mod arguments;
mod budget;
mod calc;
mod changes;
mod edit;
mod error;
mod file_ops;
mod git;
mod grep;
mod group;
mod inspect;
mod intent;
mod journal;
mod line_edit;
mod list;
mod output;
mod patch;
mod preview;
mod read;
mod registry;
pub mod repair;
mod replace;
mod risk;
mod sandbox;
mod search;
mod secrets;
mod senses;
mod shell;
mod source;
mod sql;
mod target;
mod terminal;
#[cfg(test)]
mod testing;
mod text;
mod workspace;
mod write;

use futures_util::future::LocalBoxFuture;
use serde_json::Value;

pub use action::{Action, Outgoing};
pub use approvals::Approvals;
pub use changes::Proposal;
use claw_chat::ToolSpec;
pub use error::ToolError;
pub use group::{Group, description};
pub use intent::{Context, Digest, InputJob, Report, Scope, answer_for_file, digest, exact_tools_behind};
pub use journal::{
    Direction, Journal, OnConflict, Program, Purge, Turn, TurnSummary, UndoError, UndoOutcome, purge, watch_program,
};
pub use output::{Output, PathChange, Withheld};
pub use preview::Preview;
pub use registry::Registry;
pub use risk::Risk;
pub use sandbox::{Confinement, Finished, Sandbox, exchange, launch, variables};
pub use secrets::is_secret_name;
pub use senses::{Note, SenseModels, Senses};
pub use source::Source;
pub use terminal::{Sessions, Terminals};
pub use text::escape_control_chars;
pub use workspace::{FileVersion, Found, Snapshot, Workspace, base_name, listing};

/// A tool that a model can call.
pub trait Tool: Send + Sync {
    fn spec(&self) -> ToolSpec;

    fn effect(&self) -> Effect;

    /// Validates a call and returns the action that would carry it out, without changing anything. It makes every check
    /// that it can, so that the user is not asked to approve a call that would fail.
    ///
    /// A tool that needs the model implements only [`Self::plan_with`], and so fails outside claw's agent.
    fn plan(&self, _arguments: &Value) -> Result<Action, ToolError> {
        Err(ToolError::Other("This tool works only inside claw's own agent. Use file_read and file_edit.".to_owned()))
    }

    /// Like [`Self::plan`], but called inside an agent, where the tool may send its own prompts to the model.
    fn plan_with<'a>(&'a self, arguments: &'a Value, _: Context<'a>) -> LocalBoxFuture<'a, Result<Action, ToolError>> {
        Box::pin(std::future::ready(self.plan(arguments)))
    }
}

/// The greatest effect that a tool can have, ordered from least to greatest. Approval and the agent's checks classify a
/// tool by this alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Read,
    /// The tool fetches untrusted text, which anyone may have written.
    Fetch,
    /// The tool also acts on a web page, and so may submit a form.
    Send,
    /// The tool stores a note or a schedule, which later conversations will see.
    Store,
    /// The tool changes files in the workspace.
    Write,
    /// The tool runs a command or another program's tool, which may do anything.
    Run,
}

impl Effect {
    pub fn changes_things(self) -> bool {
        self >= Self::Send
    }

    pub fn brings_untrusted_text(self) -> bool {
        matches!(self, Self::Fetch | Self::Send)
    }
}
