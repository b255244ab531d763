//! The record of a conversation. These types are the storage format, so a field may be added with a default, but never
//! changed.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::StoredImage;
use super::intent::{Intent, Wants};
use claw_tools::{Effect, Output, PathChange, Source};
use claw_util::is_default;

/// The change summary names this many paths for each kind of change, and counts the rest.
const MAX_NAMED_PATHS: usize = 8;

/// One message from the user, with the steps and the answer that followed it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Goal {
    pub words: String,
    /// Text that was piped in or attached to the message.
    pub input: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<StoredImage>,
    /// The text that the model gets instead of an input that is too long (notes, passages or the result of a query),
    /// and what a vision model has read in the images.
    #[serde(skip_serializing_if = "is_default")]
    pub digest: Option<String>,
    /// The list of the workspace's files when the goal was given.
    pub files: Option<String>,
    /// The lines in the workspace's files that best match the message.
    pub hits: Vec<String>,
    /// Path of the file with the best search hit that is unlikely to match by chance.
    #[serde(skip)]
    pub strong_hit: Option<String>,
    /// Path of the table that has the best search hit, or that the message names.
    #[serde(skip)]
    pub matching_table: Option<String>,
    /// Files that the message names but that did not exist.
    pub absent: Vec<String>,
    /// Names of the tools that are offered with this goal in addition to the default ones.
    pub tools: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub brief: Brief,
    /// The model's classification of the request. `None` until the model has been asked.
    #[serde(skip_serializing_if = "is_default")]
    pub intent: Option<Intent>,
    pub steps: Vec<Step>,
    #[serde(skip_serializing_if = "is_default")]
    pub remarks: Vec<Remark>,
    /// Reasoning that stored conversations may contain, each with the number of steps before it. It is only displayed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub advice: Vec<(usize, String)>,
    /// The advisor's replies for this goal.
    #[serde(skip_serializing_if = "Vec::is_empty", rename = "counsel")]
    pub advisor_replies: Vec<Advice>,
    /// True if anyone could have written the input, which is then as untrusted as text from the web.
    #[serde(skip_serializing_if = "is_default")]
    pub is_foreign: bool,
    /// The model's reasoning before its answer.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    pub answer: Option<String>,
    /// Lines that claw itself appends to the answer, such as where it was found or which query produced it.
    #[serde(skip_serializing_if = "is_default")]
    pub footnotes: Vec<String>,
    /// The passages and query results that the footnotes name.
    #[serde(skip_serializing_if = "is_default")]
    pub sources: Vec<Source>,
    /// The reason that there is no answer, if the review rejected the model's answer.
    #[serde(skip_serializing_if = "is_default")]
    pub unfinished: Option<String>,
    /// True if compaction must never summarise this goal.
    pub is_pinned: bool,
    /// Ids of the undo journal's turns that hold this goal's changes. There are several if it continued after an undo.
    #[serde(skip_serializing_if = "is_default")]
    pub turns: Vec<i64>,
    /// Ids of the earlier goals' turns that were undone when this goal was given.
    #[serde(skip_serializing_if = "is_default")]
    pub undone: Vec<i64>,
    /// Partial answers that a cancellation or an error cut off.
    #[serde(skip_serializing_if = "is_default")]
    pub fragments: Vec<String>,
    /// True if the model is no longer shown this goal, because it made no progress and may not fit the context window.
    #[serde(skip_serializing_if = "is_default")]
    pub is_left_out: bool,
    /// Secret files that the user has allowed to be sent to a remote model.
    #[serde(skip_serializing_if = "is_default")]
    pub released: Vec<String>,
    /// The files that a secret was moved or may have been copied to.
    #[serde(skip_serializing_if = "is_default")]
    pub tainted: Vec<String>,
    /// True if a model wrote the message, for a task, a schedule or a plan.
    #[serde(skip_serializing_if = "is_default")]
    pub is_delegated: bool,
    /// Ids of the agent that worked on this goal and of those that spawned it, root first. Empty for the main agent.
    #[serde(skip_serializing_if = "is_default")]
    pub agents: Vec<String>,
    /// True if this is a placeholder for a stored row that cannot be read.
    #[serde(skip)]
    pub is_damaged: bool,
}

/// A message to the model during a turn, from the user or from the review.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Remark {
    /// Number of steps completed at the time.
    pub after: usize,
    /// The answer that the model had just given, if any.
    pub answer: Option<String>,
    pub text: String,
    pub is_users: bool,
}

