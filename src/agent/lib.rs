//! The agent, which holds one conversation in one workspace. The agent loop is in [`agent_loop`].
//!
//! No code here interprets the wording of a goal or an answer. The model classifies what the user means, in
//! [`intent`], and the checks look only at tool calls, their results and file changes.

mod advisor;
mod agent_loop;
mod approval_policy;
mod attachments;
mod branches;
mod checks;
mod classify;
mod conversation;
mod event;
mod forgetting;
mod history;
mod images;
mod input;
mod intent;
mod listen;
mod listing;
mod options;
mod orientation;
mod prompt;
mod record;
mod request;
mod review;
mod run;
mod secrets;
mod session;
mod setup;
mod step;
mod stored;
mod stored_image;
#[cfg(test)]
mod tests;
mod trust;
mod undone;
mod window;

pub use advisor::Advisor;
pub use approval_policy::ApprovalPolicy;
pub use attachments::Attachment;
pub use branches::Node;
use claw_chat::{Error, Model, Request};
use claw_prompts::{Prompts, Question};
use claw_tools::{Journal, Registry, Turn, Workspace};
pub use conversation::Conversation;
pub use event::{Approval, Event, Frontend, Need, StopReason, progress};
pub use history::{History, Log};
pub use images::WORDS_FOR_IMAGE;
pub use intent::Intent;
pub use listing::{Detail, Listed};
pub use options::{Aid, Options};
use orientation::new_goal;
use record::Step;
pub use record::{Brief, Call, Goal, Outcome};
use request::RequestBuilder;
use run::Run;
use session::Session;
use setup::Setup;
use step::Progress;
pub use stored::Stored;
pub use stored_image::StoredImage;
use trust::MaskedModel;
pub use undone::JournalTurn;

/// Returns the prompts if their demonstrations and questions parse, or else a message that says what is wrong.
pub fn checked(prompts: Prompts) -> Result<Prompts, String> {
    prompt::demonstrations(&prompts).map_err(|error| error.message().to_owned())?;
    Question::check_all(&prompts).map(|()| prompts)
}

