//! Classifies the user's request, by having the model choose one answer from a fixed list.

use serde::{Deserialize, Serialize};

use super::listen::progress;
use super::{Agent, Frontend};
use claw_chat::Model;
use claw_prompts::{Choice, PlainModel};
use claw_tools::{Group, Scope};

/// A goal above this size, or with at least `PASTED_LINES` lines, probably has a text pasted into it.
const PASTED_BYTES: usize = 300;
const PASTED_LINES: usize = 3;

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
    #[serde(alias = "find answer")]
    Question,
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
            Wants::Talk => "Talk",
            Wants::Remember => "Something to remember",
            Wants::Later => "Something for later",
            Wants::Web => "Something for web_read or web_search",
            Wants::Form => "A form to fill in, starting with browser_open",
            Wants::Text | Wants::Unknown => return None,
        };
        Some(self.language.as_ref().map_or_else(|| format!("{kind}:"), |language| format!("{kind}, in {language}:")))
    }
}

impl Wants {
    pub fn is_change(self) -> bool {
        matches!(
            self,
            Self::Edit | Self::Replace | Self::Repair | Self::Create | Self::Move | Self::Copy | Self::Delete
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

    /// Returns the tool group that is offered with this kind of goal, which saves a small model the call to load it.
    fn group(self) -> Option<Group> {
        match self {
            Self::Sum => Some(Group::CALC),
            Self::Replace => Some(Group::REPLACE),
            Self::Repair => Some(Group::REPAIR),
            Self::Remember => Some(Group::MEMORY),
            Self::Later => Some(Group::SCHEDULE),
            Self::Web => Some(Group::WEB),
            Self::Form => Some(Group::BROWSER),
            _ => None,
        }
    }
}

impl Agent {
    /// Returns what the current goal asks for. The model is asked once, and again after the user has added something.
    pub(super) async fn intent(&mut self, model: &dyn Model, frontend: &mut impl Frontend) -> Wants {
        if let Some(intent) = &self.conversation.current().intent {
            return intent.wants;
        }
        // A follow-up such as "no, 25" means nothing without the message before it.
        let request = self.conversation.current().request();
        let subject = match self.conversation.goals.iter().rev().nth(1) {
            Some(earlier) => format!("Before: {:.200}\nNow: {request}", earlier.words),
            None => request.clone(),
        };
        let mut intent = self.choose("wants", &subject, model, frontend).await.map(Intent::of).unwrap_or_default();
        let mut groups = Vec::new();
        // A small model overlooks a URL when it has so many answers to choose from, so it gets a separate question.
        if self.options.asks_first() && request.contains("://") {
            let use_of_url =
                self.choose("url_use", &request, model, frontend).await.map(Intent::of).unwrap_or_default();
            groups.extend(use_of_url.wants.group());
            // "Save what this page says in a.txt" needs the web, and is still a change.
            let names_file = intent.wants.is_change() && self.workspace.context().context_for(&request).names_a_file();
            if use_of_url.wants != Wants::Unknown && !intent.wants.is_stored() && !names_file {
                intent.wants = use_of_url.wants;
            }
        }
        let goal = self.conversation.current();
        match intent.wants {
            // A question about the folder's contents can sound like one of general knowledge.
            Wants::Talk
                if goal.strong_hit.is_some()
                    && self.answers("asks fact", "talk_kind", &request, model, frontend).await =>
            {
                intent.wants = Wants::Question;
            }
            Wants::Translation | Wants::Summary
                if !goal.absent.is_empty() && self.answers("create", "new_file", &request, model, frontend).await =>
            {
                intent.wants = Wants::Create;
            }
            _ => {}
        }
        let wants = intent.wants;
        // A table should be summed by a query. A small model that is offered the calculator would try that instead.
        groups.extend(wants.group().filter(|_| wants != Wants::Sum || goal.matching_table.is_none()));
        let tools = self.registry.specs_in(if self.options.asks_first() { &groups } else { &[] });
        self.goal().tools.extend(tools.into_iter().map(|tool| tool.name));
        self.goal().intent = Some(intent);
        wants
    }

    /// True if the goal needs only the text that came with it: piped or pasted input, a skill, or notes.
    ///
    /// A small model that is offered tools would look for that text in the workspace.
    pub(super) async fn needs_no_tools(&mut self, model: &dyn Model, frontend: &mut impl Frontend) -> bool {
        let goal = self.conversation.current();
        if goal.intent.is_some() || !goal.steps.is_empty() || !self.options.asks_first() {
            return goal.wants() == Wants::Text;
        }
        let is_pasted = goal.words.len() > PASTED_BYTES || goal.words.trim().lines().count() >= PASTED_LINES;
        let choice = match &goal.brief.skill {
            _ if goal.input.is_some() || is_pasted => self.choose("input", &goal.words, model, frontend).await,
            Some(skill) => {
                let subject = format!("Instructions: {skill}\nRequest: {}", goal.words);
                self.choose("skill_needs", &subject, model, frontend).await
            }
            None => None,
        };
        let notes = goal.brief.recalled.iter().chain(&goal.brief.notes).cloned().collect::<Vec<_>>().join("\n");
        let subject =
            (!notes.is_empty() && goal.hits.is_empty()).then(|| format!("Notes:\n{notes}\nQuestion: {}", goal.words));
        self.goal().intent = choice.map(Intent::of).filter(|intent| intent.wants == Wants::Text);
        if let Some(subject) = subject
            && self.intent(model, frontend).await == Wants::Question
            && self.answers("answered", "notes_answer", &subject, model, frontend).await
        {
            self.goal().intent.iter_mut().for_each(|intent| intent.wants = Wants::Text);
        }
        self.conversation.current().wants() == Wants::Text
    }

    /// True if the model answers `question` about `subject` with `word`.
    pub(super) async fn answers(
        &self,
        word: &str,
        question: &str,
        subject: &str,
        model: &dyn Model,
        frontend: &mut impl Frontend,
    ) -> bool {
        PlainModel::new(model, &self.options.prompts, progress(frontend)).answers(word, question, subject).await
    }

    /// Asks the model one of the questions in `choices.toml`. Returns `None` if it gives no usable answer.
    pub(super) async fn choose(
        &self,
        question: &str,
        subject: &str,
        model: &dyn Model,
        frontend: &mut impl Frontend,
    ) -> Option<Choice> {
        PlainModel::new(model, &self.options.prompts, progress(frontend)).choose(question, subject).await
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
