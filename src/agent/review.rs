//! The review at the end of a turn, which checks whether the tool calls and their results show that the work is done.

use super::classify::classify;
use super::intent::Wants;
use super::record::{Call, Goal, Outcome, Remark, Step};
use super::run::Run;
use super::step::{Progress, execute};
use super::{Aid, Event, Frontend, StopReason};
use claw_tools::{Effect, Group, Registry, description};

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
    NoCommit,
    /// The last thing that happened is that this command timed out.
    TimedOut(String),
    /// This command has to pass, but fails.
    Failing(String),
    /// This file matches the user's question, but has not been read.
    Unread(String),
}

impl Gap {
    pub fn needs_change(&self) -> bool {
        !matches!(self, Self::Unread(_) | Self::TimedOut(_))
    }
}

/// True if [`review`] could reject an answer at this point.
pub fn may_reject_answer(run: &Run<'_>) -> bool {
    let goal = run.session.goal();
    let needs_change = goal.intent.is_none() || goal.wants().is_change() || goal.wants().is_stored();
    let is_open = needs_change && !has_acted(run.session.goal(), &run.setup.registry)
        || !failed_commands(run.session.goal()).is_empty();
    run.setup.options.has(Aid::Guards) && (is_open || unread_table(run.session.goal()).is_some())
}

fn unread_table(goal: &Goal) -> Option<&String> {
    goal.matching_table.as_ref().filter(|_| is_unread_question(goal))
}

/// Returns the unread file that matches a question, for when the model is about to answer from its own knowledge.
pub fn unread_match(run: &Run<'_>) -> Option<Gap> {
    let path = unread_table(run.session.goal()).or(run.session.goal().strong_hit.as_ref());
    path.filter(|_| run.setup.options.has(Aid::Guards) && is_unread_question(run.session.goal()))
        .cloned()
        .map(Gap::Unread)
}

/// True if the goal is a question and nothing has been read for it. The model is told so only once, since it may be
/// right to answer anyway.
fn is_unread_question(goal: &Goal) -> bool {
    matches!(goal.wants(), Wants::Question | Wants::Sum) && goal.steps.is_empty() && goal.remarks.is_empty()
}

pub async fn review(run: &mut Run<'_>, answer: &str, frontend: &mut impl Frontend) -> Verdict {
    if !may_reject_answer(run) || answer.trim().is_empty() {
        return Verdict::Agrees;
    }
    if let Some(path) = unread_table(run.session.goal()) {
        return Verdict::Disagrees(Gap::Unread(path.clone()));
    }
    if let Some(step) = run.session.goal().steps.last().filter(|step| has_timed_out(step)) {
        return Verdict::Disagrees(Gap::TimedOut(format!("{:.200}", step.call.summary_line())));
    }
    for (call, may_pass_now) in failed_commands(run.session.goal()) {
        match review_command(run, call, may_pass_now, frontend).await {
            Verdict::Agrees => {}
            verdict => return verdict,
        }
    }
    if has_acted(run.session.goal(), &run.setup.registry) {
        return Verdict::Agrees;
    }
    let gap = match classify(run, frontend).await {
        Wants::Commit => Gap::NoCommit,
        wants if wants.is_change() => Gap::NoChange,
        wants if wants.is_stored() => Gap::NothingStored,
        _ => return Verdict::Agrees,
    };
    if has_acted(run.session.goal(), &run.setup.registry) || needs_no_change(run, answer, frontend).await {
        Verdict::Agrees
    } else {
        Verdict::Disagrees(gap)
    }
}

/// True if a request for a change is satisfied even though no file has changed.
async fn needs_no_change(run: &Run<'_>, answer: &str, frontend: &mut impl Frontend) -> bool {
    let goal = run.session.goal();
    // A command can do its work without a visible file change, as `git commit` does.
    let commands: Vec<_> =
        goal.steps.iter().filter(|step| step.succeeded == Some(true)).map(|it| it.call.summary_line()).collect();
    let subject = format!("Request: {:.300}\nCommands: {}", goal.request(), commands.join("; "));
    if !commands.is_empty() && run.answers("yes", "commands_did_it", &subject, frontend).await {
        return true;
    }
    if goal.wants() == Wants::Repair && !commands.is_empty() {
        return run.answers("no", "claims_change", answer, frontend).await;
    }
    // The model may have looked, and found that the condition of "if it fails, fix it" does not hold.
    !goal.steps.is_empty()
        && goal.steps.iter().all(|step| step.outcome != Outcome::Failed)
        && run.answers("condition", "is_conditional", &goal.request(), frontend).await
        && run.answers("no", "claims_change", answer, frontend).await
}

/// Reviews a command that failed. If the request needs it to pass and something may have changed since, it is run
/// again.
async fn review_command(run: &mut Run<'_>, call: Call, may_pass_now: bool, frontend: &mut impl Frontend) -> Verdict {
    if !has_acted(run.session.goal(), &run.setup.registry) && !classify(run, frontend).await.is_change() {
        return Verdict::Agrees;
    }
    let subject = format!("Request: {:.300}\nCommand: {}", run.session.goal().request(), call.summary_line());
    if run.answers("no", "must_pass", &subject, frontend).await {
        return Verdict::Agrees;
    }
    let gap = Gap::Failing(format!("{:.200}", call.summary_line()));
    if may_pass_now {
        frontend.show(Event::Note { text: "Checking that the command passes now.".to_owned() });
        match execute(run, Step::new(call), frontend).await {
            Progress::Continue => {}
            Progress::Redirected => return Verdict::Steered,
            Progress::Refused => return Verdict::Refused,
        }
    }
    let passes = may_pass_now && run.session.goal_mut().steps.last().is_some_and(|step| step.succeeded == Some(true));
    if passes { Verdict::Agrees } else { Verdict::Disagrees(gap) }
}

