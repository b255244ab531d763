//! The agent's frontend on a terminal. It shows a run as text for a person, or as JSON lines for a program.

mod sources;
mod steps;
mod view;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Context;
use serde_json::{Value, json};

use super::approval::{self, Answer, Choices};
use claw_agent::{Approval, ApprovalPolicy, Event, Frontend, Goal, Need, StopReason};
use claw_chat::Error;
use claw_terminal::{Screen, Stream, Table, TypedAhead, style, width};
use claw_tools::{Preview, Proposal};
use view::View;

/// The bell rings when the user is needed after this long, unless `CLAW_BELL_SECONDS` gives another time.
const BELL_SECONDS: u64 = 30;

pub struct Terminal {
    view: View,
    json: bool,
    approval_policy: ApprovalPolicy,
    /// True if the user has said yes for the rest of this turn.
    is_turn_approved: bool,
    /// Explanation of the most recent refusal.
    refusal: &'static str,
    /// When the user last started a turn or answered a question.
    waiting_since: Instant,
    /// What the user typed in the last turn, and the model has not read.
    unread: TypedAhead,
}

impl Terminal {
    pub fn new(json: bool, approval_policy: ApprovalPolicy) -> Self {
        Self {
            view: View::default(),
            json,
            approval_policy,
            is_turn_approved: false,
            refusal: "",
            waiting_since: Instant::now(),
            unread: TypedAhead::default(),
        }
    }

    /// Shows only the answer, errors, and what needs an approval.
    pub fn set_quiet(&mut self, is_quiet: bool) {
        self.view.is_quiet = is_quiet;
    }

    /// Shows answers as they are, and not as Markdown.
    pub fn set_verbatim(&mut self, is_verbatim: bool) {
        self.view.is_verbatim = is_verbatim;
    }

    /// Sets the folder that links to sources start at.
    pub fn set_folder(&mut self, folder: &Path) {
        folder.clone_into(&mut self.view.folder);
    }

    pub fn set_policy(&mut self, approval_policy: ApprovalPolicy) {
        self.approval_policy = approval_policy;
    }

    pub fn loading(&mut self, model: &str) {
        if !tracing::enabled!(tracing::Level::INFO) {
            self.status(&format!("loading {model}"));
        }
    }

    pub fn loaded(&mut self, model: &str, description: &str, window: usize, threads: usize) {
        if self.json {
            return self.emit(&json!({"type": "start", "model": model, "window": window, "threads": threads}));
        }
        self.note(&format!("{model}: {description}"));
    }

    pub fn connected(&mut self, model: &str, window: usize, url: &str) {
        if self.json {
            return self.emit(&json!({"type": "start", "model": model, "window": window, "url": url}));
        }
        self.note(&format!("{model}: window {window}, served by {url}"));
    }

    pub fn status(&mut self, activity: &str) {
        if !self.json && !self.view.is_quiet {
            self.view.screen.status(activity);
        }
    }

    pub fn clear_status(&mut self) {
        self.view.screen.clear_status();
    }

    pub fn note(&mut self, text: &str) {
        if !self.view.is_quiet {
            self.view.screen.say(text, style::DIM);
        }
    }

    pub fn warn(&mut self, text: &str) {
        self.view.screen.say(&format!("warning: {text}"), style::PLAIN);
    }

    pub fn error(&mut self, text: &str) {
        self.view.screen.say(&format!("error: {text}"), style::PLAIN);
    }

    pub fn markdown(&mut self, text: &str) {
        self.view.screen.push_markdown(Stream::Out, text);
        self.view.screen.end_text();
    }

    pub fn table(&mut self, header: &[&str], rows: &[Vec<String>]) {
        self.view.screen.print(Stream::Out, &Table::new(header, rows).lines(width()));
    }

    /// Draws this column of the last query's result, or its last column of numbers if `column` is empty.
    pub fn chart(&mut self, column: &str) -> anyhow::Result<()> {
        self.view.chart(Some(column.trim()).filter(|column| !column.is_empty()))
    }

    /// Takes the keyboard until [`Self::end`]. The future completes when the user presses Esc or Ctrl-C.
    pub fn begin_turn(&mut self) -> impl Future<Output = ()> + use<> {
        self.waiting_since = Instant::now();
        let stop = self.view.screen.begin_work(!self.json);
        if Stream::Err.is_rich() {
            self.status("working");
        }
        stop.cancelled_owned()
    }

    /// Returns what the user typed in the last turn, and the model has not read.
    pub fn typed_ahead(&mut self) -> TypedAhead {
        std::mem::take(&mut self.unread)
    }

    /// Reports how a turn ended and which files it changed. `goal` is `Some` if the turn could have changed files.
    pub fn end(&mut self, outcome: &Result<StopReason, Error>, conversation: Option<i64>, goal: Option<&Goal>) {
        self.view.screen.end_work();
        self.view.end_turn();
        self.is_turn_approved = false;
        self.unread = self.view.screen.take_typed();
        if matches!(outcome, Ok(StopReason::Interrupted | StopReason::Refused)) {
            // Whoever stops a turn does not want the next one to start by itself.
            self.unread.hold_back();
        } else {
            self.ring_if_late();
        }
        if self.json {
            self.emit(&end_event(outcome, conversation, goal));
        } else if let Some(goal) = goal {
            self.note(&goal.change_line());
        }
        let ending = match outcome {
            Err(error) => return self.error(&error.to_string()),
            Ok(StopReason::Unfinished { reason, .. }) => Some(format!("unfinished: {reason}")),
            Ok(StopReason::Refused) => Some(format!("stopped: {}", self.refusal)),
            Ok(stop_reason) => stop_reason.error_message().map(|reason| format!("stopped: {reason}")),
        };
        ending.inspect(|ending| self.view.screen.say(ending, style::PLAIN));
    }

