//! Wire formats: how a family writes its calls. Each module keeps its grammar and its parser together.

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

/// A parser's progress: it ends with `None` where the text broke off or is not of the format.
pub type Reading<'a> = LocalBoxFuture<'a, Option<()>>;

pub trait WireFormat: Sync {
    /// The fixed text around names and arguments, as GBNF. `grammars/reply.gbnf` says what a frame defines.
    fn frame(&self) -> &'static str;

    /// The tags that the format is made of. A model may write no special token but these.
    fn tags(&self) -> &'static [&'static str];

    fn notation(&self) -> Notation {
        Notation::Json
    }

    /// The texts that open a call in the middle of prose, each with what must follow it.
    /// `tools` are the declared names, each with the grammar of its arguments.
    fn openings(&self, _tools: &[(&str, Expr)]) -> Vec<(String, Expr)> {
        vec![(self.tags()[0].to_owned(), Expr::rule("opened"))]
    }

    /// What an answer starts with, in a format whose replies are either an answer or a call.
    fn answer_header(&self) -> Option<&'static str> {
        None
    }

    /// Whether a reply has room for more than one call.
    fn allows_several(&self) -> bool {
        true
    }

    /// Reads the calls of one opening, which is still unread.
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
