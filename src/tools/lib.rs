//! What an agent can do: list, read, search and change files, calculate, and run commands.
//!
//! A call has two steps. [`Tool::plan`] checks it and changes nothing; [`Action::run`] does it. Between them the
//! user can see a [`Preview`] and decline. Every description, result and error is read by a small, slow model, so
//! they are short: a footer states a fact, and an error names the next move.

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
mod grep;
mod group;
mod inspect;
mod intent;
mod journal;
mod line_edit;
mod list;
mod output;
mod patch;
mod read;
mod registry;
pub mod repair;
mod replace;
mod sandbox;
mod search;
mod secrets;
mod shell;
mod sql;
mod target;
#[cfg(test)]
mod testing;
mod text;
mod workspace;
mod write;

use futures_util::future::LocalBoxFuture;
use serde_json::Value;

use claw_chat::ToolSpec;

pub use action::{Action, Outgoing, Preview};
pub use approvals::Approvals;
pub use error::ToolError;
pub use group::{Group, description};
pub use intent::{Context, Digest, InputJob, Report, Scope, exact_tools_behind};
pub use journal::{Direction, Journal, OnConflict, Program, Purge, Turn, TurnSummary, UndoError, UndoOutcome, purge};
pub use output::{Output, PathChange, Withheld};
pub use registry::Registry;
pub use sandbox::{Confinement, Sandbox, launch, variables};
pub use text::escape_control_chars;
pub use workspace::{FileVersion, Found, Snapshot, Workspace, base_name};

/// Something that a model can call.
pub trait Tool: Send + Sync {
    fn spec(&self) -> ToolSpec;

    fn effect(&self) -> Effect;

    /// Makes every check that it can and changes nothing, so that nobody is asked to approve what would fail.
    fn plan(&self, arguments: &Value) -> Result<Action, ToolError>;

    /// The same inside an agent, where a tool may put a prompt of its own to the model.
    fn plan_with<'a>(&'a self, arguments: &'a Value, _: Context<'a>) -> LocalBoxFuture<'a, Result<Action, ToolError>> {
        Box::pin(std::future::ready(self.plan(arguments)))
    }
}

/// The most that a tool can do, from the least to the greatest. Approval and the agent's checks go by this alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Read,
    /// It brings text that anyone may have written.
    Fetch,
    /// It also acts on a web page, and so may send a form.
    Send,
    /// It stores a note or a schedule, which later conversations are told of.
    Store,
    /// It changes files in the workspace.
    Write,
    /// It runs a command or another program's tool, which may do anything.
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
