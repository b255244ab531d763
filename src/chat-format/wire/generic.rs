//! The generic tool call format: a JSON call under the key `tool_call`. It is for models that were not trained on any
//! format that claw knows.

use super::Stream;
use super::interface::{Reading, WireFormat};
use super::parts::json_call;

const OPENING: &str = "{\"tool_call\":";

pub struct Generic;

impl WireFormat for Generic {
    fn frame(&self) -> &'static str {
        asset!("grammars/generic.gbnf")
    }

    fn tags(&self) -> &'static [&'static str] {
        &[OPENING]
    }

    fn read<'a>(&self, stream: &'a Stream) -> Reading<'a> {
        Box::pin(async move {
            stream.expect(OPENING).await?;
            json_call(stream, "arguments").await?;
            stream.expect("}").await?;
            stream.close_call()
        })
    }
}
