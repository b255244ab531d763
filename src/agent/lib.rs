//! The agent, which holds one conversation in one workspace. The agent loop is in [`turn`].
//!
//! No code here interprets the wording of a goal or an answer. The model classifies what the user means, in
//! [`intent`], and the checks look only at tool calls, their results and file changes.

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

/// Returns the prompts if their demonstrations and questions parse, or else a message that says what is wrong.
pub fn checked(prompts: Prompts) -> Result<Prompts, String> {
    prompt::demonstrations(&prompts).map_err(|error| error.message().to_owned())?;
    Question::check_all(&prompts).map(|()| prompts)
}

/// Runs a model with tools on the goals of one conversation. A goal is one message from the user.
pub struct Agent {
    options: Options,
    workspace: Workspace,
    registry: Registry,
    /// Contents of the workspace's AGENTS.md, if any.
    instructions: Option<String>,
    /// Warning about AGENTS.md, shown to the user at the start of the first run.
    warning: Option<String>,
    conversation: Conversation,
    log: Option<Log>,
    /// The undo journal's turn, under which the current goal's file changes are recorded.
    turn: Turn,
    known_files: KnownFiles,
    advisor: Option<Advisor>,
    /// The step that was waiting for approval when the last run stopped. The next run starts with it.
    pending: Option<Step>,
    started: DateTime,
    window: usize,
    /// Number of context window tokens that the last reply and its prompt took.
    used: usize,
}

impl Agent {
    /// Creates an agent for a model whose context window holds `window` tokens.
    pub fn new(workspace: Workspace, mut registry: Registry, options: Options, window: usize) -> Self {
        if !options.has(Aid::Advice) {
            registry.retain_groups(|group| !group.needs_model());
        }
        if let Some(listed) = options.listed_groups() {
            registry.register_loader(listed);
        }
        let (instructions, warning) = workspace.context().instructions().unzip();
        Self {
            instructions,
            warning: warning.flatten().filter(|_| options.tools),
            conversation: Conversation::default(),
            log: None,
            turn: Turn::new(&workspace, "", None),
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

    /// Continues `conversation`, and stores each step in `log`.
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

    /// Leaves the workspace's `AGENTS.md` out of the prompt, for an agent whose instructions already contain it.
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

    /// Returns the id of the stored conversation, or `None` if it is not stored.
    pub fn id(&self) -> Option<i64> {
        self.log.as_ref()?.id()
    }

    /// Returns the percentage of the context window that is in use, from 0 to 100.
    pub fn fullness(&self) -> usize {
        (self.used * 100).div_ceil(self.window.max(1)).min(100)
    }

    /// Gives the agent its next goal, with any piped or attached `input`.
    pub fn ask(&mut self, words: &str, input: Option<&str>) {
        let mut goal = Goal { words: words.to_owned(), input: input.map(str::to_owned), ..Goal::default() };
        if self.options.has(Aid::Orientation) && self.registry.get("file_read").is_some() {
            let orientation = self.workspace.context().context_for(words);
            // A goal with input is about that input, and search hits from the workspace would compete with it.
            let mut leads =
                if input.is_none() { self.workspace.context().leads(words, &orientation) } else { Vec::new() };
            // A follow-up such as "Sorry, I meant 8" is about the previous turn, so a weak hit matches it only by
            // chance.
            leads.retain(|lead| lead.is_strong || self.conversation.goals.is_empty());
            goal.strong_hit = leads.iter().find(|lead| lead.is_strong).map(|lead| lead.path.clone());
            let named_table = orientation.named.into_iter().find(|path| self.workspace.reader().is_table(path));
            goal.matching_table =
                leads.first().filter(|lead| lead.is_row).map(|lead| lead.path.clone()).or(named_table);
            goal.hits = leads.into_iter().map(|lead| lead.text).collect();
            goal.files = Some(orientation.files);
            goal.absent = orientation.absent;
        }
        self.turn = Turn::new(&self.workspace, words, None);
        self.conversation.begin(goal, self.window);
    }

    /// Like [`Self::ask`], for a message that a person typed. A message that is too long for the context window becomes
    /// the input, and its start and end become the goal.
    pub fn ask_as_typed(&mut self, message: &str, input: Option<&str>) {
        match input::ends_of_pasted(message, self.window).filter(|_| input.is_none()) {
            Some(ends) => self.ask(&ends, Some(message)),
            None => self.ask(message, input),
        }
    }

    /// Records the current goal's file changes as part of this turn of the undo journal.
    pub fn join(&mut self, turn: Turn) {
        self.turn = turn;
    }

    /// Returns the current goal, so that the caller can add context to it.
    pub fn goal(&mut self) -> &mut Goal {
        self.conversation.current_mut()
    }

    /// Reopens the last goal so that the next run continues it. Returns false if there is no unanswered last goal.
    pub fn resume(&mut self) -> bool {
        let Some(goal) = self.conversation.goals.last_mut().filter(|goal| goal.answer.is_none()) else { return false };
        goal.unfinished = None;
        goal.is_left_out = false;
        self.turn = Turn::new(&self.workspace, &goal.words, goal.turns.last().copied());
        true
    }

    /// Makes the next run start with the last tool call, if that call was still waiting for approval.
    pub fn retry(&mut self) {
        let waiting = self.goal().steps.pop_if(|step| step.outcome == Outcome::NotRun);
        self.pending = waiting.map(|step| Step { is_vouched: true, ..step });
    }

    /// Ends the current goal with this answer, and saves the conversation.
    pub fn report(&mut self, answer: String, frontend: &mut impl Frontend) -> StopReason {
        self.goal().answer = Some(answer.clone());
        self.save(frontend);
        StopReason::Answered { answer }
    }

    /// Pins the last goal and its answer, so that compaction never summarises them. Returns false if there is no goal.
    pub fn pin(&mut self, frontend: &mut impl Frontend) -> bool {
        let is_pinned = self.conversation.goals.last_mut().map(|goal| goal.is_pinned = true).is_some();
        self.save(frontend);
        is_pinned
    }

    /// Stores the conversation. After a failure, it tells the user and stops storing, since the work is still worth
    /// doing.
    pub fn save(&mut self, frontend: &mut impl Frontend) {
        if let Some(Err(error)) = self.log.as_mut().map(|log| log.save(&self.conversation)) {
            frontend.show(Event::Note { text: format!("This conversation is no longer stored: {error}") });
            self.log = None;
        }
    }
}

impl Drop for Agent {
    /// Stores the partial answer. A run is cancelled by dropping it, and at that point the answer so far is unsaved.
    fn drop(&mut self) {
        let is_cut_off = self.conversation.unfinished().is_some_and(|goal| goal.fragment().is_some());
        if let Some(log) = self.log.as_mut().filter(|_| is_cut_off) {
            drop(log.amend(&self.conversation));
        }
    }
}
