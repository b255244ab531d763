//! Checks between what a model asks for and what is done. A grammar can force a call's shape, but never its sense.
//!
//! A guard does not lecture. It reads a file in place of a rash call, or narrows what the next turn may call.

mod answers;
mod intent;
mod repeats;
mod sources;

use intent::Intent;
pub use sources::Correction;
use sources::Sources;

use super::conversation::Conversation;
use super::record::{Call, Goal, Outcome};
use crate::tools::{Orientation, Risk, Workspace};

pub struct Guards {
    workspace: Workspace,
    sources: Sources,
    orientation: Orientation,
    intent: Intent,
    /// Those that were raised for this goal. None is raised twice, since it may be mistaken.
    raised: Vec<Objection>,
}

pub enum Verdict {
    /// Make this call, which may differ from the one that was asked for.
    Make(Call, Option<Correction>),
    Object(Objection),
}

/// Why a reply is set aside.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Objection {
    /// With the work done, or nothing more to try.
    Repeat,
    /// A look is repeated while a change is due.
    Dithering,
    WriteOnQuestion,
    Plan,
    CallInProse,
    Claim,
    Idle,
    Unsearched,
    Figure,
}

/// What the next reply may be.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Turn {
    Free,
    Answer,
    /// Any call, and no answer.
    Work,
    /// A call that changes no file.
    Look,
    /// A call that changes a file.
    Change,
    Calculate,
}

impl Guards {
    pub fn new(workspace: Workspace) -> Self {
        let (sources, orientation) = Default::default();
        Self { workspace, sources, orientation, intent: Intent::default(), raised: Vec::new() }
    }

    pub fn begin(&mut self, words: &str, orientation: Orientation) {
        (self.intent, self.raised) = (Intent::of(words, &orientation), Vec::new());
        self.orientation = orientation;
    }

    /// After a call that went well.
    pub fn learn(&mut self, call: &Call) {
        self.sources.learn(call, &self.workspace);
    }

    /// Results have left the window.
    pub fn forget_reads(&mut self) {
        self.sources = Sources::default();
    }

    pub fn check_call(&mut self, mut call: Call, risk: Risk, conversation: &Conversation) -> Verdict {
        let goal = conversation.current();
        if risk == Risk::Write && self.intent.is_question {
            return Verdict::Object(Objection::WriteOnQuestion);
        }
        let moved = sources::resolve(&mut call, &self.workspace);
        let unseen = self.sources.check(&call, &self.workspace).or_else(|| self.unread_source(&call, risk, goal));
        if let Some(Correction::Unread(path) | Correction::Stale(path)) = &unseen {
            let reading = sources::reading(path, &self.orientation, &self.workspace);
            // A file that cannot be read is left to the tool's own error.
            if !goal.steps.iter().any(|step| step.call == reading && step.outcome == Outcome::Failed) {
                return Verdict::Make(reading, unseen);
            }
        }
        if !repeats::repeats(&call, &goal.steps, conversation.forgotten_steps()) && !repeats::cycles(&call, &goal.steps)
        {
            return Verdict::Make(call, moved);
        }
        let dithers = risk == Risk::Read && self.is_change_due(goal) && !goal.has(Outcome::Failed);
        Verdict::Object(self.raise(Objection::Dithering, dithers).unwrap_or(Objection::Repeat))
    }

    /// The file that a write or a sum has to draw on, where nothing has been read.
    fn unread_source(&self, call: &Call, risk: Risk, goal: &Goal) -> Option<Correction> {
        let expression = call.arguments["expression"].as_str().filter(|_| call.name == "calc");
        let said = || [goal.words.as_str()].into_iter().chain(goal.input.as_deref());
        let lead = match expression {
            _ if goal.has(Outcome::Read) || goal.has(Outcome::Ran) => None,
            Some(expression) if answers::has_unfounded_figure(expression, said()) => self.lead(),
            _ if risk == Risk::Write && call.arguments["content"].is_string() => {
                self.orientation.named.first().map(String::as_str)
            }
            _ => None,
        };
        lead.filter(|path| !self.sources.has_seen(path)).map(|path| Correction::Unread(path.to_owned()))
    }

