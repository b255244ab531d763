//! The agent: one conversation in one workspace. The loop is in [`turn`].
//!
//! No code here reads the wording of a goal or an answer. What the user means comes from the model, in [`intent`], and
//! the checks go by calls, results and changes.

mod advisor;
mod approval_policy;
mod checks;
mod conversation;
mod event;
mod export;
mod forgetting;
mod history;
mod input;
mod intent;
mod listen;
mod options;
mod prompt;
mod record;
mod request;
mod review;
mod step;
#[cfg(test)]
mod tests;
mod trust;
mod turn;

use jiff::civil::DateTime;

pub use advisor::Advisor;
pub use approval_policy::ApprovalPolicy;
use checks::KnownFiles;
pub use conversation::Conversation;
pub use event::{Approval, Event, Frontend, Need, StopReason};
pub use history::{History, Log, Stored};
pub use intent::Intent;
pub use listen::progress;
pub use options::{Aid, Options};
use record::Step;
pub use record::{Brief, Call, Goal, Outcome};

use claw_prompts::{Prompts, Question};
use claw_tools::{Registry, Turn, Workspace};

/// The prompts, if the agent can read them.
pub fn checked(prompts: Prompts) -> Result<Prompts, String> {
    prompt::demonstrations(&prompts).map_err(|error| error.message().to_owned())?;
    Question::check_all(&prompts).map(|()| prompts)
}

pub struct Agent {
    options: Options,
    workspace: Workspace,
    registry: Registry,
    /// Contents of the workspace's AGENTS.md, if any.
    instructions: Option<String>,
    /// What the user is told at the start of the first run.
    warning: Option<String>,
    conversation: Conversation,
    log: Option<Log>,
    /// The journal records the changes for the goal at hand under it.
    turn: Turn,
    known_files: KnownFiles,
    advisor: Option<Advisor>,
    /// The step that the next run starts with, which was waiting for approval when the last run stopped.
    pending: Option<Step>,
    started: DateTime,
    window: usize,
    /// How many tokens of the window the last reply and its prompt took.
    used: usize,
}

impl Agent {
    /// An agent for a model whose window holds this many tokens.
    pub fn new(workspace: Workspace, mut registry: Registry, options: Options, window: usize) -> Self {
        if !options.has(Aid::Advice) {
            registry.retain_groups(|group| !group.needs_model());
        }
        if let Some(listed) = options.listed_groups() {
            registry.register_loader(listed);
        }
        let (instructions, warning) = workspace.instructions().unzip();
        Self {
            instructions,
            warning: warning.flatten().filter(|_| options.tools),
            conversation: Conversation::default(),
            log: None,
            turn: workspace.turn("", None),
            known_files: KnownFiles::default(),
            started: jiff::ZonedDateTime::now().datetime(),
            advisor: None,
            pending: None,
            used: 0,
            workspace,
            registry,
            options,
            window,
        }
    }

    /// Goes on with `conversation`, and stores each step in `log`.
    #[must_use]
    pub fn continuing(mut self, conversation: Conversation, log: Option<Log>) -> Self {
        self.conversation = conversation;
        self.log = log;
        self
    }

    #[must_use]
    pub fn advised_by(mut self, advisor: Option<Advisor>) -> Self {
        self.advisor = advisor;
        self
    }

    /// For an agent whose instructions hold the folder's `AGENTS.md` already.
    #[must_use]
    pub fn without_folder_notes(mut self) -> Self {
        self.instructions = None;
        self.warning = None;
        self
    }

    pub fn conversation(&self) -> &Conversation {
        &self.conversation
    }

    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// The id of the stored conversation.
    pub fn id(&self) -> Option<i64> {
        self.log.as_ref()?.id()
    }

    /// How full the window is, from 0 to 100.
    pub fn fullness(&self) -> usize {
        (self.used * 100).div_ceil(self.window.max(1)).min(100)
    }

