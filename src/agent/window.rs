//! What the user can see and change of the context window: its contents, and compaction on request.

use std::collections::BTreeMap;

use super::prompt::{self, CHAT, FINISH};
use super::{Agent, Frontend, Goal};
use claw_chat::{Message, Request};
use claw_tools::description;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Instructions,
    Tools,
    Examples,
    Messages,
    Calls,
    Results,
    Answers,
}

impl Agent {
    /// Returns the number of tokens that the context window holds.
    pub fn window(&self) -> usize {
        self.setup.window
    }

    /// Returns the request that an empty next goal would make, and its text by part, each with a label.
    pub fn window_contents(&mut self) -> (Request, Vec<(&'static str, String)>) {
        self.session.conversation.goals.push(Goal::default());
        let request = self.first_request();
        self.session.conversation.goals.pop();

        let options = &self.setup.options;
        let examples = match options.has_examples() && !self.session.conversation.cuts.examples {
            true => prompt::examples(&options.prompts, &self.setup.registry, options.forces_calls()).len(),
            false => 0,
        };
        let first = usize::from(matches!(request.messages.first(), Some(Message::System(_))));
        let mut texts = BTreeMap::from([(Part::Tools, request.listed_tools().iter().map(description).collect())]);
        for (index, message) in request.messages.iter().enumerate() {
            for (part, text) in parts_of(message) {
                let part = if (first..first + examples).contains(&index) { Part::Examples } else { part };
                texts.entry(part).or_insert_with(String::new).push_str(&text);
            }
        }
        (request, texts.into_iter().map(|(part, text)| (part.label(), text)).collect())
    }

    /// Shortens the conversation as far as possible without losing its last goal or a pinned one. Returns false if it
    /// is that short already.
    pub fn compact(&mut self, frontend: &mut impl Frontend) -> bool {
        let has_shrunk = self.session.conversation.compact_earlier_goals();
        if has_shrunk {
            self.session.known_files = Default::default();
            self.session.used_tokens = 0;
            self.session.save(frontend);
        }
        has_shrunk
    }
}

fn parts_of(message: &Message) -> Vec<(Part, String)> {
    match message {
        Message::System(text) => vec![(Part::Instructions, text.clone())],
        Message::User(content) => vec![(Part::Messages, content.to_string())],
        Message::Tool { content, .. } => vec![(Part::Results, content.to_string())],
        Message::Assistant(reply) => {
            let calls = reply.calls.iter().map(|call| match call.name.as_str() {
                FINISH | CHAT => (Part::Answers, call.arguments.clone()),
                name => (Part::Calls, format!("{name} {}", call.arguments)),
            });
            calls.chain([(Part::Answers, reply.text.clone())]).collect()
        }
    }
}

impl Part {
    fn label(self) -> &'static str {
        match self {
            Self::Instructions => "instructions",
            Self::Tools => "tool descriptions",
            Self::Examples => "worked examples",
            Self::Messages => "your messages, with files and notes",
            Self::Calls => "tool calls",
            Self::Results => "tool results",
            Self::Answers => "answers",
        }
    }
}
