//! What an agent can do: list, read, search and change files, calculate, and run commands.
//!
//! A call has two steps. [`Tool::plan`] checks it and changes nothing; [`Action::run`] does it. Between them the
//! user can see a [`Preview`] and decline. Every description, result and error is read by a small, slow model, so
//! they are short: a footer states a fact, and an error names the next move.

mod approvals;
pub mod arguments;
mod arrange;
mod budget;
mod calc;
mod changes;
mod edit;
mod error;
mod grep;
mod group;
mod inspect;
mod intent;
mod list;
mod output;
mod patch;
mod read;
mod registry;
pub mod repair;
mod replace;
mod sandbox;
mod search;
mod shell;
mod splice;
mod sql;
mod target;
#[cfg(test)]
mod testing;
mod text;
mod workspace;
mod write;

use futures_util::future::{BoxFuture, LocalBoxFuture};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::chat::ToolSpec;

pub use approvals::Approvals;
pub use changes::{Change, Journal};
pub use error::ToolError;
pub use group::{Group, description};
pub use intent::{Context, Digest, InputJob, Report, Scope, exact_tools_behind};
pub use output::{Output, PathChange};
pub use registry::Registry;
pub use sandbox::{Sandbox, launch};
pub use text::harmless;
pub use workspace::{Found, Snapshot, Stamp, Workspace, base_name};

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

/// What a person sees before approving an action.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preview {
    /// A plain unified diff.
    Diff {
        path: String,
        diff: String,
    },
    Command(String),
    /// A call of another program's tool, or one that changes no file of the workspace.
    Call {
        name: String,
        arguments: String,
    },
}

/// A call that has been checked and not yet made.
pub struct Action {
    pub preview: Option<Preview>,
    /// It is a command that no sandbox or allowlist vouches for.
    pub is_unconfined: bool,
    /// The files whose text it changes. The model has to have seen each as it is now.
    pub must_know: Vec<String>,
    /// It takes most of the text out of a file.
    pub loses_text: bool,
    work: Work,
}

type Work = BoxFuture<'static, Result<Output, ToolError>>;

impl Action {
    /// An action that does `work` when it is run.
    pub fn new(
        preview: Option<Preview>,
        work: impl Future<Output = Result<String, ToolError>> + Send + 'static,
    ) -> Self {
        Self::reporting(preview, async { work.await.map(Output::from) })
    }

    /// The same for work that has more than a text to report.
    pub fn reporting(
        preview: Option<Preview>,
        work: impl Future<Output = Result<Output, ToolError>> + Send + 'static,
    ) -> Self {
        Self { preview, is_unconfined: false, must_know: Vec::new(), loses_text: false, work: Box::pin(work) }
    }

    /// An action that works on a thread of its own. The token tells it that nobody waits for the result any more.
    fn blocking<T: Into<Output> + Send + 'static>(
        preview: Option<Preview>,
        work: impl FnOnce(CancellationToken) -> Result<T, ToolError> + Send + 'static,
    ) -> Self {
        Self::reporting(preview, async {
            let token = CancellationToken::new();
            let _cancel_on_drop = token.clone().drop_guard();
            let outcome = tokio::task::spawn_blocking(|| work(token)).await;
            outcome
                .unwrap_or_else(|cause| Err(ToolError::Other(format!("The tool broke down: {cause}."))))
                .map(Into::into)
        })
    }

    /// The same action, with more done before or after its work.
    pub fn within<F>(self, around: impl FnOnce(Work) -> F) -> Self
    where
        F: Future<Output = Result<Output, ToolError>> + Send + 'static,
    {
        Self { work: Box::pin(around(self.work)), ..self }
    }

    /// Does the work. Dropping the future cancels it.
    pub async fn run(self) -> Result<Output, ToolError> {
        self.work.await
    }
}

impl std::fmt::Debug for Action {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Action").field("preview", &self.preview).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn dropping_a_blocking_action_tells_its_thread_to_stop() {
        let (started, has_started) = tokio::sync::oneshot::channel();
        let action = Action::blocking(None, |token| {
            started.send(token).unwrap();
            Ok(String::new())
        });
        let mut running = Box::pin(action.run());
        let _ = futures_util::future::poll_immediate(&mut running).await;
        let token = has_started.await.unwrap();
        drop(running);
        assert!(token.is_cancelled());
    }
}
