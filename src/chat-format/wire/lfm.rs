//! The tool call format of LFM2.5: a list of Python calls with keyword arguments, between two special tokens.

use serde_json::Value;

use super::interface::{Reading, WireFormat};
use super::parts::json_text;
use super::{Notation, Stream};

const START: &str = "<|tool_call_start|>";
const END: &str = "<|tool_call_end|>";

pub struct Lfm;

impl WireFormat for Lfm {
    fn frame(&self) -> &'static str {
        asset!("grammars/lfm.gbnf")
    }

    fn tags(&self) -> &'static [&'static str] {
        &[START, END]
    }

    fn notation(&self) -> Notation {
        Notation::Python
    }

    fn read<'a>(&self, stream: &'a Stream) -> Reading<'a> {
        Box::pin(async move {
            stream.expect_each(&[START, "["]).await?;
            while !stream.eat("]").await {
                stream.open_call(&stream.field("(").await?)?;
                arguments(stream).await?;
                stream.close_call()?;
                stream.eat(",").await;
            }
            stream.expect(END).await
        })
    }
}

/// Parses keyword arguments through their closing parenthesis, and emits them as a JSON object.
async fn arguments(stream: &Stream) -> Option<()> {
    stream.write_arguments("{");
    let mut separator = "";
    while !stream.eat(")").await {
        stream.write_arguments(separator);
        if stream.sees("\"").await {
            json_text(stream).await?;
        } else {
            stream.write_arguments(&Value::from(stream.word(&["="]).await?.trim_end()).to_string());
        }
        stream.expect("=").await?;
        stream.write_arguments(": ");
        value(stream).await?;
        stream.eat(",").await;
        separator = ", ";
    }
    stream.write_arguments("}");
    Some(())
}

async fn value(stream: &Stream) -> Option<()> {
    stream.space().await;
    if stream.sees_any(&["\"", "{", "["]).await {
        return json_text(stream).await;
    }
    let word = stream.word(&[",", ")"]).await?;
    let json = match word.trim_end() {
        "True" => "true",
        "False" => "false",
        "None" => "null",
        other => serde_json::from_str::<Value>(other).ok().and(Some(other))?,
    };
    stream.write_arguments(json);
    Some(())
}
