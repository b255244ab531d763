//! Reads GBNF, and follows a text through it with bounded work.
//!
//! llama.cpp has a matcher of its own, but one step of it can take minutes and cannot be interrupted, and a token that
//! it does not expect ends the process. The tests check that the two accept the same texts.

mod custom;
mod matcher;
mod parser;

pub(super) use custom::check;
pub use matcher::{Matcher, State};

/// A parsed GBNF grammar.
#[derive(Debug)]
pub struct Grammar {
    nodes: Vec<Node>,
    root: NodeId,
}

type NodeId = u32;

#[derive(Debug)]
enum Node {
    /// A text that is not empty.
    Text(Vec<char>),
    /// One character from these inclusive ranges of code points, which are sorted and do not overlap.
    Class(Vec<(u32, u32)>),
    Rule {
        name: String,
        body: NodeId,
    },
    Sequence(Vec<NodeId>),
    Choice(Vec<NodeId>),
    Repeat {
        item: NodeId,
        least: u32,
        most: Option<u32>,
    },
}

impl Grammar {
    /// Parses a grammar that starts at the rule `root`. The error text is worded to follow the word "grammar".
    pub fn parse(gbnf: &str) -> Result<Self, String> {
        parser::parse(gbnf)
    }

    fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }
}
