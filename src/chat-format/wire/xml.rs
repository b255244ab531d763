//! The XML tool call format, used by Qwen 3.5, Qwen3-Coder and Nemotron: one tag for the function and one for each
//! parameter.

use super::interface::{Reading, WireFormat};
use super::parts::{Tags, tagged_arguments};
use super::{Expr, Notation, Stream};

const ARGUMENT: Tags = Tags { before_key: "<parameter=", before_value: ">\n", after_value: "\n</parameter>\n" };

pub struct Xml;

impl WireFormat for Xml {
    fn frame(&self) -> &'static str {
        asset!("grammars/xml.gbnf")
    }

    fn tags(&self) -> &'static [&'static str] {
        &["<tool_call>", "</tool_call>", "<function=", "</function>", "<parameter=", "</parameter>"]
    }

    fn notation(&self) -> Notation {
        ARGUMENT.into()
    }

    fn openings(&self, _tools: &[(&str, Expr)]) -> Vec<(String, Expr)> {
        vec![("<tool_call>".to_owned(), Expr::rule("opened")), ("<function=".to_owned(), Expr::rule("opened-bare"))]
    }

    fn read<'a>(&self, stream: &'a Stream) -> Reading<'a> {
        Box::pin(async move {
            stream.eat("<tool_call>").await;
            stream.expect("<function=").await?;
            tagged_arguments(stream, &stream.field(">").await?, ARGUMENT, None).await?;
            stream.expect("</function>").await?;
            stream.close_call()?;
            stream.eat("</tool_call>").await;
            Some(())
        })
    }
}