    /// Gives the agent its next goal, with any `input` that came along.
    pub fn ask(&mut self, words: &str, input: Option<&str>) {
        let mut goal = Goal { words: words.to_owned(), input: input.map(str::to_owned), ..Goal::default() };
        if self.options.has(Aid::Orientation) && self.registry.get("file_read").is_some() {
            let orientation = self.workspace.context_for(words);
            // Input is the subject, and lines from the folder would compete with it.
            let mut leads = if input.is_none() { self.workspace.leads(words, &orientation) } else { Vec::new() };
            // "Sorry, I meant 8" is about the turn before, and a line that has one of its words is there by chance.
            leads.retain(|lead| lead.is_strong || self.conversation.goals.is_empty());
            goal.strong_hit = leads.iter().find(|lead| lead.is_strong).map(|lead| lead.path.clone());
            let named_table = orientation.named.into_iter().find(|path| self.workspace.is_table(path));
            goal.matching_table =
                leads.first().filter(|lead| lead.is_row).map(|lead| lead.path.clone()).or(named_table);
            goal.hits = leads.into_iter().map(|lead| lead.text).collect();
            goal.files = Some(orientation.files);
            goal.absent = orientation.absent;
        }
        self.turn = self.workspace.turn(words, None);
        self.conversation.begin(goal, self.window);
    }

    /// The same for a person's message. If a text that is too long is pasted into it, that becomes the input.
    pub fn ask_as_typed(&mut self, message: &str, input: Option<&str>) {
        match input::ends_of_pasted(message, self.window).filter(|_| input.is_none()) {
            Some(ends) => self.ask(&ends, Some(message)),
            None => self.ask(message, input),
        }
    }

    /// Has the changes for the goal at hand recorded as a part of this turn.
    pub fn join(&mut self, turn: Turn) {
        self.turn = turn;
    }

    /// The goal that was just given, to add what is known about it.
    pub fn goal(&mut self) -> &mut Goal {
        self.conversation.current_mut()
    }

    /// Takes up the last goal again, if it has no answer.
    pub fn resume(&mut self) -> bool {
        let Some(goal) = self.conversation.goals.last_mut().filter(|goal| goal.answer.is_none()) else { return false };
        goal.unfinished = None;
        goal.is_left_out = false;
        self.turn = self.workspace.turn(&goal.words, goal.turns.last().copied());
        true
    }

    /// If the last call still awaited its approval, the next run starts with that very call.
    pub fn retry(&mut self) {
        let waiting = self.goal().steps.pop_if(|step| step.outcome == Outcome::NotRun);
        self.pending = waiting.map(|step| Step { is_vouched: true, ..step });
    }

    /// Ends the goal at hand with this answer.
    pub fn report(&mut self, answer: String, frontend: &mut impl Frontend) -> StopReason {
        self.goal().answer = Some(answer.clone());
        self.save(frontend);
        StopReason::Answered { answer }
    }

    /// Keeps the last goal and its answer in the window for good. False where there is none.
    pub fn pin(&mut self, frontend: &mut impl Frontend) -> bool {
        let is_pinned = self.conversation.goals.last_mut().map(|goal| goal.is_pinned = true).is_some();
        self.save(frontend);
        is_pinned
    }

    /// The work is still worth doing where it cannot be stored.
    pub fn save(&mut self, frontend: &mut impl Frontend) {
        if let Some(Err(error)) = self.log.as_mut().map(|log| log.save(&self.conversation)) {
            frontend.show(Event::Note { text: format!("This conversation is no longer stored: {error}") });
            self.log = None;
        }
    }
}

impl Drop for Agent {
    /// A run is stopped by dropping it, and the answer so far has not been stored yet.
    fn drop(&mut self) {
        let is_cut_off = self.conversation.unfinished().is_some_and(|goal| goal.fragment().is_some());
        if let Some(log) = self.log.as_mut().filter(|_| is_cut_off) {
            drop(log.amend(&self.conversation));
        }
    }
}
