//! What happened in a conversation. This is what is stored, so a field may be added with a default, and never changed.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::intent::{Intent, Wants};
use claw_tools::{Effect, Output, PathChange};
use claw_util::is_default;

/// The line of changes names this many paths of each kind, and counts the rest.
const MAX_NAMED_PATHS: usize = 8;

/// One message of the user's, and all that came of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Goal {
    pub words: String,
    /// What was piped in with them.
    pub input: Option<String>,
    /// What the model gets in place of an input that is too long: notes, passages or a query's result.
    #[serde(skip_serializing_if = "is_default")]
    pub digest: Option<String>,
    /// The workspace's files at the time.
    pub files: Option<String>,
    /// The lines of those that match the words best.
    pub hits: Vec<String>,
    /// The file of the best hit that is unlikely to match by chance.
    #[serde(skip)]
    pub strong_hit: Option<String>,
    /// The table that has the best hit, or that the words name.
    #[serde(skip)]
    pub matching_table: Option<String>,
    /// Files that the words name, and that were not there.
    pub absent: Vec<String>,
    /// The tools that come with it, beyond the usual ones.
    pub tools: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub brief: Brief,
    /// `None` until the model has been asked.
    #[serde(skip_serializing_if = "is_default")]
    pub intent: Option<Intent>,
    pub steps: Vec<Step>,
    #[serde(skip_serializing_if = "is_default")]
    pub remarks: Vec<Remark>,
    /// Reasoning that stored conversations may have, each with the number of steps before it. It is only shown.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub advice: Vec<(usize, String)>,
    /// What the advisor has said.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub counsel: Vec<Advice>,
    /// Anyone may have written its input, which so counts as text from the web.
    #[serde(skip_serializing_if = "is_default")]
    pub is_foreign: bool,
    /// What led up to the answer.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    pub answer: Option<String>,
    /// The last lines of the answer, which are claw's own: where it was found, or the query.
    #[serde(skip_serializing_if = "is_default")]
    pub footnotes: Vec<String>,
    /// Why there is no answer, if the evidence disagreed with the model's.
    #[serde(skip_serializing_if = "is_default")]
    pub unfinished: Option<String>,
    /// It is never summarised.
    pub is_pinned: bool,
    /// The ids under which the journal has its changes. There are several if it went on after an undo.
    #[serde(skip_serializing_if = "is_default")]
    pub turns: Vec<i64>,
    /// The starts of answers that a stop or an error cut off.
    #[serde(skip_serializing_if = "is_default")]
    pub fragments: Vec<String>,
    /// It got nowhere and may be too large for the window, so the model is not shown it again.
    #[serde(skip_serializing_if = "is_default")]
    pub is_left_out: bool,
    /// The secret files that a person has let go to a model on another machine.
    #[serde(skip_serializing_if = "is_default")]
    pub released: Vec<String>,
    /// The files that a secret was moved or may have been copied to.
    #[serde(skip_serializing_if = "is_default")]
    pub tainted: Vec<String>,
    /// A model wrote its words, for a task, a schedule or a plan.
    #[serde(skip_serializing_if = "is_default")]
    pub is_delegated: bool,
    /// The lineage of the agent that worked on it, unless that was the main one.
    #[serde(skip_serializing_if = "is_default")]
    pub agents: Vec<String>,
    /// It stands for a stored row that cannot be read.
    #[serde(skip)]
    pub is_damaged: bool,
}

/// Something that the model was told during a turn, by the user or by the review.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Remark {
    /// Number of steps completed at the time.
    pub after: usize,
    /// The answer that the model had just given, if any.
    pub answer: Option<String>,
    pub text: String,
    pub is_users: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Advice {
    /// Number of steps completed when the advisor was asked.
    pub after: usize,
    /// Who was asked for what, and how often so far.
    pub note: String,
    pub text: String,
}

