//! A call that has been checked and not yet made, and what a person sees of it.

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::{Output, Program, ToolError, Turn};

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
        /// A fingerprint of the MCP server's command or URL. An approval holds only for that.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        program: Option<String>,
    },
    /// A call that sends text of the model's own to the web.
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
    /// It is typed into a page.
    Text(String),
}

impl Preview {
    pub fn call(name: impl Into<String>, arguments: impl ToString) -> Self {
        Self::Call { name: name.into(), arguments: arguments.to_string(), program: None }
    }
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
    pub sends: Option<Outgoing>,
    /// The other program that its result comes from, which makes that untrusted text.
    pub source: Option<String>,
    pub(super) start: Box<dyn FnOnce(Option<Turn>) -> Work + Send>,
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

    /// An action that works on a thread of its own. The token tells it that nobody waits for the result any more.
    pub(super) fn blocking<T: Into<Output> + Send + 'static>(
        preview: Option<Preview>,
        work: impl FnOnce(CancellationToken) -> Result<T, ToolError> + Send + 'static,
    ) -> Self {
        Self::blocking_in_turn(preview, |_, token| work(token).map(Into::into))
    }

    /// The same for work that records its own changes.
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

    /// The same action, which sends this to the web.
    pub fn sending(self, outgoing: Option<Outgoing>) -> Self {
        Self { sends: outgoing, ..self }
    }

    /// The same action, with more done before or after its work.
    pub fn within<F>(self, around: impl FnOnce(Work) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<Output, ToolError>> + Send + 'static,
    {
        Self { start: Box::new(|turn| Box::pin(around((self.start)(turn)))), ..self }
    }

    /// The same action, whose work runs a program. What that changes in the workspace is recorded.
    pub fn running(self, program: Program) -> Self {
        let start = |turn: Option<Turn>| -> Work {
            let work = (self.start)(turn.clone());
            let Some(turn) = turn else { return work };
            Box::pin(async move {
                let (outcome, notices) = turn.watch(program, work).await?;
                Ok(outcome?.with_notices(&notices))
            })
        };
        Self { start: Box::new(start), ..self }
    }

    /// Does the work as a part of a turn, which can undo it. Dropping the future cancels it.
    pub async fn run_in(self, turn: &Turn) -> Result<Output, ToolError> {
        (self.start)(Some(turn.clone())).await
    }

    /// The same off the record, for work that is not in the user's files.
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
