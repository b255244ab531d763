//! The messages so far. They only grow, which keeps them cached, until the window is full.

use super::prompt;
use crate::chat::{Message, Reply};

const LEFT_OUT: &str = "(left out to save room)";

#[derive(Clone)]
pub struct Conversation {
    system: Option<String>,
    demonstrations: Vec<Message>,
    /// The messages of each earlier goal.
    earlier: Vec<Vec<Message>>,
    /// Those of the goal at hand.
    pub current: Vec<Message>,
    /// The latest list of files, which some goal always starts with.
    files: String,
    /// Answers are given by calling `finish`.
    has_tools: bool,
}

impl Conversation {
    pub fn new(instructions: Option<&str>, has_tools: bool) -> Self {
        let parts: Vec<_> = has_tools.then_some(prompt::SYSTEM.trim()).into_iter().chain(instructions).collect();
        let system = (!parts.is_empty()).then(|| parts.join("\n\n"));
        let demonstrations = if has_tools { prompt::demonstrations() } else { Vec::new() };
        Self { system, demonstrations, earlier: Vec::new(), current: Vec::new(), files: String::new(), has_tools }
    }

    pub fn messages(&self) -> Vec<Message> {
        let turns = self.demonstrations.iter().chain(self.earlier.iter().flatten()).chain(&self.current);
        self.system.clone().map(Message::System).into_iter().chain(turns.cloned()).collect()
    }

    pub fn begin(&mut self, files: String, goal: String) {
        (self.files, self.current) = (files, vec![Message::User(goal)]);
        self.show_files();
    }

    /// Puts the list of files before the goal at hand, unless the conversation holds it.
    fn show_files(&mut self) {
        let mut goals = self.earlier.iter().filter_map(|messages| messages.first()).chain(self.current.first());
        let is_shown = goals.any(|goal| matches!(goal, Message::User(text) if text.starts_with(&self.files)));
        if let (false, Some(Message::User(goal))) = (is_shown, self.current.first_mut()) {
            goal.insert_str(0, &self.files);
        }
    }

    /// Ends a goal that got no answer, so that the model does not take it up again.
    pub fn abandon(&mut self) {
        match self.current.len() {
            0 | 1 => self.current.clear(),
            _ => self.answer("I was stopped before I had finished."),
        }
    }

    pub fn answer(&mut self, answer: &str) {
        if self.has_tools {
            self.current.extend(prompt::finished(answer));
        } else {
            self.current.push(Message::Assistant(Reply { text: answer.into(), ..Reply::default() }));
        }
        self.earlier.push(std::mem::take(&mut self.current));
    }

    /// Forgets the least useful part, and says which. It takes much at once, since all after it is read again.
    pub fn make_room(&mut self) -> Option<&'static str> {
        if !self.earlier.is_empty() {
            self.earlier.drain(..self.earlier.len().div_ceil(2));
            self.show_files();
            return Some("the oldest turns");
        }
        let before_last = self.current.len().saturating_sub(1);
        let results = self.current[..before_last].iter_mut().filter_map(|message| match message {
            Message::Tool { content, .. } if content.len() > LEFT_OUT.len() => Some(content),
            _ => None,
        });
        if results.map(|content| *content = LEFT_OUT.into()).count() > 0 {
            return Some("earlier results");
        }
        (!std::mem::take(&mut self.demonstrations).is_empty()).then_some("the worked examples")
    }
}
