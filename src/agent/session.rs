//! A conversation in progress, which is stored after every step.

use super::checks::KnownFiles;
use super::conversation::Conversation;
use super::event::{Event, Frontend, StopReason};
use super::history::Log;
use super::record::{Goal, Outcome, Step};

/// The state that changes while the agent works: the conversation, and what the model has seen of the workspace.
#[derive(Default)]
pub struct Session {
    pub conversation: Conversation,
    /// Where the conversation is stored. `None` if it is kept only in memory.
    pub log: Option<Log>,
    pub known_files: KnownFiles,
    /// Number of context window tokens that the last reply and its prompt took.
    pub used_tokens: usize,
}

impl Session {
    pub fn goal(&self) -> &Goal {
        self.conversation.current()
    }

    pub fn goal_mut(&mut self) -> &mut Goal {
        self.conversation.current_mut()
    }

    pub fn last_step(&mut self) -> &mut Step {
        self.conversation.last_step()
    }

    /// Ends the current goal with this answer, and saves the conversation.
    pub fn report(&mut self, answer: String, frontend: &mut impl Frontend) -> StopReason {
        self.goal_mut().answer = Some(answer.clone());
        self.save(frontend);
        StopReason::Answered { answer }
    }

    /// Stores the conversation. After a failure, it tells the user and stops storing, since the work is still worth
    /// doing.
    pub fn save(&mut self, frontend: &mut impl Frontend) {
        if let Some(Err(error)) = self.log.as_mut().map(|log| log.save(&self.conversation)) {
            frontend.show(Event::Note { text: format!("This conversation is no longer stored: {error}") });
            self.log = None;
        }
    }

    /// Records that the user declined the last tool call and gave a reason. The model tries again with that reason.
    pub fn decline(&mut self, reason: String) {
        if let Some(step) = self.goal_mut().steps.last_mut().filter(|step| step.outcome == Outcome::NotRun) {
            step.outcome = Outcome::Failed;
        }
        self.goal_mut().steer(reason, None);
    }

    /// Adds what the user has typed during the run to the goal, after `answer` if the model had just given one. Returns
    /// false if the user has typed nothing.
    pub fn take_steering(&mut self, answer: Option<&str>, frontend: &mut impl Frontend) -> bool {
        let Some(words) = frontend.steering() else { return false };
        frontend.show(Event::Note { text: format!("You added: {words}") });
        self.goal_mut().steer(words, answer);
        self.save(frontend);
        true
    }

    /// Compacts the conversation. Returns false if nothing is left to remove.
    pub fn compact(&mut self, frontend: &mut impl Frontend) -> bool {
        let Some(cut) = self.conversation.compact() else { return false };
        self.known_files = Default::default();
        frontend.show(Event::Note { text: format!("The window is full, so {cut}.") });
        true
    }
}

impl Drop for Session {
    /// Stores the partial answer. A run is cancelled by dropping it, and at that point the answer so far is unsaved.
    fn drop(&mut self) {
        let is_cut_off = self.conversation.unfinished().is_some_and(|goal| goal.fragment().is_some());
        if let Some(log) = self.log.as_mut().filter(|_| is_cut_off) {
            drop(log.amend(&self.conversation));
        }
    }
}
