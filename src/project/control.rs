//! The status and the controls of a running project. This is the only interface through which the terminal view and the
//! MCP server follow and steer it.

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

/// Number of log lines kept in memory. The log file has all of them.
const KEPT_LINES: usize = 5000;
const MAX_PROMPTS: usize = 100;

pub struct Control {
    status: watch::Sender<Status>,
    /// Cancelling this token ends the run.
    pub quit: CancellationToken,
    /// Cancelling this token ends the current task.
    task: Mutex<CancellationToken>,
    file: Option<File>,
    /// True if the terminal view is shown. Without it, log lines are printed and nobody can be asked for approval.
    pub has_view: bool,
    notifier: Notifier,
}

#[derive(Debug, Clone, Default)]
pub struct Status {
    pub plan: Plan,
    /// The current task's title, and the number of earlier tasks with the same title.
    pub task: Option<(String, usize)>,
    pub activity: String,
    pub tokens_a_second: Option<f64>,
    pub is_paused: bool,
    pub is_perpetual: bool,
    /// Queued prompts, which become tasks once the current task ends.
    pub prompts: VecDeque<String>,
    /// The yes-or-no question that awaits the user, if any. The reply is stored in `answer`.
    pub question: Option<String>,
    answer: Option<bool>,
    pub log: VecDeque<Line>,
    /// Total number of lines logged, including those dropped from `log`.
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

    /// Logs `text` and also sends it as a desktop notification.
    pub fn announce(&self, tone: LogLevel, text: &str) {
        self.log(tone, text);
        self.notifier.notify(text);
    }

    /// Pauses or resumes the project. A pause takes effect before the model's next reply.
    pub fn pause(&self, is_paused: bool) {
        match self.status.send_if_modified(|status| std::mem::replace(&mut status.is_paused, is_paused) != is_paused) {
            true if is_paused => self.announce(LogLevel::Plain, "Paused."),
            true => self.log(LogLevel::Plain, "Resumed."),
            false => {}
        }
    }

    /// Toggles perpetual mode, in which phases are added after the goal is reached. Returns true if it is then on.
    pub fn toggle_perpetual(&self) -> bool {
        self.update(|status| status.is_perpetual ^= true);
        self.status().is_perpetual
    }

    /// Queues a prompt to become a task. Returns false if the prompt is empty or the queue is full.
    pub fn queue(&self, prompt: &str) -> bool {
        self.status.send_if_modified(|status| {
            let is_taken = !prompt.trim().is_empty() && status.prompts.len() < MAX_PROMPTS;
            status.prompts.extend(is_taken.then(|| prompt.trim().to_owned()));
            is_taken
        })
    }

    /// Answers the pending question. Returns false if there is none.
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
