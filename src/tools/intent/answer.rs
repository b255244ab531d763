//! Asks the model a question about one text.

use serde_json::json;

use super::{Context, Scope};
use crate::ToolError;
use crate::calc::calculate;
use claw_chat::{Message, Reply};
use claw_prompts::fenced;

pub(super) const MAX_ANSWER_TOKENS: usize = 400;
const MAX_SUMMARY_TOKENS: usize = 800;

/// Asks the model to answer a question from one text. Models calculate unreliably, so for a sum the model only
/// writes the expression, and the calculator evaluates it.
pub(super) async fn answer_from(
    context: &mut Context<'_>,
    title: &str,
    text: &str,
    is_part: bool,
    question: &str,
) -> Result<String, ToolError> {
    let values =
        json!({"path": title, "text": fenced(text), "is_part": is_part, "question": question, "scope": context.scope});
    let mut messages = vec![context.prompt("file-ask.md", question, values)?];
    let max_tokens = if context.scope == Scope::Summary { MAX_SUMMARY_TOKENS } else { MAX_ANSWER_TOKENS };
    let answer = context.model.answer(messages.clone(), max_tokens).await?;
    if context.scope != Scope::Sum {
        return Ok(answer);
    }
    messages.push(Message::Assistant(Reply { text: answer.clone(), ..Reply::default() }));
    messages.push(context.prompt("file-sum.md", question, json!({}))?);
    let line = context.model.line(messages, MAX_ANSWER_TOKENS).await?.unwrap_or_default();
    let sum = line.split('=').find_map(|side| Some((side.trim(), calculate(side).ok()?)));
    Ok(sum.map_or(answer, |(expression, value)| format!("Calculated: {expression} = {value}")))
}

/// Asks the model whether a reply answers the question. Returns false if the reply says that the text has no
/// answer.
pub(super) async fn is_answer(context: &mut Context<'_>, reply: &str) -> bool {
    !context.model.answers("missing", "is_answer", &format!("{reply:.240}")).await
}
