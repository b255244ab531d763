//! Shows a run as text for a person, or as JSON lines for a program.

use console::{Style, truncate_str};
use serde_json::{Value, json};

use super::approval::{self, Answer};
use super::screen::Screen;
use crate::cli::changes::diff_style;
use claw_agent::{Approval, ApprovalPolicy, Event, Frontend, Goal, Need, StopReason};
use claw_chat::Error;
use claw_engine::AutoConfig;
use claw_tools::{Effect, Preview};

const DIM: Style = Style::new().dim();
const BOLD: Style = Style::new().bold();
const PLAIN: Style = Style::new();
const LINE_COLUMNS: usize = 110;
const DIFF_LINES: usize = 400;

pub struct Terminal {
    screen: Screen,
    json: bool,
    approval_policy: ApprovalPolicy,
    /// Explanation of the most recent refusal.
    refusal: &'static str,
    /// Lines that the user typed before an approval prompt. They are meant for the model.
    typed: String,
}

impl Terminal {
    pub fn new(json: bool, approval_policy: ApprovalPolicy) -> Self {
        Self { screen: Screen::new(), json, approval_policy, refusal: "", typed: String::new() }
    }

    pub fn loading(&mut self, model: &str) {
        if !self.json && !tracing::enabled!(tracing::Level::INFO) {
            self.screen.status(format!("loading {model}"));
        }
    }

    pub fn loaded(&mut self, model: &str, fit: AutoConfig) {
        if self.json {
            let (window, threads) = (fit.window, fit.tuning.threads);
            return self.emit(&json!({"type": "start", "model": model, "window": window, "threads": threads}));
        }
        self.screen.line(&format!("{model}: {fit}"), &DIM);
    }

    pub fn connected(&mut self, model: &str, window: usize, url: &str) {
        if self.json {
            return self.emit(&json!({"type": "start", "model": model, "window": window, "url": url}));
        }
        self.screen.line(&format!("{model}: window {window}, served by {url}"), &DIM);
    }

    pub fn clear_status(&mut self) {
        self.screen.clear_status();
    }

    /// Reports how a turn ended and which files it changed. `goal` is `Some` if the turn could have changed files.
    pub fn end(&mut self, outcome: &Result<StopReason, Error>, conversation: Option<i64>, goal: Option<&Goal>) {
        self.screen.clear_status();
        self.screen.end_line();
        let unread = std::mem::take(&mut self.typed);
        if !unread.trim().is_empty() {
            self.screen.line(&format!("The turn ended before the model read this: {}", unread.trim()), &DIM);
        }
        if let Some(goal) = goal.filter(|_| !self.json) {
            self.screen.line(&goal.change_line(), &DIM);
        }
        if self.json {
            let changes = goal.map(Goal::changes).unwrap_or_default();
            let changes: Vec<_> = changes.iter().map(|it| json!({"path": it.path, "change": it.verb()})).collect();
            let turn = goal.and_then(|goal| goal.turns.last()).filter(|_| !changes.is_empty());
            let mut event = json!({"type": "end", "conversation": conversation, "turn": turn, "changes": changes});
            let stop_reason =
                outcome.as_ref().map_or_else(|it| json!({"ending": "error", "error": it.to_string()}), |it| json!(it));
            stop_reason.as_object().into_iter().flatten().for_each(|(key, value)| event[key] = value.clone());
            self.emit(&event);
        }
        let reason = match outcome {
            Err(error) => return self.screen.line(&format!("error: {error}"), &PLAIN),
            Ok(StopReason::Unfinished { reason, .. }) => {
                return self.screen.line(&format!("unfinished: {reason}"), &PLAIN);
            }
            Ok(StopReason::Refused) => Some(self.refusal),
            Ok(stop_reason) => stop_reason.error_message(),
        };
        reason.inspect(|reason| self.screen.line(&format!("stopped: {reason}"), &PLAIN));
    }

    fn emit(&mut self, event: &Value) {
        self.screen.out(&format!("{event}\n"));
    }

    fn describe(&mut self, event: Event) {
        match event {
            Event::PrefillProgress { done, total } if done < total => {
                self.screen.status(format!("reading the prompt: {done} of {total} tokens"));
            }
            Event::PrefillProgress { .. } => self.screen.status("writing".to_owned()),
            Event::Reasoning { text } => self.screen.aside(&text, &DIM),
            Event::Drafting { name } => self.screen.status(format!("preparing {name}")),
            Event::Usage(usage) => tracing::info!("{usage:?}"),
            Event::Note { text } => self.screen.line(&text, &DIM),
            Event::Call { name, arguments } => {
                self.screen.line(&clip(&format!("> {name} {}", summary_line(&arguments))), &BOLD)
            }
            Event::Diff { diff, .. } => self.diff(&diff),
            Event::Command { command } => self.screen.line(&format!("$ {command}"), &PLAIN),
            Event::Outside { name, arguments } => self.screen.line(&format!("{name} {arguments}"), &PLAIN),
            Event::Result { ok, content, .. } => {
                self.screen.line(&clip(&format!("  {}", summary(&content))), &if ok { DIM } else { PLAIN.yellow() });
            }
            Event::Answer { text } if text.is_empty() => {}
            Event::Answer { text } => self.screen.out(&text),
        }
    }

