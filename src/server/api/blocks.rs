//! Splits a reply into a sequence of blocks that open, grow and close, which is how Anthropic's Messages API and
//! OpenAI's Responses API stream it.

use claw_chat::Event;

#[derive(Default)]
pub struct Blocks {
    pub all: Vec<Block>,
    is_open: bool,
}

pub struct Block {
    pub kind: Kind,
    /// The block's text. For a tool call, this is the JSON of its arguments.
    pub text: String,
    /// True for a tool call whose end has not arrived. Such a call must not be run.
    pub is_cut: bool,
}

#[derive(PartialEq)]
pub enum Kind {
    Reasoning,
    Text,
    Call { id: String, name: String },
}

pub enum Step<'a> {
    Open,
    Grow(&'a str),
    Close,
}

impl Blocks {
    /// Applies an event and returns the resulting steps, each with the index of its block.
    pub fn add<'a>(&mut self, event: &'a Event) -> Vec<(usize, Step<'a>)> {
        let mut steps = Vec::new();
        let (kind, text) = match event {
            Event::Reasoning(text) => (Some(Kind::Reasoning), text.as_str()),
            Event::Text(text) => (Some(Kind::Text), text.as_str()),
            Event::CallStart { id, name } => (Some(Kind::Call { id: id.clone(), name: name.clone() }), ""),
            Event::CallArguments(json) => (None, json.as_str()),
            Event::CallEnd => {
                self.all.last_mut().into_iter().for_each(|call| call.is_cut = false);
                return self.close();
            }
            Event::Finish { .. } => return self.close(),
            _ => return steps,
        };
        if let Some(kind) = kind.filter(|kind| !self.is_open || self.all.last().is_none_or(|last| last.kind != *kind)) {
            steps = self.close();
            steps.push((self.all.len(), Step::Open));
            self.all.push(Block { is_cut: matches!(kind, Kind::Call { .. }), kind, text: String::new() });
            self.is_open = true;
        }
        if let Some(block) = self.all.last_mut().filter(|_| !text.is_empty()) {
            block.text += text;
            steps.push((self.all.len() - 1, Step::Grow(text)));
        }
        steps
    }

    /// Returns the blocks that belong in the finished reply, each with its index. Truncated tool calls are left out.
    pub fn whole(&self) -> impl Iterator<Item = (usize, &Block)> {
        self.all.iter().enumerate().filter(|(_, block)| !block.is_cut)
    }

    /// Returns the index of the block that is still growing, if any.
    pub fn open(&self) -> Option<usize> {
        self.is_open.then(|| self.all.len() - 1)
    }

    fn close(&mut self) -> Vec<(usize, Step<'static>)> {
        if std::mem::take(&mut self.is_open) { vec![(self.all.len() - 1, Step::Close)] } else { Vec::new() }
    }
}
