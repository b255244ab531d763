//! One goal in the queue. This is what is stored, so a field may be added with a default, and never changed.

use std::fmt;

use serde::{Deserialize, Serialize};

use claw_tools::Preview;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    pub id: i64,
    /// It holds the job's steps, and so is its journal.
    pub conversation: i64,
    pub state: State,
    pub created: i64,
    pub updated: i64,
    #[serde(flatten)]
    pub order: JobSpec,
    /// The place of its goal in the conversation, once the agent has had it.
    pub goal: Option<usize>,
    pub question: Option<Question>,
    pub answer: Option<Answer>,
    /// What the user has sent during the run, and the model has not read yet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steering: Vec<String>,
    /// The agent's answer, or why there is none. A heartbeat with nothing to say has neither.
    pub result: Option<String>,
    /// claw's own line on the files that it has changed, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<String>,
    /// How often it was stuck, and how often the server died during it, since its last step.
    pub stalls: u8,
    pub falls: u8,
    /// How often its model was not to be had, and when it is tried again.
    pub delays: u8,
    pub not_before: i64,
}

/// What is asked, of whom, and where the result goes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobSpec {
    pub kind: Kind,
    pub words: String,
    pub input: Option<String>,
    /// Anyone may have written the input, or a page that it has read.
    pub is_foreign: bool,
    /// A model wrote the words.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_delegated: bool,
    /// The lineage of its agent. None means the main one.
    pub agents: Vec<String>,
    /// The folders of the agents before its own. What is approved ahead has to be so in all.
    pub above: Vec<String>,
    /// `SERVICE:ID`, or a service alone for the first person that it admits.
    pub chat: Option<String>,
    /// That chat also gets what is sent to its service alone.
    pub is_owners: bool,
    /// The conversation that it was started from.
    pub origin: Option<i64>,
    pub schedule: Option<i64>,
    /// It takes the place of this goal, and of all after it.
    pub from: Option<u32>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A person waits for it.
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
    /// For a person's answer.
    Waiting,
    Paused,
    Done,
    Failed,
    Cancelled,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// An answer names it, so that a stale button approves nothing else.
    pub id: u32,
    pub text: String,
    /// There is none where words are wanted, and no approval.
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

    /// The one that nobody has answered yet.
    pub fn open_question(&self) -> Option<&Question> {
        self.question.as_ref().filter(|_| self.answer.is_none() && !self.is_over())
    }

    /// For a line in a list.
    pub fn gist(&self) -> String {
        gist(&self.order.words)
    }

    /// What a message about it starts with. A reply to the person's own message needs nothing.
    pub(super) fn heading(&self) -> String {
        match self.order.kind {
            Kind::Task | Kind::Webhook => format!("Task {} ({}):\n", self.id, self.gist()),
            _ if self.state == State::Done || self.order.kind == Kind::Message => String::new(),
            kind => format!("Task {} ({kind}: {}):\n", self.id, self.gist()),
        }
    }
}

pub fn gist(text: &str) -> String {
    let line = text.split_whitespace().take(30).collect::<Vec<_>>().join(" ");
    console::truncate_str(&format!("{line:.200}"), 60, "…").into_owned()
}

impl Question {
    /// All of it, in Markdown.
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

    /// What a person means by typing this.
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
