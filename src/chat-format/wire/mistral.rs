//! Special tokens before the name, the id and the JSON arguments: Mistral.

use super::parts::json_arguments;
use super::{Reading, Stream, WireFormat};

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
            // The model's id is dropped: it repeats them, and every call gets a unique one from claw.
            stream.field("[ARGS]").await?;
            json_arguments(stream).await?;
            stream.close_call()
        })
    }
}