    fn emit(&mut self, event: &Value) {
        self.view.screen.push_plain(Stream::Out, &format!("{event}\n"));
    }

    fn ring_if_late(&mut self) {
        let seconds = claw_util::variable("CLAW_BELL_SECONDS").map_or(Some(BELL_SECONDS), |it| it.parse().ok());
        if seconds.is_some_and(|seconds| self.waiting_since.elapsed() >= Duration::from_secs(seconds)) {
            self.view.screen.ring();
        }
    }

    async fn decide(&mut self, preview: &Preview, need: Need, proposal: Option<&Proposal>) -> Approval {
        let given = match self.is_turn_approved {
            true => self.approval_policy.with_yes().given(preview, need),
            false => self.approval_policy.given(preview, need),
        };
        if !self.json || given.is_none() {
            self.view.preview(preview.clone().into(), given.is_none());
        }
        if let Some(is_allowed) = given {
            self.refusal = ApprovalPolicy::NEVER;
            return is_allowed.into();
        }
        self.refusal = "you declined, so that was not done";
        self.ring_if_late();
        let approval = self.ask(preview, need, proposal).await;
        self.waiting_since = Instant::now();
        approval
    }

    async fn ask(&mut self, preview: &Preview, need: Need, proposal: Option<&Proposal>) -> Approval {
        let choices = Choices {
            can_edit: proposal.is_some(),
            can_cover_turn: self.approval_policy.with_yes().given(preview, need) == Some(true),
            can_remember: self.approval_policy.can_remember(preview, need),
        };
        loop {
            let Some(answer) = choices.ask(&mut self.view.screen, ApprovalPolicy::question(preview, need)).await else {
                self.refusal = approval::unasked(need);
                return Approval::Nobody;
            };
            self.is_turn_approved |= answer == Answer::Turn;
            if matches!(answer, Answer::Always | Answer::Never)
                && let Err(error) = self.approval_policy.remember(preview, answer == Answer::Always)
            {
                self.warn(&format!("that is not remembered: {error}"));
            }
            match (answer, proposal) {
                (Answer::Once | Answer::Turn | Answer::Always, _) => return Approval::Yes,
                (Answer::No | Answer::Never, _) | (Answer::Edit, None) => return Approval::No,
                (Answer::Reason(reason), _) => return Approval::NoBecause(reason),
                (Answer::Edit, Some(proposal)) => match edit(&mut self.view.screen, proposal).await {
                    Ok(preview) => self.view.preview(preview.into(), true),
                    Err(error) => self.error(&error.to_string()),
                },
            }
        }
    }
}

impl Frontend for Terminal {
    fn show(&mut self, event: Event) {
        if self.json { self.emit(&json!(event)) } else { self.view.show(event) }
    }

    async fn approve(&mut self, preview: &Preview, need: Need) -> Approval {
        self.decide(preview, need, None).await
    }

    async fn approve_proposal(&mut self, preview: &Preview, need: Need, proposal: &Proposal) -> Approval {
        self.decide(preview, need, Some(proposal)).await
    }

    fn steering(&mut self) -> Option<String> {
        let messages = self.view.screen.take_entered(|message| !is_for_chat(message));
        Some(messages.join("\n")).filter(|words| !words.is_empty())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let mut unread = self.typed_ahead();
        unread.hold_back();
        if !unread.draft.is_empty() {
            self.note(&format!("The turn ended before the model read this: {}", unread.draft));
        }
    }
}

/// Lets the user edit the file's new text, and returns the change as it then stands.
async fn edit(screen: &mut Screen, proposal: &Proposal) -> anyhow::Result<Preview> {
    let (path, text) = proposal.text().context("this change is not text, so it cannot be edited")?;
    let edited = screen.edit(&path, &text).await?;
    proposal.revise(&edited).map_err(|error| anyhow::anyhow!(error.for_user()))
}

fn end_event(outcome: &Result<StopReason, Error>, conversation: Option<i64>, goal: Option<&Goal>) -> Value {
    let changes = goal.map(Goal::changes).unwrap_or_default();
    let changes: Vec<_> = changes.iter().map(|it| json!({"path": it.path, "change": it.verb()})).collect();
    let turn = goal.and_then(|goal| goal.turns.last()).filter(|_| !changes.is_empty());
    let mut event = json!({"type": "end", "conversation": conversation, "turn": turn, "changes": changes});
    let stop_reason =
        outcome.as_ref().map_or_else(|it| json!({"ending": "error", "error": it.to_string()}), |it| json!(it));
    stop_reason.as_object().into_iter().flatten().for_each(|(key, value)| event[key] = value.clone());
    event
}

/// True for a `/command` or a `!command`, which waits for the turn to end.
fn is_for_chat(message: &str) -> bool {
    message.starts_with('!') || message.split_whitespace().next().is_some_and(is_command)
}

pub fn is_command(line: &str) -> bool {
    line.strip_prefix('/').is_some_and(|name| name.chars().all(|it| it.is_alphanumeric() || it == '-'))
}
