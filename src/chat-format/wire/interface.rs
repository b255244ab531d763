//! What every wire format provides.

use futures_util::future::LocalBoxFuture;

use crate::gbnf::Expr;
use crate::parser::Stream;
use crate::schema::Notation;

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