/// One reply from the advisor model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Advice {
    /// Number of steps completed when the advisor was asked.
    pub after: usize,
    /// The note that the user was shown: which model was asked for what, and how often it has been asked so far.
    pub note: String,
    pub text: String,
}

/// Context that the assistant adds to a goal: memory, a skill and background task reports.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Brief {
    /// The latest facts and today's notes from the memory.
    pub notes: Option<String>,
    /// The notes that best match the message.
    pub recalled: Vec<String>,
    /// Instructions of the skill that best matches the message.
    pub skill: Option<String>,
    /// Status of this conversation's background tasks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasks: Option<String>,
}

/// One tool call and its result.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    #[serde(skip_serializing_if = "is_default")]
    pub reasoning: String,
    #[serde(flatten)]
    pub call: Call,
    pub outcome: Outcome,
    pub result: String,
    /// Time that the tool ran, in milliseconds.
    #[serde(skip_serializing_if = "is_default")]
    pub millis: u64,
    /// For a command, whether it exited with status 0.
    #[serde(skip_serializing_if = "is_default")]
    pub succeeded: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub changes: Vec<PathChange>,
    /// Names of the tools that this call loaded.
    #[serde(skip_serializing_if = "is_default")]
    pub loaded: Vec<String>,
    /// True if the call came in the same reply as the previous call.
    #[serde(skip_serializing_if = "is_default")]
    pub is_parallel: bool,
    /// The MCP server that the result came from, if any.
    #[serde(skip_serializing_if = "is_default")]
    pub program: Option<String>,
    /// True if the call is a command whose program could not be started.
    #[serde(skip)]
    pub is_not_started: bool,
    /// True if the same call already had the same result, or already made the same change.
    #[serde(skip)]
    pub is_repeat: bool,
    /// True if the call was not run because it would delete most of a file's text and there was nobody to ask.
    #[serde(skip)]
    pub is_doubted: bool,
    /// True if the check for unread files is skipped, because the files are known to have been read outside this run.
    #[serde(skip)]
    pub is_vouched: bool,
    /// The text that the result was derived from.
    #[serde(skip)]
    pub evidence: Option<String>,
    #[serde(skip)]
    pub deliverable: Option<String>,
    /// The command that the tool tried and failed to make pass.
    #[serde(skip)]
    pub failing: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub name: String,
    pub arguments: Value,
}

/// What came of a tool call.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The call has not been approved.
    #[default]
    NotRun,
    /// The call was started but its end was not recorded, so it may or may not have taken effect.
    Doubtful,
    Failed,
    Read,
    /// A file tool changed something.
    Changed,
    /// A command or some other tool with effects ran.
    Ran,
}

/// Records what compaction has removed from the context window. Each value only grows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Compaction {
    /// Steps before this position, a goal index and a step index, have lost their long texts.
    pub shrunk: (usize, usize),
    /// Number of goals, from the start, that appear only in the summary.
    pub summarised: usize,
    pub examples: bool,
    /// Steps before this position are left out entirely.
    pub dropped: (usize, usize),
    /// Number of goals, from the start, whose images are left out.
    #[serde(skip_serializing_if = "is_default")]
    pub imageless: usize,
}

impl Goal {
    pub(super) fn wants(&self) -> Wants {
        self.intent.as_ref().map_or(Wants::Unknown, |intent| intent.wants)
    }

    pub(super) fn language(&self) -> Option<&str> {
        self.intent.as_ref()?.language.as_deref()
    }

    /// Returns the user's message, followed by anything that the user added during the turn.
    pub fn users_words(&self) -> impl Iterator<Item = &str> {
        let added = self.remarks.iter().filter(|remark| remark.is_users).map(|remark| remark.text.as_str());
        std::iter::once(self.words.as_str()).chain(added)
    }

    pub(super) fn request(&self) -> String {
        self.users_words().collect::<Vec<_>>().join("\n")
    }

    /// Adds a message from the user, after `answer` if the model had just given one. The intent is cleared, since the
    /// message may change it.
    pub(super) fn steer(&mut self, text: String, answer: Option<&str>) {
        let answer = answer.filter(|answer| !answer.trim().is_empty()).map(str::to_owned);
        self.remarks.push(Remark { after: self.steps.len(), answer, text, is_users: true });
        self.intent = None;
    }

    /// Returns the last partial answer that is not empty.
    pub fn fragment(&self) -> Option<&str> {
        self.fragments.iter().map(|fragment| fragment.trim()).rfind(|fragment| !fragment.is_empty())
    }

