//! The review at the end of a turn, which checks whether the tool calls and their results show that the work is done.

use super::intent::Wants;
use super::record::{Call, Outcome, Remark, Step};
use super::turn::Progress;
use super::{Agent, Aid, Event, Frontend, StopReason};
use claw_chat::Model;
use claw_tools::{Effect, Group, description};

/// The review looks at this many of the latest commands that failed.
const MAX_REVIEWED_COMMANDS: usize = 3;

pub enum Verdict {
    Agrees,
    Disagrees(Gap),
    /// The user did not let a command be run again.
    Refused,
    /// The user said what to do instead.
    Steered,
}

/// The reason that the review rejects an answer.
#[derive(PartialEq)]
pub enum Gap {
    NoChange,
    NothingStored,
    /// This command has to pass, but fails.
    Failing(String),
    /// This file matches the user's question, but has not been read.
    Unread(String),
}

impl Gap {
    pub fn needs_change(&self) -> bool {
        !matches!(self, Self::Unread(_))
    }
}

impl Agent {
    /// True if [`Self::review`] could reject an answer at this point.
    pub(super) fn may_reject_answer(&self) -> bool {
        let goal = self.conversation.current();
        let needs_change = goal.intent.is_none() || goal.wants().is_change() || goal.wants().is_stored();
        let is_open = needs_change && !self.has_acted() || !self.failed_commands().is_empty();
        self.options.has(Aid::Guards) && (is_open || self.unread_table().is_some())
    }

    fn unread_table(&self) -> Option<&String> {
        self.conversation.current().matching_table.as_ref().filter(|_| self.is_unread_question())
    }

    /// Returns the unread file that matches a question, for when the model is about to answer from its own knowledge.
    pub(super) fn unread_match(&self) -> Option<Gap> {
        let path = self.unread_table().or(self.conversation.current().strong_hit.as_ref());
        path.filter(|_| self.options.has(Aid::Guards) && self.is_unread_question()).cloned().map(Gap::Unread)
    }

    /// True if the goal is a question and nothing has been read for it. The model is told so only once, since it may be
    /// right to answer anyway.
    fn is_unread_question(&self) -> bool {
        let goal = self.conversation.current();
        matches!(goal.wants(), Wants::Question | Wants::Sum) && goal.steps.is_empty() && goal.remarks.is_empty()
    }

    pub(super) async fn review(&mut self, answer: &str, model: &dyn Model, frontend: &mut impl Frontend) -> Verdict {
        if !self.may_reject_answer() || answer.trim().is_empty() {
            return Verdict::Agrees;
        }
        if let Some(path) = self.unread_table() {
            return Verdict::Disagrees(Gap::Unread(path.clone()));
        }
        for (call, may_pass_now) in self.failed_commands() {
            match self.review_command(call, may_pass_now, model, frontend).await {
                Verdict::Agrees => {}
                verdict => return verdict,
            }
        }
        if self.has_acted() {
            return Verdict::Agrees;
        }
        let gap = match self.intent(model, frontend).await {
            wants if wants.is_change() => Gap::NoChange,
            wants if wants.is_stored() => Gap::NothingStored,
            _ => return Verdict::Agrees,
        };
        if self.has_acted() || self.needs_no_change(answer, model, frontend).await {
            Verdict::Agrees
        } else {
            Verdict::Disagrees(gap)
        }
    }

    /// True if a request for a change is satisfied even though no file has changed.
    async fn needs_no_change(&self, answer: &str, model: &dyn Model, frontend: &mut impl Frontend) -> bool {
        let goal = self.conversation.current();
        // A command can do its work without a visible file change, as `git commit` does.
        let commands: Vec<_> =
            goal.steps.iter().filter(|step| step.succeeded == Some(true)).map(|it| it.call.gist()).collect();
        let subject = format!("Request: {:.300}\nCommands: {}", goal.request(), commands.join("; "));
        if !commands.is_empty() && self.answers("yes", "commands_did_it", &subject, model, frontend).await {
            return true;
        }
        if goal.wants() == Wants::Repair && !commands.is_empty() {
            return self.answers("no", "claims_change", answer, model, frontend).await;
        }
        // The model may have looked, and found that the condition of "if it fails, fix it" does not hold.
        !goal.steps.is_empty()
            && goal.steps.iter().all(|step| step.outcome != Outcome::Failed)
            && self.answers("condition", "is_conditional", &goal.request(), model, frontend).await
            && self.answers("no", "claims_change", answer, model, frontend).await
    }

    /// Reviews a command that failed. If the request needs it to pass and something may have changed since, it is run
    /// again.
    async fn review_command(
        &mut self,
        call: Call,
        may_pass_now: bool,
        model: &dyn Model,
        frontend: &mut impl Frontend,
    ) -> Verdict {
        if !self.has_acted() && !self.intent(model, frontend).await.is_change() {
            return Verdict::Agrees;
        }
        let subject = format!("Request: {:.300}\nCommand: {}", self.conversation.current().request(), call.gist());
        if self.answers("no", "must_pass", &subject, model, frontend).await {
            return Verdict::Agrees;
        }
        let gap = Gap::Failing(format!("{:.200}", call.gist()));
        if may_pass_now {
            frontend.show(Event::Note { text: "Checking that the command passes now.".to_owned() });
            match self.execute(Step::new(call), model, frontend).await {
                Progress::Continue => {}
                Progress::Redirected => return Verdict::Steered,
                Progress::Refused => return Verdict::Refused,
            }
        }
        let passes = may_pass_now && self.goal().steps.last().is_some_and(|step| step.succeeded == Some(true));
        if passes { Verdict::Agrees } else { Verdict::Disagrees(gap) }
    }

