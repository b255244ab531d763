//! What a running project shows, and how it is steered. The terminal's view and the MCP server both use this alone.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::sync::Mutex;

use serde::Serialize;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Notifier, Plan};
use claw_tools::escape_control_chars;
use claw_util::locked;

/// The log's file has all.
const KEPT_LINES: usize = 5000;
const MAX_PROMPTS: usize = 100;

pub struct Control {
    status: watch::Sender<Status>,
    /// Ends the run.
    pub quit: CancellationToken,
    /// Ends the task at hand.
    task: Mutex<CancellationToken>,
    file: Option<File>,
    /// Without a view, lines are printed, and there is nobody to approve anything.
    pub has_view: bool,
    notifier: Notifier,
}

#[derive(Debug, Clone, Default)]
pub struct Status {
    pub plan: Plan,
    /// The title of the task at hand, and how many before it have the same.
    pub task: Option<(String, usize)>,
    pub activity: String,
    pub tokens_a_second: Option<f64>,
    pub is_paused: bool,
    pub is_perpetual: bool,
    /// These become tasks once the one at hand is over.
    pub prompts: VecDeque<String>,
    /// What awaits a yes or a no, and then that.
    pub question: Option<String>,
    answer: Option<bool>,
    pub log: VecDeque<Line>,
    /// How many lines there have been.
    pub logged: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Line {
    pub tone: LogLevel,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub enum LogLevel {
    Heading,
    Plain,
    Detail,
    Good,
    Bad,
}

impl Control {
    pub fn new(file: Option<File>, has_view: bool, notifier: Notifier) -> Self {
        let (status, quit, task) = Default::default();
        Self { status, quit, task, file, has_view, notifier }
    }

    pub fn status(&self) -> watch::Ref<'_, Status> {
        self.status.borrow()
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut Status)) {
        self.status.send_modify(change);
    }

    pub fn log(&self, tone: LogLevel, text: &str) {
        let time = jiff::ZonedDateTime::now();
        for line in text.trim_end().lines().map(escape_control_chars) {
            // A full disk must not end the work.
            self.file.iter().for_each(|mut file| drop(writeln!(file, "{} {line}", time.strftime("%T"))));
            if !self.has_view {
                drop(writeln!(std::io::stdout(), "{line}"));
            }
            self.update(|status| {
                status.log.push_back(Line { tone, text: line.replace('\t', "    ") });
                status.log.drain(..status.log.len().saturating_sub(KEPT_LINES));
                status.logged += 1;
            });
        }
    }

    /// Logs it, and tells the desktop.
    pub fn announce(&self, tone: LogLevel, text: &str) {
        self.log(tone, text);
        self.notifier.notify(text);
    }

    /// It takes hold before the model's next reply.
    pub fn pause(&self, is_paused: bool) {
        match self.status.send_if_modified(|status| std::mem::replace(&mut status.is_paused, is_paused) != is_paused) {
            true if is_paused => self.announce(LogLevel::Plain, "Paused."),
            true => self.log(LogLevel::Plain, "Resumed."),
            false => {}
        }
    }

    /// Returns whether it is on now.
    pub fn toggle_perpetual(&self) -> bool {
        self.update(|status| status.is_perpetual ^= true);
        self.status().is_perpetual
    }

    /// False where it is empty, or too many wait.
    pub fn queue(&self, prompt: &str) -> bool {
        self.status.send_if_modified(|status| {
            let is_taken = !prompt.trim().is_empty() && status.prompts.len() < MAX_PROMPTS;
            status.prompts.extend(is_taken.then(|| prompt.trim().to_owned()));
            is_taken
        })
    }

    /// False where nothing is asked.
    pub fn answer(&self, is_allowed: bool) -> bool {
        self.status
            .send_if_modified(|status| status.question.take().map(|_| status.answer = Some(is_allowed)).is_some())
    }

    pub fn cancel_task(&self) {
        locked(&self.task).cancel();
    }

    pub(super) fn begin_task(&self) -> CancellationToken {
        let token = CancellationToken::new();
        *locked(&self.task) = token.clone();
        token
    }

    pub(super) async fn ask(&self, question: &str) -> bool {
        self.update(|status| (status.question, status.answer) = (Some(question.to_owned()), None));
        self.notifier.notify(question);
        self.status
            .subscribe()
            .wait_for(|status| status.answer.is_some())
            .await
            .is_ok_and(|status| status.answer == Some(true))
    }

    pub(super) async fn unpaused(&self) {
        drop(self.status.subscribe().wait_for(|status| !status.is_paused).await);
    }
}