/// Returns the commands whose latest run failed, newest first, each with whether anything may have changed since.
fn failed_commands(goal: &Goal) -> Vec<(Call, bool)> {
    let steps = &goal.steps;
    let failures = steps.iter().enumerate().rev().filter(|(_, step)| step.succeeded == Some(false));
    let failures = failures.map(|(at, step)| (step, &steps[at + 1..]));
    // A command that could not be started, or never ended, is ignored if another command followed it, since it was only
    // a wrong first try.
    let is_false_start = |step: &Step| step.is_not_started || has_timed_out(step);
    let failures =
        failures.filter(|(step, later)| !is_false_start(step) || later.iter().all(|it| it.succeeded.is_none()));
    let open = failures.filter(|(step, later)| !later.iter().any(|it| it.call == step.call && it.succeeded.is_some()));
    let acts = |step: &Step| matches!(step.outcome, Outcome::Changed | Outcome::Ran);
    open.take(MAX_REVIEWED_COMMANDS).map(|(step, later)| (step.call.clone(), later.iter().any(acts))).collect()
}

/// Only a timeout is both an error and a command's failure.
fn has_timed_out(step: &Step) -> bool {
    step.outcome == Outcome::Failed && step.succeeded == Some(false)
}

/// True if an action of the requested kind has been done. A shell command counts only through the files that it
/// changed.
fn has_acted(goal: &Goal, registry: &Registry) -> bool {
    let has_done = |effect: Effect| {
        let is_that = |step: &&Step| registry.get(&step.call.name).is_some_and(|tool| tool.effect() == effect);
        // An MCP tool reports no exit status and may do its work outside the workspace, so it counts without a
        // change.
        let counts = |step: &Step| step.succeeded.is_none() && (step.changes.is_empty() || effect == Effect::Run);
        goal.steps.iter().filter(is_that).any(|it| matches!(it.outcome, Outcome::Changed | Outcome::Ran) && counts(it))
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
pub fn send_back(run: &mut Run<'_>, gap: &Gap, answer: String, frontend: &mut impl Frontend) {
    let fact = match gap {
        Gap::NoChange => "No file has been changed.".to_owned(),
        Gap::NothingStored => "Nothing has been stored or scheduled.".to_owned(),
        Gap::NoCommit => "Nothing has been committed.".to_owned(),
        Gap::TimedOut(command) => format!("`{command}` did not finish."),
        Gap::Failing(command) => format!("`{command}` still fails."),
        Gap::Unread(path) => format!("{path} has not been read."),
    };
    frontend.show(Event::Note { text: format!("{fact} Trying once more.") });
    let repairs = run.setup.registry.specs_in(&[Group::REPAIR]).pop().filter(|_| matches!(gap, Gap::Failing(_)));
    let goal = run.session.goal_mut();
    let offer = repairs.zip(goal.steps.last_mut()).map(|(tool, step)| {
        step.loaded.push(tool.name.clone());
        format!("\nYou can now call:\n{}", description(&tool))
    });
    let language = goal.language().map(|language| format!(", in {language}")).unwrap_or_default();
    let advice = match gap {
        Gap::Unread(_) => format!("If it may have the answer, call file_ask. If not, answer again{language}."),
        Gap::NoCommit => "Call git_commit_changes.".to_owned(),
        _ => format!("If what was asked can be done, do it now. If it cannot, say why{language}."),
    };
    let text = format!("{fact} {advice}{}", offer.unwrap_or_default());
    goal.remarks.push(Remark {
        after: goal.steps.len(),
        answer: Some(answer).filter(|it| !it.is_empty()),
        text,
        is_users: false,
    });
    run.session.save(frontend);
}

/// Ends the run as unfinished. The model's answer is not stored as the goal's, since it may be untrue.
pub fn give_up(run: &mut Run<'_>, gap: &Gap, answer: String, frontend: &mut impl Frontend) -> StopReason {
    let reason = match gap {
        Gap::NoChange | Gap::NothingStored | Gap::NoCommit if run.setup.options.read_only => {
            "you asked for a change, but this run is read-only".to_owned()
        }
        Gap::NoChange => "you asked for a change, but no file was changed".to_owned(),
        Gap::NothingStored => "you asked for something to be kept or scheduled, but nothing was".to_owned(),
        Gap::NoCommit => "you asked for a commit, but none was made".to_owned(),
        Gap::TimedOut(command) => format!("`{command}` did not finish"),
        Gap::Failing(command) => format!("`{command}` still fails"),
        Gap::Unread(path) => format!("{path} was not read"),
    };
    if !answer.is_empty() {
        frontend.show(Event::Note { text: format!("The model says: {answer}") });
    }
    run.session.goal_mut().unfinished = Some(reason.clone());
    run.session.save(frontend);
    StopReason::Unfinished { reason, answer }
}
