//! Harmony, the format of gpt-oss: messages go to channels, and a tool call is a message addressed to a function.

use super::interface::{Reading, WireFormat};
use super::parts::json_arguments;
use super::{Expr, Stream};

const CHANNEL: &str = "<|channel|>commentary";
const RECIPIENT: &str = "to=functions.";

pub struct Harmony;

impl WireFormat for Harmony {
    fn frame(&self) -> &'static str {
        asset!("grammars/harmony.gbnf")
    }

    fn tags(&self) -> &'static [&'static str] {
        &["<|channel|>", "<|message|>", "<|constrain|>", "<|start|>", "<|end|>"]
    }

    fn openings(&self, _tools: &[(&str, Expr)]) -> Vec<(String, Expr)> {
        [format!("{CHANNEL} {RECIPIENT}"), RECIPIENT.to_owned()].map(|opening| (opening, Expr::rule("tool"))).into()
    }

    fn answer_header(&self) -> Option<&'static str> {
        Some("<|channel|>final<|message|>")
    }

    /// Returns false, because the token that closes a call also ends the turn.
    fn allows_several(&self) -> bool {
        false
    }

    fn read<'a>(&self, stream: &'a Stream) -> Reading<'a> {
        Box::pin(async move {
            stream.eat(CHANNEL).await;
            stream.expect(RECIPIENT).await?;
            stream.open_call(&stream.word(&["<", " "]).await?)?;
            stream.field("<|message|>").await?;
            json_arguments(stream).await?;
            stream.close_call()
        })
    }
}
