//! Mistral's tool call format: a special token before each of the name, the id and the JSON arguments.

use super::Stream;
use super::interface::{Reading, WireFormat};
use super::parts::json_arguments;

pub struct Mistral;

impl WireFormat for Mistral {
    fn frame(&self) -> &'static str {
        asset!("grammars/mistral.gbnf")
    }

    fn tags(&self) -> &'static [&'static str] {
        &["[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"]
    }

    fn read<'a>(&self, stream: &'a Stream) -> Reading<'a> {
        Box::pin(async move {
            stream.expect("[TOOL_CALLS]").await?;
            stream.open_call(&stream.word(&["["]).await?)?;
            // Skip the model's call id. Models repeat ids, so claw gives every call a unique one.
            stream.field("[ARGS]").await?;
            json_arguments(stream).await?;
            stream.close_call()
        })
    }
}
