//! Gemma 4's tool call format: JSON with unquoted keys, and a special token as the quotes around raw strings.

use serde_json::Value;

use super::interface::{Reading, WireFormat};
use super::parts::raw_string;
use super::{Notation, Stream};

const QUOTE: &str = "<|\"|>";

pub struct Gemma4;

impl WireFormat for Gemma4 {
    fn frame(&self) -> &'static str {
        asset!("grammars/gemma4.gbnf")
    }

    fn tags(&self) -> &'static [&'static str] {
        &["<|tool_call>", "<tool_call|>", QUOTE]
    }

    fn notation(&self) -> Notation {
        Notation::Gemma
    }

    fn read<'a>(&self, stream: &'a Stream) -> Reading<'a> {
        Box::pin(async move {
            stream.expect_each(&["<|tool_call>", "call:"]).await?;
            stream.open_call(&stream.word(&["{"]).await?)?;
            arguments(stream).await?;
            stream.expect("<tool_call|>").await?;
            stream.close_call()
        })
    }
}

/// Parses the arguments and emits them as JSON. It loops instead of recursing, because the model controls the depth.
async fn arguments(stream: &Stream) -> Option<()> {
    let mut closers: Vec<&str> = Vec::new();
    loop {
        if let Some(closer) = value_or_opening(stream).await? {
            closers.push(closer);
            if !stream.sees(closer).await {
                key_if_in_object(stream, closer).await?;
                continue;
            }
        }
        while let Some(&closer) = closers.last()
            && stream.eat(closer).await
        {
            stream.write_arguments(closer);
            closers.pop();
        }
        let Some(closer) = closers.last() else { return Some(()) };
        stream.expect(",").await?;
        stream.write_arguments(", ");
        key_if_in_object(stream, closer).await?;
    }
}

/// Parses a scalar and returns `Some(None)`, or opens an object or array and returns its closing bracket. Returns
/// `None` if the input ends first.
async fn value_or_opening(stream: &Stream) -> Option<Option<&'static str>> {
    for (opener, closer) in [("{", "}"), ("[", "]")] {
        if stream.eat(opener).await {
            stream.write_arguments(opener);
            return Some(Some(closer));
        }
    }
    if stream.eat(QUOTE).await {
        raw_string(stream, &[QUOTE]).await?;
    } else {
        // The template prints a null as Python does, so the model may too.
        let word = stream.word(&[",", "}", "]"]).await?;
        stream.write_arguments(if word == "None" { "null" } else { &word });
    }
    Some(None)
}

async fn key_if_in_object(stream: &Stream, closer: &str) -> Option<()> {
    if closer != "}" {
        return Some(());
    }
    let key = if stream.sees(QUOTE).await {
        stream.skip(QUOTE);
        stream.field(QUOTE).await?
    } else {
        stream.word(&[":"]).await?
    };
    stream.write_arguments(&format!("{}: ", Value::from(key)));
    stream.expect(":").await
}