/// What the assistant knew that bears on a goal.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Brief {
    /// The latest facts and the day's notes.
    pub notes: Option<String>,
    /// The notes that match the words best.
    pub recalled: Vec<String>,
    /// The instructions of the skill that does.
    pub skill: Option<String>,
    /// How the background work of this conversation stands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasks: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    #[serde(skip_serializing_if = "is_default")]
    pub reasoning: String,
    #[serde(flatten)]
    pub call: Call,
    pub outcome: Outcome,
    pub result: String,
    /// How long the tool ran.
    #[serde(skip_serializing_if = "is_default")]
    pub millis: u64,
    /// For a command, whether it exited with status 0.
    #[serde(skip_serializing_if = "is_default")]
    pub succeeded: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub changes: Vec<PathChange>,
    /// The names of the tools that it loaded.
    #[serde(skip_serializing_if = "is_default")]
    pub loaded: Vec<String>,
    /// The call came in the same reply as the one before it.
    #[serde(skip_serializing_if = "is_default")]
    pub is_parallel: bool,
    /// The MCP server that its result came from.
    #[serde(skip_serializing_if = "is_default")]
    pub program: Option<String>,
    /// It is a command whose program could not be started.
    #[serde(skip)]
    pub is_not_started: bool,
    /// The same call had the same result before.
    #[serde(skip)]
    pub is_repeat: bool,
    /// It was not run, because it would lose text and there was nobody to ask.
    #[serde(skip)]
    pub is_doubted: bool,
    /// Its files are known to have been read, though not in this run.
    #[serde(skip)]
    pub is_vouched: bool,
    /// The text that the result was drawn from.
    #[serde(skip)]
    pub source: Option<String>,
    #[serde(skip)]
    pub deliverable: Option<String>,
    /// The command for which it found no repair.
    #[serde(skip)]
    pub failing: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub name: String,
    pub arguments: Value,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// It was not approved.
    #[default]
    NotRun,
    /// It was started, and nobody saw it end.
    Doubtful,
    Failed,
    Read,
    /// A file tool changed something.
    Changed,
    /// A command or some other tool with effects ran.
    Ran,
}

/// What is left out of the model's window. Each count only grows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Compaction {
    /// The steps before this one, by the number of its goal and its own, have lost their long texts.
    pub shrunk: (usize, usize),
    /// So many goals are only summarised.
    pub summarised: usize,
    pub examples: bool,
    /// The steps before this one are left out whole.
    pub dropped: (usize, usize),
}

impl Goal {
    pub(super) fn wants(&self) -> Wants {
        self.intent.as_ref().map_or(Wants::Unknown, |intent| intent.wants)
    }

    pub(super) fn language(&self) -> Option<&str> {
        self.intent.as_ref()?.language.as_deref()
    }

    /// The goal, and then whatever the user has added during the turn.
    pub fn users_words(&self) -> impl Iterator<Item = &str> {
        let added = self.remarks.iter().filter(|remark| remark.is_users).map(|remark| remark.text.as_str());
        std::iter::once(self.words.as_str()).chain(added)
    }

    pub(super) fn request(&self) -> String {
        self.users_words().collect::<Vec<_>>().join("\n")
    }

    /// Adds the user's words, after the `answer` that they overtook. They may change what is wanted.
    pub(super) fn steer(&mut self, text: String, answer: Option<&str>) {
        let answer = answer.filter(|answer| !answer.trim().is_empty()).map(str::to_owned);
        self.remarks.push(Remark { after: self.steps.len(), answer, text, is_users: true });
        self.intent = None;
    }

    /// The last answer that was cut off, if any of it had been written.
    pub fn fragment(&self) -> Option<&str> {
        self.fragments.iter().map(|fragment| fragment.trim()).rfind(|fragment| !fragment.is_empty())
    }

    /// The answer without its footnotes. A model that saw them would make some up.
    pub fn bare_answer(&self) -> Option<&str> {
        let answer = self.answer.as_deref()?;
        Some(answer.strip_suffix(&self.footnote_text()).unwrap_or(answer))
    }

    pub(super) fn footnote_text(&self) -> String {
        if self.footnotes.is_empty() { String::new() } else { format!("\n\n{}", self.footnotes.join("\n")) }
    }

    /// What tools have made for the user, which stands in place of the model's retelling. A turn that changes files has none.
    pub(super) fn deliverables(&self) -> Option<String> {
        let steps = self.steps.iter().filter(|step| !step.is_repeat && self.changes().is_empty());
        steps.filter_map(|step| step.deliverable.clone()).reduce(|all, next| format!("{all}\n\n{next}"))
    }

    /// What the turn has changed in the workspace, all in all.
    pub fn changes(&self) -> Vec<PathChange> {
        PathChange::net(self.steps.iter().flat_map(|step| &step.changes))
    }

    /// The same as [`Self::change_summary`], for a turn that may have changed nothing.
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

    /// claw's own line on [`Self::changes`], if there are any.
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
}

impl Step {
    pub(super) fn new(call: Call) -> Self {
        Self { call, result: "Not approved.".to_owned(), ..Self::default() }
    }

    /// The steps for the calls of one reply.
    pub(super) fn all_of(calls: Vec<Call>, mut reasoning: String) -> Vec<Self> {
        let step = |(index, call)| Self {
            reasoning: std::mem::take(&mut reasoning),
            is_parallel: index > 0,
            ..Self::new(call)
        };
        calls.into_iter().enumerate().map(step).collect()
    }

    /// Records what came of the call. There is no `effect` if it failed.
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
        self.source = output.source;
        self.deliverable = output.deliverable;
        self.failing = output.failing;
    }
}

impl Call {
    /// Its first text, which is a command or a path.
    pub fn gist(&self) -> &str {
        self.arguments.as_object().and_then(|it| it.values().find_map(Value::as_str)).unwrap_or(&self.name)
    }
}
