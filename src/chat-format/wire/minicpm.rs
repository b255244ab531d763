//! MiniCPM5's tool call format: XML elements with the names in attributes, and CDATA sections around awkward text.

use super::interface::{Reading, WireFormat};
use super::parts::{Tags, tagged_arguments};
use super::{Expr, Notation, Stream};

const OPENING: &str = "<function name=\"";
const ARGUMENT: Tags = Tags { before_key: "<param name=\"", before_value: "\">", after_value: "</param>" };
const CDATA: (&str, &str) = ("<![CDATA[", "]]>");

pub struct MiniCpm;

impl WireFormat for MiniCpm {
    fn frame(&self) -> &'static str {
        asset!("grammars/minicpm.gbnf")
    }

    fn tags(&self) -> &'static [&'static str] {
        &["<function", "</function>", "<param", "</param>"]
    }

    fn notation(&self) -> Notation {
        ARGUMENT.into()
    }

    /// Returns the tag with its attribute, since the tag alone also starts prose such as `#include <functional>`.
    fn openings(&self, _tools: &[(&str, Expr)]) -> Vec<(String, Expr)> {
        vec![(OPENING.to_owned(), Expr::rule("opened"))]
    }

    fn read<'a>(&self, stream: &'a Stream) -> Reading<'a> {
        Box::pin(async move {
            stream.expect(OPENING).await?;
            tagged_arguments(stream, &stream.field("\">").await?, ARGUMENT, Some(CDATA)).await?;
            stream.expect("</function>").await?;
            stream.close_call()
        })
    }
}
