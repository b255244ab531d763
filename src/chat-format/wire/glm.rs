//! GLM's tool call format: a bare tool name, then a tag for each key and each value.

use super::interface::{Reading, WireFormat};
use super::parts::{Tags, tagged_arguments};
use super::{Notation, Stream};

const ARGUMENT: Tags =
    Tags { before_key: "<arg_key>", before_value: "</arg_key><arg_value>", after_value: "</arg_value>" };

pub struct Glm;

impl WireFormat for Glm {
    fn frame(&self) -> &'static str {
        asset!("grammars/glm.gbnf")
    }

    fn tags(&self) -> &'static [&'static str] {
        &["<tool_call>", "</tool_call>", "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"]
    }

    fn notation(&self) -> Notation {
        ARGUMENT.into()
    }

    fn read<'a>(&self, stream: &'a Stream) -> Reading<'a> {
        Box::pin(async move {
            stream.expect("<tool_call>").await?;
            tagged_arguments(stream, &stream.word(&["<", "\n"]).await?, ARGUMENT, None).await?;
            stream.expect("</tool_call>").await?;
            stream.close_call()
        })
    }
}
