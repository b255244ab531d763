//! The Hermes tool call format, used by Qwen 2.5 and 3, SmolLM3 and Granite: a JSON call between tags.

use super::Stream;
use super::interface::{Reading, WireFormat};
use super::parts::json_call;

pub struct Hermes;

impl WireFormat for Hermes {
    fn frame(&self) -> &'static str {
        asset!("grammars/hermes.gbnf")
    }

    fn tags(&self) -> &'static [&'static str] {
        &["<tool_call>", "</tool_call>"]
    }

    fn read<'a>(&self, stream: &'a Stream) -> Reading<'a> {
        Box::pin(async move {
            stream.expect("<tool_call>").await?;
            json_call(stream, "arguments").await?;
            stream.expect("</tool_call>").await?;
            stream.close_call()
        })
    }
}