    fn diff(&mut self, diff: &str) {
        // Truncate only if writes are approved in advance. The user must see all of a diff before approving it.
        let most = if self.approval_policy.approved >= Effect::Write { DIFF_LINES } else { usize::MAX };
        for line in diff.lines().take(most) {
            self.screen.line(line, &diff_style(line));
        }
        if let more @ 1.. = diff.lines().count().saturating_sub(most) {
            self.screen.line(&format!("(and {more} more lines)"), &BOLD);
        }
    }
}

impl Frontend for Terminal {
    fn show(&mut self, event: Event) {
        if self.json { self.emit(&json!(event)) } else { self.describe(event) }
    }

    async fn approve(&mut self, preview: &Preview, need: Need) -> Approval {
        if let Some(is_allowed) = self.approval_policy.given(preview, need) {
            self.refusal = ApprovalPolicy::NEVER;
            return is_allowed.into();
        }
        if self.json {
            self.describe(preview.clone().into());
        }
        self.typed += &claw_util::os::typed_ahead();
        let answer =
            approval::ask(ApprovalPolicy::question(preview, need), self.approval_policy.can_remember(preview, need))
                .await;
        if let Some(Answer::Always | Answer::Never) = answer
            && let Err(error) = self.approval_policy.remember(preview, answer == Some(Answer::Always))
        {
            self.screen.line(&format!("warning: that is not remembered: {error}"), &PLAIN);
        }
        self.refusal = match (&answer, need) {
            (Some(_), _) => "you declined, so that was not done",
            (None, Need::Usual | Need::LosesText) => {
                "this needs approval, and there is no terminal to ask on, so it was refused; --yes approves"
            }
            (None, Need::Unconfined) => {
                "without a full sandbox this needs a person's approval; run claw on a terminal, or list it in `allow` under [shell] in config.toml"
            }
            (None, Need::AfterUntrustedText) => {
                "after text from the web or another program this needs a person's approval; run claw on a terminal, or give it in a new conversation"
            }
            (None, Need::Web) => {
                "this goes to the web, and there is no terminal to ask on, so it was not sent; --web allows it"
            }
            (None, Need::Secret) => {
                "that file holds secrets, and the model is on another machine, so this needs a person's approval; run claw on a terminal"
            }
            (None, Need::MayHaveRun) => {
                "this may have run before, so it needs a person's approval; run claw on a terminal"
            }
        };
        match answer {
            Some(Answer::Once | Answer::Always) => Approval::Yes,
            Some(Answer::No | Answer::Never) => Approval::No,
            Some(Answer::Reason(reason)) => Approval::NoBecause(reason),
            None => Approval::Nobody,
        }
    }

    fn steering(&mut self) -> Option<String> {
        let typed = std::mem::take(&mut self.typed) + &claw_util::os::typed_ahead();
        let (commands, words): (Vec<_>, Vec<_>) = typed.lines().map(str::trim).partition(|line| is_command(line));
        for command in commands {
            self.screen.line(&format!("{command} works only between turns."), &DIM);
        }
        Some(words.join("\n").trim().to_owned()).filter(|words| !words.is_empty())
    }
}

/// Formats a tool call's arguments, leaving out those that its diff or command already shows.
fn summary_line(arguments: &Value) -> String {
    let previewed = ["content", "find", "replace", "command", "patch"];
    let shown = arguments.as_object().into_iter().flatten().filter(|(key, _)| !previewed.contains(&key.as_str()));
    let words = shown.map(|(key, value)| value.as_str().map_or_else(|| format!("{key}={value}"), str::to_owned));
    words.collect::<Vec<_>>().join(" ")
}

/// Summarises a tool result by its footer, or else by its first line.
fn summary(result: &str) -> String {
    let footer = result.lines().next_back().filter(|line| line.starts_with('(') && line.ends_with(')'));
    match (footer, result.lines().next().unwrap_or_default(), result.lines().count()) {
        (Some(footer), ..) => footer.to_owned(),
        (_, first, count) if count < 2 || first.ends_with(':') => first.trim_end_matches(':').to_owned(),
        (_, first, count) => format!("{first} (+{} more)", count - 1),
    }
}

fn clip(line: &str) -> String {
    truncate_str(line.trim_end(), LINE_COLUMNS, "…").into_owned()
}

pub fn is_command(line: &str) -> bool {
    line.strip_prefix('/').is_some_and(|name| name.chars().all(char::is_alphabetic))
}
