//! One conversation in the editor.

use agent_client_protocol::v1::schema::{ContentBlock, SessionUpdate, StopReason as Ending};
use tokio_util::sync::CancellationToken;

use super::buffers::Buffers;
use super::editor::chunk;
use super::frontend::EditorFrontend;
use super::prompt::Prompt;
use claw_agent::{Agent, Attachment, Event, Frontend, Outcome, StopReason};
use claw_assistant::Assistant;
use claw_chat::Model;

pub struct Session {
    pub agent: Agent,
    pub assistant: Assistant,
    pub frontend: EditorFrontend,
    pub buffers: Buffers,
    /// What could not be set up, which the first turn shows.
    pub warnings: Vec<String>,
}

impl Session {
    /// Shows the conversation so far.
    pub fn replay(&mut self) {
        for goal in &self.agent.conversation().goals {
            self.frontend.editor.update(SessionUpdate::UserMessageChunk(chunk(&goal.words)));
            for step in &goal.steps {
                self.frontend
                    .show(Event::Call { name: step.call.name.clone(), arguments: step.call.arguments.clone() });
                let has_failed = matches!(step.outcome, Outcome::NotRun | Outcome::Doubtful | Outcome::Failed);
                self.frontend.end_call(!has_failed, &step.result);
            }
            let ending =
                goal.answer.clone().or_else(|| goal.unfinished.as_ref().map(|it| format!("Unfinished: {it}.")));
            ending.into_iter().for_each(|text| self.frontend.editor.say(text));
        }
    }

    pub async fn turn(
        &mut self,
        blocks: Vec<ContentBlock>,
        model: &dyn Model,
        stop: CancellationToken,
    ) -> anyhow::Result<Ending> {
        let Self { agent, assistant, frontend, buffers, warnings } = self;
        let prompt = Prompt::read(blocks, &buffers.workspace)?;
        warnings.drain(..).for_each(|warning| frontend.editor.say(format!("Warning: {warning}.\n\n")));
        if stop.run_until_cancelled(buffers.refresh(prompt.paths)).await.is_none() {
            return Ok(Ending::Cancelled);
        }
        agent.ask_as_typed(&prompt.words, Attachment::join(&prompt.attachments).as_deref());
        agent.attach(prompt.images);
        let run = stop.run_until_cancelled(async {
            assistant.brief(agent, frontend).await;
            agent.run(model, frontend).await
        });
        let outcome = run.await.filter(|_| !stop.is_cancelled()).unwrap_or(Ok(StopReason::Interrupted));
        agent.save(frontend);
        frontend.end_call(false, "Not done.");
        agent.goal().change_summary().into_iter().for_each(|changes| frontend.editor.say(format!("\n\n{changes}")));
        let reason = outcome?;
        if let Some(message) = reason.error_message().filter(|_| reason != StopReason::Interrupted) {
            frontend.editor.say(format!("\n\nUnfinished: {message}."));
        }
        Ok(match reason {
            StopReason::Interrupted => Ending::Cancelled,
            StopReason::OutOfTokens => Ending::MaxTokens,
            StopReason::OutOfSteps => Ending::MaxTurnRequests,
            _ => Ending::EndTurn,
        })
    }
}