/// Runs a model with tools on the goals of one conversation. A goal is one message from the user.
pub struct Agent {
    setup: Setup,
    session: Session,
    /// The undo journal's turn, under which the current goal's file changes are recorded.
    turn: Turn,
    advisor: Option<Advisor>,
    /// Warning about AGENTS.md, shown to the user at the start of the first run.
    warning: Option<String>,
    /// The step that was waiting for approval when the last run stopped. The next run starts with it.
    pending: Option<Step>,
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
        Journal::recover(&workspace);
        let (instructions, warning) = workspace.context().instructions().unzip();
        let started = jiff::ZonedDateTime::now().datetime();
        Self {
            warning: warning.flatten().filter(|_| options.tools),
            turn: Turn::new(&workspace, "", None),
            setup: Setup { options, workspace, registry, instructions, started, window },
            session: Session::default(),
            advisor: None,
            pending: None,
        }
    }

    /// Continues `conversation`, and stores each step in `log`.
    #[must_use]
    pub fn continuing(mut self, conversation: Conversation, log: Option<Log>) -> Self {
        self.session.conversation = conversation;
        self.session.log = log;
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
        self.setup.instructions = None;
        self.warning = None;
        self
    }

    /// Goes on with the conversation of `previous`, which had another model or other tools.
    pub fn take_over(&mut self, previous: Self) {
        self.session = previous.session;
    }

    /// Replaces the options. The tools stay those that the first options chose.
    pub fn set_options(&mut self, options: Options) {
        self.setup.options = options;
    }

    pub fn conversation(&self) -> &Conversation {
        &self.session.conversation
    }

    pub fn registry(&self) -> &Registry {
        &self.setup.registry
    }

    /// Returns the id of the stored conversation, or `None` if it is not stored.
    pub fn id(&self) -> Option<i64> {
        self.session.log.as_ref()?.id()
    }

    /// Returns the percentage of the context window that is in use, from 0 to 100.
    pub fn fullness(&self) -> usize {
        (self.session.used_tokens * 100).div_ceil(self.setup.window.max(1)).min(100)
    }

    /// Gives the agent its next goal, with any piped or attached `input`.
    pub fn ask(&mut self, words: &str, input: Option<&str>) {
        // The goal lists the files, so what a crashed command left behind is repaired first.
        Journal::recover(&self.setup.workspace);
        let goal = new_goal(&self.setup, words, input, !self.session.conversation.goals.is_empty());
        let goal = Goal { undone: undone::turns(&self.session.conversation.goals, &self.setup.workspace), ..goal };
        self.turn = Turn::new(&self.setup.workspace, words, None);
        self.session.conversation.begin(goal, self.setup.window);
    }

    /// Like [`Self::ask`], for a message that a person typed. A message that is too long for the context window becomes
    /// the input, and its start and end become the goal.
    pub fn ask_as_typed(&mut self, message: &str, input: Option<&str>) {
        match input::ends_of_pasted(message, self.setup.window).filter(|_| input.is_none()) {
            Some(ends) => self.ask(&ends, Some(message)),
            None => self.ask(message, input),
        }
    }

    /// Adds images to the goal that was just given.
    pub fn attach(&mut self, images: impl IntoIterator<Item = impl Into<StoredImage>>) {
        let goal = self.goal();
        goal.images.extend(images.into_iter().map(Into::into));
        if goal.images.is_empty() {
            return;
        }
        if goal.words.trim().is_empty() {
            goal.words = WORDS_FOR_IMAGE.to_owned();
        }
        // The goal is about its images, and search hits from the workspace would compete with them.
        goal.hits.clear();
        goal.strong_hit = None;
    }

    /// Records the current goal's file changes as part of this turn of the undo journal.
    pub fn join(&mut self, turn: Turn) {
        self.turn = turn;
    }

    /// Returns the current goal, so that the caller can add context to it.
    pub fn goal(&mut self) -> &mut Goal {
        self.session.conversation.current_mut()
    }

    /// Reopens the last goal so that the next run continues it. Returns false if there is no unanswered last goal.
    pub fn resume(&mut self) -> bool {
        let Some(goal) = self.session.conversation.goals.last_mut().filter(|goal| goal.answer.is_none()) else {
            return false;
        };
        goal.unfinished = None;
        goal.is_left_out = false;
        Journal::recover(&self.setup.workspace);
        self.turn = Turn::new(&self.setup.workspace, &goal.words, goal.turns.last().copied());
        true
    }

    /// Makes the next run start with the last tool call, if that call was still waiting for approval.
    pub fn retry(&mut self) {
        let waiting = self.goal().steps.pop_if(|step| step.outcome == Outcome::NotRun);
        self.pending = waiting.map(|step| Step { is_vouched: true, ..step });
    }

    /// Pins the last goal and its answer, so that compaction never summarises them. Returns false if there is no goal.
    pub fn pin(&mut self, frontend: &mut impl Frontend) -> bool {
        let is_pinned = self.session.conversation.goals.last_mut().map(|goal| goal.is_pinned = true).is_some();
        self.session.save(frontend);
        is_pinned
    }

    /// Stores the conversation. After a failure, it tells the user and stops storing.
    pub fn save(&mut self, frontend: &mut impl Frontend) {
        self.session.save(frontend);
    }

    /// Ends the current goal with this answer, and saves the conversation.
    pub fn report(&mut self, answer: String, frontend: &mut impl Frontend) -> StopReason {
        self.session.report(answer, frontend)
    }

    /// Records that the user declined the last tool call and gave a reason. The model tries again with that reason.
    pub fn decline(&mut self, reason: String) {
        self.session.decline(reason);
    }

    /// True if the context window has text that anyone could have written.
    pub fn has_untrusted_text(&self) -> bool {
        trust::has_untrusted_text(&self.session.conversation, &self.setup.registry, None)
    }

    /// Works on the goal until there is an answer, or a reason to stop.
    pub async fn run(&mut self, model: &dyn Model, frontend: &mut impl Frontend) -> Result<StopReason, Error> {
        let model = self.guard_secrets(model);
        if self.pending.is_none() {
            self.session.save(frontend);
        }
        if let Some(warning) = self.warning.take() {
            frontend.show(Event::Note { text: format!("warning: {warning}") });
        }
        let mut run = Run { setup: &self.setup, session: &mut self.session, turn: &self.turn, model: &model };
        let seemed_to_see = model.sees_images();
        let mut outcome = agent_loop::work(&mut run, self.advisor.as_ref(), self.pending.take(), frontend).await;
        // A remote model may turn out to be blind only when it refuses an image. A vision model then looks for it.
        if outcome.is_err() && seemed_to_see && !model.sees_images() {
            run.session.goal_mut().intent = None;
            outcome = agent_loop::work(&mut run, self.advisor.as_ref(), None, frontend).await;
        }
        if outcome.is_err() {
            self.session.save(frontend);
        }
        outcome
    }

    /// Executes a tool call that does not come from the agent loop, as a step of the current goal. Returns false if the
    /// user refuses it.
    pub async fn execute_call(&mut self, call: Call, model: &dyn Model, frontend: &mut impl Frontend) -> bool {
        let model = self.guard_secrets(model);
        let mut run = Run { setup: &self.setup, session: &mut self.session, turn: &self.turn, model: &model };
        step::execute(&mut run, Step { is_vouched: true, ..Step::new(call) }, frontend).await != Progress::Refused
    }

    /// Returns the first request for the current goal.
    pub fn first_request(&self) -> Request {
        self.requests().first_request()
    }

    /// Returns the parts of the current goal's prompt, each with a label.
    pub fn goal_parts(&self) -> [(&'static str, String); 8] {
        self.requests().goal_parts()
    }

    /// Returns requests that warm the prompt cache. They share a prefix with the next goal's requests, and decode only
    /// one token.
    pub fn warm_up_requests(&mut self, model: &dyn Model) -> Vec<Request> {
        let files =
            self.setup.options.has(Aid::Orientation).then(|| self.setup.workspace.context().context_for("").files);
        self.session.conversation.goals.push(Goal { words: ".".into(), files, ..Goal::default() });
        let question = claw_prompts::Question::named(&self.setup.options.prompts, "wants").ok();
        let question =
            question.filter(|_| self.setup.options.asks_first()).map(|it| it.request(".", model.is_steerable()));
        let requests = question.into_iter().chain([self.first_request()]);
        let requests = requests.map(|request| Request { max_tokens: Some(1), ..request }).collect();
        self.session.conversation.goals.pop();
        requests
    }

    fn requests(&self) -> RequestBuilder<'_> {
        RequestBuilder { setup: &self.setup, conversation: &self.session.conversation }
    }

    /// Sets which secret files the tools may show in this run, and returns `model` with secrets masked in its requests.
    fn guard_secrets<'a>(&self, model: &'a dyn Model) -> MaskedModel<'a> {
        let is_remote = model.is_remote() || self.advisor.as_ref().is_some_and(|advisor| advisor.model.is_remote());
        trust::guard_secrets(&self.setup.workspace, &self.session.conversation, is_remote);
        MaskedModel::new(model, &self.setup.workspace, &self.session.conversation)
    }
}