    /// Returns the commands whose latest run failed, newest first, each with whether anything may have changed since.
    fn failed_commands(&self) -> Vec<(Call, bool)> {
        let steps = &self.conversation.current().steps;
        let failures = steps.iter().enumerate().rev().filter(|(_, step)| step.succeeded == Some(false));
        let failures = failures.map(|(at, step)| (step, &steps[at + 1..]));
        // A command that could not be started is ignored if another command followed it, since it was only a wrong
        // first try.
        let failures =
            failures.filter(|(step, later)| !step.is_not_started || later.iter().all(|it| it.succeeded.is_none()));
        let open =
            failures.filter(|(step, later)| !later.iter().any(|it| it.call == step.call && it.succeeded.is_some()));
        let acts = |step: &Step| matches!(step.outcome, Outcome::Changed | Outcome::Ran);
        open.take(MAX_REVIEWED_COMMANDS).map(|(step, later)| (step.call.clone(), later.iter().any(acts))).collect()
    }

    /// True if an action of the requested kind has been done. A shell command counts only through the files that it
    /// changed.
    fn has_acted(&self) -> bool {
        let goal = self.conversation.current();
        let has_done = |effect: Effect| {
            let is_that = |step: &&Step| self.registry.get(&step.call.name).is_some_and(|tool| tool.effect() == effect);
            // An MCP tool reports no exit status and may do its work outside the workspace, so it counts without a
            // change.
            let counts = |step: &Step| step.succeeded.is_none() && (step.changes.is_empty() || effect == Effect::Run);
            goal.steps
                .iter()
                .filter(is_that)
                .any(|it| matches!(it.outcome, Outcome::Changed | Outcome::Ran) && counts(it))
        };
        let has_changed = !goal.changes().is_empty() || has_done(Effect::Write) || has_done(Effect::Send);
        has_done(Effect::Run)
            || match goal.wants() {
                Wants::Later => has_done(Effect::Store),
                Wants::Remember => has_done(Effect::Store) || has_changed,
                _ => has_changed,
            }
    }

    /// Tells the model what is missing, in reply to its answer.
    pub(super) fn object(&mut self, gap: &Gap, answer: String, frontend: &mut impl Frontend) {
        let fact = match gap {
            Gap::NoChange => "No file has been changed.".to_owned(),
            Gap::NothingStored => "Nothing has been stored or scheduled.".to_owned(),
            Gap::Failing(command) => format!("`{command}` still fails."),
            Gap::Unread(path) => format!("{path} has not been read."),
        };
        frontend.show(Event::Note { text: format!("{fact} Trying once more.") });
        let repairs = self.registry.specs_in(&[Group::REPAIR]).pop().filter(|_| matches!(gap, Gap::Failing(_)));
        let goal = self.goal();
        let offer = repairs.zip(goal.steps.last_mut()).map(|(tool, step)| {
            step.loaded.push(tool.name.clone());
            format!("\nYou can now call:\n{}", description(&tool))
        });
        let language = goal.language().map(|language| format!(", in {language}")).unwrap_or_default();
        let advice = match gap {
            Gap::Unread(_) => format!("If it may have the answer, call file_ask. If not, answer again{language}."),
            _ => format!("If what was asked can be done, do it now. If it cannot, say why{language}."),
        };
        let text = format!("{fact} {advice}{}", offer.unwrap_or_default());
        goal.remarks.push(Remark {
            after: goal.steps.len(),
            answer: Some(answer).filter(|it| !it.is_empty()),
            text,
            is_users: false,
        });
        self.save(frontend);
    }

    /// Ends the run as unfinished. The model's answer is not stored as the goal's, since it may be untrue.
    pub(super) fn give_up(&mut self, gap: &Gap, answer: String, frontend: &mut impl Frontend) -> StopReason {
        let reason = match gap {
            Gap::NoChange | Gap::NothingStored if self.options.read_only => {
                "you asked for a change, but this run is read-only".to_owned()
            }
            Gap::NoChange => "you asked for a change, but no file was changed".to_owned(),
            Gap::NothingStored => "you asked for something to be kept or scheduled, but nothing was".to_owned(),
            Gap::Failing(command) => format!("`{command}` still fails"),
            Gap::Unread(path) => format!("{path} was not read"),
        };
        if !answer.is_empty() {
            frontend.show(Event::Note { text: format!("The model says: {answer}") });
        }
        self.goal().unfinished = Some(reason.clone());
        self.save(frontend);
        StopReason::Unfinished { reason, answer }
    }
}
