//! The context of one run, which the agent loop passes to each of its stages.

use tokio::sync::mpsc::UnboundedReceiver;

use super::event::progress;
use super::request::RequestBuilder;
use super::session::Session;
use super::setup::Setup;
use super::{Approval, Event, Frontend, Need, trust};
use claw_chat::Model;
use claw_prompts::{Choice, PlainModel};
use claw_tools::{Report, Turn};

/// What every stage of the agent loop works with.
pub struct Run<'a> {
    pub setup: &'a Setup,
    pub session: &'a mut Session,
    /// The undo journal's turn, under which the run's file changes are recorded.
    pub turn: &'a Turn,
    pub model: &'a dyn Model,
}

impl Run<'_> {
    pub fn requests(&self) -> RequestBuilder<'_> {
        RequestBuilder { setup: self.setup, conversation: &self.session.conversation }
    }

    /// True if the model answers `question` about `subject` with `word`.
    pub async fn answers(&self, word: &str, question: &str, subject: &str, frontend: &mut impl Frontend) -> bool {
        PlainModel::new(self.model, &self.setup.options.prompts, progress(frontend))
            .answers(word, question, subject)
            .await
    }

    /// Asks the model one of the questions in `choices.toml`. Returns `None` if it gives no usable answer.
    pub async fn choose(&self, question: &str, subject: &str, frontend: &mut impl Frontend) -> Option<Choice> {
        PlainModel::new(self.model, &self.setup.options.prompts, progress(frontend)).choose(question, subject).await
    }

    /// Runs `work`, and forwards its progress reports and approval requests to the frontend. A refusal cancels the
    /// work.
    pub async fn supervise<T>(
        &self,
        work: impl Future<Output = T>,
        mut reports: UnboundedReceiver<Report>,
        frontend: &mut impl Frontend,
    ) -> Result<T, Approval> {
        let mut work = std::pin::pin!(work);
        let mut outcome = None;
        loop {
            let report = tokio::select! {
                biased;
                Some(report) = reports.recv(), if outcome.is_none() || !reports.is_empty() => report,
                done = &mut work, if outcome.is_none() => {
                    outcome = Some(done);
                    continue;
                }
                else => return Ok(outcome.expect("the work has ended")),
            };
            match report {
                Report::Model(event) => progress(frontend)(&event),
                Report::Note(text) => frontend.show(Event::Note { text }),
                Report::Answer(text) => frontend.show(Event::Answer { text }),
                Report::Approval { preview, is_unconfined, risk, reply } => {
                    let need = match () {
                        () if trust::has_untrusted_text(&self.session.conversation, &self.setup.registry, None) => {
                            Need::AfterUntrustedText
                        }
                        () if risk.is_some() => Need::History,
                        () if is_unconfined => Need::Unconfined,
                        () => Need::Usual,
                    };
                    frontend.show(preview.clone().into());
                    match frontend.approve(&preview, need).await {
                        Approval::Yes => _ = reply.send(()),
                        refusal => return Err(refusal),
                    }
                }
            }
        }
    }
}
