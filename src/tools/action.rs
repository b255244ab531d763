//! A tool call that has been validated but not yet run, and the preview that the user sees of it.

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::approvals::Approvals;
use super::{Output, Program, ToolError, Turn, watch_program};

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
    /// A call to another program's tool, or a call that changes no file in the workspace.
    Call {
        name: String,
        arguments: String,
        /// Fingerprint of the MCP server's command or URL. An approval holds only for that fingerprint.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        program: Option<String>,
    },
    /// A call that sends text written by the model to the web.
    Web {
        name: String,
        arguments: String,
    },
    /// The path of a file with secrets, whose text would go to a model on another machine.
    Secret(String),
}

/// What an action sends to the web.
#[derive(Debug, Clone, PartialEq)]
pub enum Outgoing {
    Query,
    Url(reqwest::Url),
    /// Text that is typed into a web page.
    Text(String),
}

impl Preview {
    pub fn call(name: impl Into<String>, arguments: impl ToString) -> Self {
        Self::Call { name: name.into(), arguments: arguments.to_string(), program: None }
    }

    /// Returns the key under which an approval is remembered: the exact command, the tool's name, web access, or the
    /// secret file. Returns `None` for a diff, whose approval is never remembered.
    ///
    /// Allowing an MCP tool holds only for the program that serves it. Forbidding it holds for any program.
    pub fn subject(&self, is_allowed: bool) -> Option<String> {
        match self {
            Self::Diff { .. } => None,
            Self::Command(command) => Some(format!("$ {}", command.trim())),
            Self::Call { name, program: Some(program), .. } if is_allowed => {
                Some(format!("{name} (program {program})"))
            }
            Self::Call { name, .. } => Some(name.clone()),
            Self::Web { .. } => Some(Approvals::WEB.to_owned()),
            Self::Secret(path) => Some(format!("sending {path} to a model on another machine")),
        }
    }
}

/// A tool call that has been validated but not yet run.
pub struct Action {
    pub preview: Option<Preview>,
    /// True if this is a command that neither the sandbox nor the allowlist makes safe to approve automatically.
    pub is_unconfined: bool,
    /// Paths of the files whose text the action changes. The model must have seen the current version of each.
    pub must_know: Vec<String>,
    /// True if the action removes most of a file's text.
    pub loses_text: bool,
    pub sends: Option<Outgoing>,
    /// Name of the external program that produces the result, if any. Such a result is untrusted text.
    pub source: Option<String>,
    pub(super) start: Box<dyn FnOnce(Option<Turn>) -> Work + Send>,
}

type Work = BoxFuture<'static, Result<Output, ToolError>>;

impl Action {
    /// Creates an action that does `work` when it is run.
    pub fn new(
        preview: Option<Preview>,
        work: impl Future<Output = Result<String, ToolError>> + Send + 'static,
    ) -> Self {
        Self::reporting(preview, async { work.await.map(Output::from) })
    }

    /// Like [`Self::new`], for work that returns a full [`Output`] instead of only text.
    pub fn reporting(
        preview: Option<Preview>,
        work: impl Future<Output = Result<Output, ToolError>> + Send + 'static,
    ) -> Self {
        Self::starting(preview, |_| Box::pin(work))
    }

    fn starting(preview: Option<Preview>, start: impl FnOnce(Option<Turn>) -> Work + Send + 'static) -> Self {
        let start = Box::new(start);
        Self {
            preview,
            is_unconfined: false,
            must_know: Vec::new(),
            loses_text: false,
            sends: None,
            source: None,
            start,
        }
    }

    /// Creates an action that runs `work` on a blocking thread. The token is cancelled when the caller stops waiting
    /// for the result.
    pub(super) fn blocking<T: Into<Output> + Send + 'static>(
        preview: Option<Preview>,
        work: impl FnOnce(CancellationToken) -> Result<T, ToolError> + Send + 'static,
    ) -> Self {
        Self::blocking_in_turn(preview, |_, token| work(token).map(Into::into))
    }

    /// Like [`Self::blocking`], but also passes the turn to `work`, so that it can record its own changes.
    pub(super) fn blocking_in_turn(
        preview: Option<Preview>,
        work: impl FnOnce(Option<Turn>, CancellationToken) -> Result<Output, ToolError> + Send + 'static,
    ) -> Self {
        Self::starting(preview, |turn| {
            Box::pin(async {
                let token = CancellationToken::new();
                let _cancel_on_drop = token.clone().drop_guard();
                let outcome = tokio::task::spawn_blocking(|| work(turn, token)).await;
                outcome.unwrap_or_else(|cause| Err(ToolError::Other(format!("The tool broke down: {cause}."))))
            })
        })
    }

    /// Records what the action sends to the web.
    pub fn sending(self, outgoing: Option<Outgoing>) -> Self {
        Self { sends: outgoing, ..self }
    }

    /// Wraps the action's work in `around`, which can do more before or after it.
    pub fn within<F>(self, around: impl FnOnce(Work) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<Output, ToolError>> + Send + 'static,
    {
        Self { start: Box::new(|turn| Box::pin(around((self.start)(turn)))), ..self }
    }

    /// Marks the action as running a program, so that the turn records what the program changes in the workspace.
    pub fn running(self, program: Program) -> Self {
        let start = |turn: Option<Turn>| -> Work {
            let work = (self.start)(turn.clone());
            let Some(turn) = turn else { return work };
            Box::pin(async move {
                let (outcome, notices) = watch_program(&turn, program, work).await?;
                Ok(outcome?.with_notices(&notices))
            })
        };
        Self { start: Box::new(start), ..self }
    }

    /// Runs the action as part of a turn, which can undo it. Dropping the future cancels the action.
    pub async fn run_in(self, turn: &Turn) -> Result<Output, ToolError> {
        (self.start)(Some(turn.clone())).await
    }

    /// Runs the action without recording it for undo. This is for work that does not touch the user's files.
    pub async fn run(self) -> Result<Output, ToolError> {
        (self.start)(None).await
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
