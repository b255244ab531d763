//! Wire formats, which define how each model family writes tool calls. Each module has one format's grammar and parser.

mod array;
mod gemma4;
mod generic;
mod glm;
mod harmony;
mod hermes;
mod llama;
mod mistral;
mod parts;
mod xml;

use futures_util::future::LocalBoxFuture;
use serde::Deserialize;

use super::gbnf::Expr;
use super::parser::Stream;
use super::schema::Notation;

/// A running tool call parser. It resolves to `None` if the text is truncated or does not follow the format.
pub type Reading<'a> = LocalBoxFuture<'a, Option<()>>;

/// The grammar and the parser for one tool call format.
pub trait WireFormat: Sync {
    /// Returns the GBNF for the fixed text around tool names and arguments. `grammars/reply.gbnf` lists the rules that
    /// a frame must define.
    fn frame(&self) -> &'static str;

    /// Returns the tags that make up the format. A model may write no other special tokens.
    fn tags(&self) -> &'static [&'static str];

    fn notation(&self) -> Notation {
        Notation::Json
    }

    /// Returns the strings that open a tool call within prose, each with the grammar of what must follow it. `tools`
    /// has the declared names, each with the grammar of its arguments.
    fn openings(&self, _tools: &[(&str, Expr)]) -> Vec<(String, Expr)> {
        vec![(self.tags()[0].to_owned(), Expr::rule("opened"))]
    }

    /// Returns the header that starts an answer, for a format in which a reply is either an answer or a tool call.
    fn answer_header(&self) -> Option<&'static str> {
        None
    }

    /// True if a reply can contain more than one tool call.
    fn allows_several(&self) -> bool {
        true
    }

    /// Parses the tool calls that belong to one opening. The opening itself must still be unread.
    fn read<'a>(&self, stream: &'a Stream) -> Reading<'a>;
}

/// A wire format, as `families.toml` names it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Hermes,
    Array,
    Xml,
    Llama,
    Gemma4,
    Mistral,
    Harmony,
    Glm,
    Generic,
}

impl Format {
    pub fn wire(self) -> &'static dyn WireFormat {
        match self {
            Self::Hermes => &hermes::Hermes,
            Self::Array => &array::Array,
            Self::Xml => &xml::Xml,
            Self::Llama => &llama::Llama,
            Self::Gemma4 => &gemma4::Gemma4,
            Self::Mistral => &mistral::Mistral,
            Self::Harmony => &harmony::Harmony,
            Self::Glm => &glm::Glm,
            Self::Generic => &generic::Generic,
        }
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}