    /// Returns the answer without its footnotes. A model that saw footnotes would invent its own.
    pub fn bare_answer(&self) -> Option<&str> {
        let answer = self.answer.as_deref()?;
        Some(answer.strip_suffix(&self.footnote_text()).unwrap_or(answer))
    }

    pub(super) fn footnote_text(&self) -> String {
        if self.footnotes.is_empty() { String::new() } else { format!("\n\n{}", self.footnotes.join("\n")) }
    }

    /// Returns the output that tools produced for the user, which replaces the model's retelling of it. `None` if there
    /// is none, or if the turn changed files.
    pub(super) fn deliverables(&self) -> Option<String> {
        let steps = self.steps.iter().filter(|step| !step.is_repeat && self.changes().is_empty());
        steps.filter_map(|step| step.deliverable.clone()).reduce(|all, next| format!("{all}\n\n{next}"))
    }

    /// Returns the net changes that the turn made to the workspace.
    pub fn changes(&self) -> Vec<PathChange> {
        PathChange::net(self.steps.iter().flat_map(|step| &step.changes))
    }

    /// Like [`Self::change_summary`], but also says if nothing changed, or if an interrupted step may have changed
    /// more.
    pub fn change_line(&self) -> String {
        let is_interrupted = self.steps.iter().any(|step| step.outcome == Outcome::Doubtful);
        match (self.change_summary(), is_interrupted) {
            (summary, true) => {
                summary.map(|it| it + " ").unwrap_or_default() + "An interrupted step may have changed more."
            }
            (Some(summary), _) => summary,
            (None, _) => "No file was changed.".to_owned(),
        }
    }

    /// Returns a one-line summary of [`Self::changes`], written by claw and not the model, or `None` if nothing
    /// changed.
    pub fn change_summary(&self) -> Option<String> {
        let changes = self.changes();
        let sentence = |(verb, lead)| {
            let paths: Vec<_> = changes.iter().filter(|it| it.verb() == verb).map(|it| it.path.as_str()).collect();
            let (named, rest) = paths.split_at(paths.len().min(MAX_NAMED_PATHS));
            let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            (!named.is_empty()).then(|| format!("{lead} {}{more}.", named.join(", ")))
        };
        let kinds = [("changed", "Changed"), ("created", "Created"), ("deleted", "Deleted")];
        kinds.into_iter().filter_map(sentence).reduce(|all, next| format!("{all} {next}"))
    }

    /// Renders the user's message, the input and the steps as Markdown.
    pub fn journal(&self) -> String {
        let steps =
            self.steps.iter().map(|step| format!("{} {}\n{}", step.call.name, step.call.arguments, step.result));
        let blocks = self.input.iter().cloned().chain(steps).map(|block| led("    ", &block));
        let images = (1..).zip(&self.images).map(|(number, image)| format!("![Image {number}][{}]\n\n", image.hash));
        [led("> ", &self.request())].into_iter().chain(images).chain(blocks).collect()
    }
}

impl Step {
    pub(super) fn new(call: Call) -> Self {
        Self { call, result: "Not approved.".to_owned(), ..Self::default() }
    }

    /// Creates a step for each tool call of one reply. The first step gets the reasoning.
    pub(super) fn all_of(calls: Vec<Call>, mut reasoning: String) -> Vec<Self> {
        let step = |(index, call)| Self {
            reasoning: std::mem::take(&mut reasoning),
            is_parallel: index > 0,
            ..Self::new(call)
        };
        calls.into_iter().enumerate().map(step).collect()
    }

    /// Records the call's result. `effect` is `None` if the call failed.
    pub(super) fn settle(&mut self, effect: Option<Effect>, output: Output) {
        self.outcome = match effect {
            None => Outcome::Failed,
            Some(Effect::Read | Effect::Fetch) => Outcome::Read,
            Some(Effect::Write) => Outcome::Changed,
            Some(Effect::Send | Effect::Store | Effect::Run) => Outcome::Ran,
        };
        self.result = output.text;
        self.succeeded = output.succeeded;
        self.is_not_started = output.is_not_started;
        self.changes.extend(output.changes);
        self.loaded = output.loaded;
        self.evidence = output.evidence;
        self.deliverable = output.deliverable;
        self.failing = output.failing;
    }
}

impl Call {
    /// Returns the first string argument, usually a command or a path, or else the tool's name.
    pub fn summary_line(&self) -> &str {
        self.arguments.as_object().and_then(|it| it.values().find_map(Value::as_str)).unwrap_or(&self.name)
    }
}

pub(super) fn led(lead: &str, text: &str) -> String {
    text.lines().map(|line| format!("{lead}{line}\n")).collect::<String>() + "\n"
}
