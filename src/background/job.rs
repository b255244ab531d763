//! A job, which is one goal in the queue. These types are the storage format, so a field may be added with a default,
//! but never changed.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::OutgoingMessage;
use claw_agent::StoredImage;
use claw_tools::Preview;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    pub id: i64,
    /// Id of the conversation that records the job's steps.
    pub conversation: i64,
    pub state: State,
    pub created: i64,
    pub updated: i64,
    #[serde(flatten)]
    pub spec: JobSpec,
    /// Index of the job's goal in the conversation, once the agent has been given it.
    pub goal: Option<usize>,
    pub question: Option<Question>,
    pub answer: Option<Answer>,
    /// Messages that the user has sent during the run and the model has not read yet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steering: Vec<String>,
    /// The agent's answer, or the reason that there is none. A finished heartbeat with nothing to report has `None`.
    pub result: Option<String>,
    /// A one-line summary of the files that the job changed, if any, written by claw and not by the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<String>,
    /// Number of times that the job has stalled since its last step. `crashes` counts server crashes in the same way.
    pub stalls: u8,
    #[serde(rename = "falls")]
    pub crashes: u8,
    /// Number of times that the job was postponed because its model was unavailable. `not_before` is the time of the
    /// next try.
    pub delays: u8,
    pub not_before: i64,
    /// Why the last try failed, while the job waits for its next one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_error: Option<String>,
    /// True if the job has ended with something to tell, and nobody has marked that as read in the inbox.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_unread: bool,
    /// Id of the job that was started in place of this one, after it failed or was cancelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retried_as: Option<i64>,
}

/// Describes a job: its goal, which agent runs it, and where the result goes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobSpec {
    pub kind: Kind,
    pub words: String,
    pub input: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<StoredImage>,
    /// True if the input, or a page that the job has read, is untrusted text that anyone could have written.
    pub is_foreign: bool,
    /// True if a model wrote the goal.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_delegated: bool,
    /// Ids of the job's agent and of those that spawned it, root first. Empty means the main agent.
    pub agents: Vec<String>,
    /// Folders of the agents that spawned the job's agent. An approval given in advance has to hold in all of them too.
    pub above: Vec<String>,
    /// The chat that gets the result: `SERVICE:ID`, or only the service for the first person that it admits.
    pub chat: Option<String>,
    /// True if `chat` is the owner's, which also gets the messages that are addressed only to its service.
    pub is_owners: bool,
    /// Id of the conversation that the job was started from.
    pub origin: Option<i64>,
    pub schedule: Option<i64>,
    /// Id of the webhook whose call started the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook: Option<String>,
    /// IANA name of the sender's time zone, in which the times of new schedules are meant. `None` is this machine's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// For an edit or a retry, the index of the goal that this job replaces, along with all later goals.
    pub from: Option<u32>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A message from a person who is waiting for the reply.
    #[default]
    Message,
    Task,
    Schedule,
    Heartbeat,
    Boot,
    Webhook,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Queued,
    Running,
    /// The job is waiting for a person's answer.
    Waiting,
    Paused,
    Done,
    Failed,
    Cancelled,
}

/// An approval request or an `ask_user` question that a job waits on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// An answer has to give this id, so that a stale button cannot approve something else.
    pub id: u32,
    pub text: String,
    /// The action to approve, or `None` if the question asks for a text answer.
    pub preview: Option<Preview>,
    pub can_remember: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Once,
    Always,
    No,
    Words(String),
}

impl Job {
    pub fn is_over(&self) -> bool {
        matches!(self.state, State::Done | State::Failed | State::Cancelled)
    }

    /// Returns the job's question if it is still waiting for an answer.
    pub fn open_question(&self) -> Option<&Question> {
        self.question.as_ref().filter(|_| self.answer.is_none() && !self.is_over())
    }

    /// Returns the goal, shortened for one line of a list.
    pub fn summary_line(&self) -> String {
        summary_line(&self.spec.words)
    }

    /// Returns the heading of a chat message about this job. A reply to a person's own message has none.
    pub(super) fn heading(&self) -> String {
        match self.spec.kind {
            Kind::Task | Kind::Webhook => format!("Task {} ({}):\n", self.id, self.summary_line()),
            _ if self.state == State::Done || self.spec.kind == Kind::Message => String::new(),
            kind => format!("Task {} ({kind}: {}):\n", self.id, self.summary_line()),
        }
    }

    /// Builds the chat message that asks `question`, with buttons if it is an approval request.
    pub fn asking(&self, chat: &str, question: &Question) -> OutgoingMessage {
        let approval = question.preview.is_some().then_some((question.id, question.can_remember));
        OutgoingMessage {
            approval,
            job: Some(self.id),
            ..OutgoingMessage::new(chat, self.heading() + &question.in_full())
        }
    }
}

pub fn summary_line(text: &str) -> String {
    let line = text.split_whitespace().take(30).collect::<Vec<_>>().join(" ");
    console::truncate_str(&format!("{line:.200}"), 60, "…").into_owned()
}

impl Question {
    /// Renders the question and its preview as Markdown.
    pub fn in_full(&self) -> String {
        let shown = match &self.preview {
            None => return self.text.clone(),
            Some(Preview::Diff { diff, .. }) => diff.trim_end().replace("\r\n", "\n"),
            Some(Preview::Command(command)) => format!("$ {command}"),
            Some(Preview::Call { name, arguments, .. } | Preview::Web { name, arguments }) => {
                format!("{name} {arguments}")
            }
            Some(Preview::Secret(path)) => path.clone(),
        };
        format!("{}\n{}", self.text, claw_prompts::fenced(&claw_tools::escape_control_chars(&shown)))
    }

    /// Interprets a person's typed reply to this question.
    pub fn read(&self, text: &str) -> Answer {
        let word = text.trim().trim_matches(['.', '!', '/']).to_lowercase();
        match word.as_str() {
            _ if self.preview.is_none() => Answer::Words(text.to_owned()),
            "yes" | "y" | "ok" | "okay" | "allow" | "approve" => Answer::Once,
            "always" => Answer::Always,
            "no" | "n" | "deny" | "decline" => Answer::No,
            _ => Answer::Words(text.to_owned()),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

impl fmt::Display for State {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}
