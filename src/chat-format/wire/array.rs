//! SmolLM2's tool call format: a JSON array of calls between one pair of tags.

use super::Stream;
use super::interface::{Reading, WireFormat};
use super::parts::json_call;

pub struct Array;

impl WireFormat for Array {
    fn frame(&self) -> &'static str {
        asset!("grammars/array.gbnf")
    }

    fn tags(&self) -> &'static [&'static str] {
        &["<tool_call>", "</tool_call>"]
    }

    fn read<'a>(&self, stream: &'a Stream) -> Reading<'a> {
        Box::pin(async move {
            stream.expect_each(&["<tool_call>", "["]).await?;
            while !stream.eat("]").await {
                json_call(stream, "arguments").await?;
                stream.close_call()?;
                stream.eat(",").await;
            }
            stream.expect("</tool_call>").await
        })
    }
}
