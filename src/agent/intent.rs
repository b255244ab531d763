//! The kinds of request that the model tells apart, and what follows from each.

use serde::{Deserialize, Serialize};

use claw_prompts::Choice;
use claw_tools::{Group, Scope};

/// The model's classification of a goal: the kind of request, and its language.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Intent {
    pub wants: Wants,
    /// The English name of the language that the user writes in.
    pub language: Option<String>,
}

/// The kind of request. These are the answers to the questions `wants` and `input` in `choices.toml`.
///
/// The model chooses among everyday verbs, which it tells apart far better than the names of categories.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Wants {
    #[serde(alias = "find answer", alias = "check fact", alias = "read file", alias = "compare files")]
    #[serde(alias = "count rows", alias = "show rows", alias = "list items")]
    Question,
    /// Some of a table's rows, which may be meant to be shown or to be all that is kept.
    #[serde(alias = "filter rows")]
    Selection,
    /// An answer that needs the whole of a file.
    #[serde(alias = "summarize file")]
    Summary,
    #[serde(alias = "translate file")]
    Translation,
    #[serde(alias = "calculate total", alias = "calculate average")]
    Sum,
    #[serde(alias = "edit text", alias = "add text", alias = "remove text", alias = "delete text")]
    #[serde(alias = "sort rows")]
    Edit,
    #[serde(alias = "replace everywhere")]
    Replace,
    #[serde(alias = "fix tests")]
    Repair,
    #[serde(alias = "create file")]
    Create,
    #[serde(alias = "rename file", alias = "move file")]
    Move,
    #[serde(alias = "copy file")]
    Copy,
    #[serde(alias = "delete file", alias = "remove file")]
    Delete,
    #[serde(alias = "run command")]
    Command,
    /// A command that asks questions.
    #[serde(alias = "reads input")]
    Session,
    #[serde(alias = "serves pages")]
    Server,
    #[serde(alias = "git commit")]
    Commit,
    /// Any other work with git.
    #[serde(alias = "git history", alias = "git branch", alias = "git diff", alias = "git status")]
    Git,
    Application,
    #[serde(alias = "just chat")]
    Talk,
    #[serde(alias = "remember fact")]
    Remember,
    #[serde(alias = "set reminder")]
    Later,
    #[serde(alias = "read website")]
    Web,
    #[serde(alias = "fill form")]
    Form,
    /// A reply about the text that came with the goal.
    #[serde(alias = "summarize text", alias = "explain text", alias = "translate text", alias = "rewrite text")]
    #[serde(alias = "extract data", alias = "write text", alias = "answer question")]
    Text,
    #[default]
    #[serde(other)]
    Unknown,
}

impl Intent {
    pub(super) fn of(Choice { word, language }: Choice) -> Self {
        Self { wants: serde_json::from_value(word.into()).unwrap_or_default(), language }
    }

    /// Returns the line above a goal that tells a small model what kind of request it is.
    pub(super) fn heading(&self) -> Option<String> {
        let kind = match self.wants {
            Wants::Question | Wants::Summary | Wants::Sum | Wants::Translation => "A question",
            Wants::Replace => "Something for file_replace",
            Wants::Repair => "Something for file_repair",
            Wants::Edit => "A change to make",
            Wants::Create => "A file to write",
            Wants::Move => "A file to move",
            Wants::Copy => "A file to copy",
            Wants::Delete => "A file to delete",
            Wants::Command => "A command to run",
            Wants::Session => "A program to start, by calling terminal_start",
            Wants::Server => "A server to start, by calling terminal_start",
            Wants::Commit => "A commit to make, by calling git_commit_changes",
            Wants::Git => "Something for the git tools",
            Wants::Application => "An application to operate, starting with window_read",
            Wants::Talk => "Talk",
            Wants::Remember => "Something to remember",
            Wants::Later => "Something for later",
            Wants::Web => "Something for web_read or web_search",
            Wants::Form => "A form to fill in, starting with browser_open",
            Wants::Selection | Wants::Text | Wants::Unknown => return None,
        };
        Some(self.language.as_ref().map_or_else(|| format!("{kind}:"), |language| format!("{kind}, in {language}:")))
    }
}

impl Wants {
    pub fn is_change(self) -> bool {
        matches!(
            self,
            Self::Edit
                | Self::Replace
                | Self::Repair
                | Self::Create
                | Self::Move
                | Self::Copy
                | Self::Delete
                | Self::Commit
        )
    }

    /// True if the request is to store a note or a schedule.
    pub fn is_stored(self) -> bool {
        matches!(self, Self::Remember | Self::Later)
    }

    pub(super) fn scope(self) -> Scope {
        match self {
            Self::Sum => Scope::Sum,
            Self::Summary => Scope::Summary,
            Self::Translation => Scope::Translation,
            Self::Create => Scope::Creation,
            Self::Unknown => Scope::Whole,
            _ => Scope::Lines,
        }
    }

    /// Returns the tool groups that are offered with this kind of goal, which saves a small model the call to load them.
    pub(super) fn groups(self) -> Vec<Group> {
        match self {
            Self::Sum => vec![Group::CALC],
            Self::Replace => vec![Group::REPLACE],
            Self::Repair => vec![Group::REPAIR],
            Self::Remember => vec![Group::MEMORY],
            Self::Later => vec![Group::SCHEDULE],
            Self::Web => vec![Group::WEB],
            Self::Form => vec![Group::BROWSER],
            Self::Session | Self::Server => vec![Group::TERMINAL],
            Self::Commit => vec![Group::COMMIT],
            Self::Git => vec![Group::HISTORY, Group::GIT],
            Self::Application => vec![Group::WINDOWS],
            _ => Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_answer_to_what_the_user_wants_has_a_meaning() {
        let choices: toml::Table = claw_prompts::Prompts::default().text("choices.toml").parse().unwrap();
        for word in choices["wants"]["answers"]["wants"].as_array().unwrap() {
            let choice = Choice { word: word.as_str().unwrap().to_owned(), language: None };
            assert_ne!(Intent::of(choice).wants, Wants::Unknown, "{word}");
        }
    }
}