    fn lead(&self) -> Option<&str> {
        self.orientation.named.first().or(self.orientation.hits.first().map(|hit| &hit.path)).map(String::as_str)
    }

    /// Whether the goal may be left to the model as it is without tools.
    pub fn check_chat(&mut self, goal: &Goal) -> Option<Objection> {
        let is_about_files = self.intent.wants_change || !self.orientation.named.is_empty();
        if goal.steps.is_empty() { self.raise(Objection::Unsearched, is_about_files) } else { Some(Objection::Repeat) }
    }

    /// Whether an answer now would likely be objected to, and so should not be shown while it is written.
    pub fn doubts(&self, goal: &Goal) -> bool {
        let is_settled = goal.has(Outcome::Changed) || goal.steps.iter().any(|step| step.call.name == "calc");
        !is_settled && (goal.steps.is_empty() || !self.intent.is_question || self.intent.wants_figure)
    }

    pub fn check_answer(&mut self, answer: &str, tools: &[String], conversation: &Conversation) -> Option<Objection> {
        let goal = conversation.current();
        let (has_looked, denies) = (!goal.steps.is_empty(), answers::denies(answer));
        let is_about_files = has_looked || self.lead().is_some();
        let findings = [
            (Objection::CallInProse, answers::is_a_call(answer, tools)),
            (Objection::Claim, self.is_unfounded(answer, goal)),
            (Objection::Plan, answers::is_only_a_plan(answer) && !has_acted(goal)),
            (Objection::Idle, self.is_change_due(goal) && !denies),
            (Objection::Unsearched, denies && !has_looked && goal.absent.is_empty()),
            (Objection::Figure, is_about_files && answers::has_unfounded_figure(answer, conversation.evidence())),
        ];
        findings.into_iter().find_map(|(objection, holds)| self.raise(objection, holds))
    }

    /// Whether the answer claims a change that no tool made.
    pub fn is_unfounded(&self, answer: &str, goal: &Goal) -> bool {
        !self.intent.is_question && !has_acted(goal) && answers::claims_a_change(answer)
    }

    fn is_change_due(&self, goal: &Goal) -> bool {
        self.intent.wants_change && !has_acted(goal)
    }

    fn raise(&mut self, objection: Objection, holds: bool) -> Option<Objection> {
        let raised = (holds && !self.raised.contains(&objection)).then_some(objection);
        self.raised.extend(raised);
        raised
    }

    pub fn turn_after(&self, objection: Objection, goal: &Goal) -> Turn {
        match objection {
            Objection::Repeat => Turn::Answer,
            Objection::WriteOnQuestion if goal.has(Outcome::Read) => Turn::Answer,
            Objection::Figure if self.intent.wants_figure && goal.has(Outcome::Read) => Turn::Calculate,
            Objection::WriteOnQuestion | Objection::Figure => Turn::Look,
            Objection::Dithering => Turn::Change,
            Objection::Plan | Objection::CallInProse | Objection::Claim | Objection::Idle | Objection::Unsearched => {
                Turn::Work
            }
        }
    }
}

/// Whether anything may have been changed.
fn has_acted(goal: &Goal) -> bool {
    [Outcome::Changed, Outcome::Ran, Outcome::Doubtful].into_iter().any(|outcome| goal.has(outcome))
}

impl Objection {
    /// For the user.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Repeat => "That would do nothing new, so the model is asked for its answer.",
            Self::Dithering => "That has been read, so the model is asked for the change.",
            Self::WriteOnQuestion => "The goal is a question, so nothing is written.",
            Self::Plan => "The model only announced its work, so it is asked to do it.",
            Self::CallInProse => "The model typed a call as text, so it is asked to make it.",
            Self::Claim => "The model claimed a change that it has not made, so it is asked to make it.",
            Self::Idle => "Nothing has been changed yet, so the model is asked to go on.",
            Self::Unsearched => "The model has not looked at the files yet, so it is asked to.",
            Self::Figure => "The answer had a figure that no tool gave, so the model is asked to check it.",
        }
    }
}
