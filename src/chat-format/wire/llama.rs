//! Llama 3's tool call format: a bare JSON call.

use super::interface::{Reading, WireFormat};
use super::parts::json_call;
use super::{Expr, Stream};

const TAG: &str = "<|python_tag|>";

pub struct Llama;

impl WireFormat for Llama {
    fn frame(&self) -> &'static str {
        asset!("grammars/llama.gbnf")
    }

    fn tags(&self) -> &'static [&'static str] {
        &[TAG]
    }

    /// Returns one opening per tool, plus the tag. Without the tag, only a declared tool name distinguishes a call from
    /// JSON that the user asked for.
    fn openings(&self, tools: &[(&str, Expr)]) -> Vec<(String, Expr)> {
        let named = tools.iter().map(|(name, arguments)| {
            let rest = Expr::seq([Expr::rule("ws"), arguments.clone(), Expr::rule("call-close")]);
            (format!("{{\"name\": \"{name}\", \"parameters\":"), rest)
        });
        named.chain([(TAG.to_owned(), Expr::rule("opened"))]).collect()
    }

    fn read<'a>(&self, stream: &'a Stream) -> Reading<'a> {
        Box::pin(async move {
            stream.eat(TAG).await;
            json_call(stream, "parameters").await?;
            stream.close_call()?;
            stream.eat(";").await;
            Some(())
        })
    }
}
