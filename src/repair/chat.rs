//! Carries out the commands about repairs that an owner has sent in a chat.

use super::{Proposals, propose};
use claw_assistant::Models;
use claw_background::{OutgoingMessage, Queue, QueueError, RepairCommand};

/// Answers every command that is waiting. A new proposal is not in the answer, since it goes to the owner anyway.
pub async fn answer_chats(queue: &Queue, models: &dyn Models) -> Result<(), QueueError> {
    while let Some((id, chat, command)) = queue.read(|tx| tx.next_repair_command())? {
        let answer = match command {
            RepairCommand::Propose(task) => propose(queue, models, task, |_| {}).await.map(|it| it.notes.join("\n")),
            RepairCommand::Decide(proposal, decision) => Proposals(queue).decide(proposal, decision),
        };
        let text = answer.unwrap_or_else(|error| format!("That is not done: {error:#}."));
        queue.change(|tx| {
            tx.remove_repair_command(id)?;
            if text.is_empty() { Ok(()) } else { tx.outbox().add(OutgoingMessage::new(&chat, text)) }
        })?;
    }
    Ok(())
}
