//! A tool call that has been validated but not yet run.

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::preview::Preview;
use super::{Output, Program, Proposal, Risk, ToolError, Turn, watch_program};

/// What an action sends to the web.
#[derive(Debug, Clone, PartialEq)]
pub enum Outgoing {
    Query,
    Url(reqwest::Url),
    /// Text that is typed into a web page.
    Text(String),
}

/// A tool call that has been validated but not yet run.
pub struct Action {
    pub preview: Option<Preview>,
    /// True if this is a command that neither the sandbox nor the allowlist makes safe to approve automatically.
    pub is_unconfined: bool,
    pub risk: Option<Risk>,
    /// Paths of the files whose text the action changes. The model must have seen the current version of each.
    pub must_know: Vec<String>,
    /// True if the action removes most of a file's text.
    pub loses_text: bool,
    /// True if the action rests on how a model has read the user's words, which the user should see first.
    pub needs_review: bool,
    /// The change, if the user can edit it before approving it.
    pub proposal: Option<Proposal>,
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
            risk: None,
            must_know: Vec::new(),
            loses_text: false,
            needs_review: false,
            proposal: None,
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

    /// Marks the result as text from another program, which is untrusted.
    pub fn coming_from(self, source: &str) -> Self {
        Self { source: Some(source.to_owned()), ..self }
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
