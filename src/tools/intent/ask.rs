//! `file_ask`.

use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};

use super::excerpt::Ranking;
use super::{Context, Scope, without_model};
use crate::chat::{Message, Reply, ToolSpec};
use crate::prompts::fenced;
use crate::tools::arguments::{self, Parameter::Text};
use crate::tools::calc::calculate;
use crate::tools::target::Target;
use crate::tools::{Action, Effect, Found, Output, Tool, ToolError, Workspace};

const MAX_ANSWER_TOKENS: usize = 400;
const FOLDER_HITS: usize = 8;

pub struct FileAsk {
    pub workspace: Workspace,
    /// The most that the model is shown of a file.
    pub max_bytes: usize,
}

impl Tool for FileAsk {
    fn spec(&self) -> ToolSpec {
        let example = "path='a.txt', question='Who signed it?'";
        arguments::spec(
            "file_ask",
            "Answer a question from a file, or from the folder \".\".",
            example,
            &[Text("path"), Text("question")],
        )
    }

    fn effect(&self) -> Effect {
        Effect::Read
    }

    fn plan(&self, _: &Value) -> Result<Action, ToolError> {
        Err(without_model())
    }

    fn plan_with<'a>(
        &'a self,
        arguments: &'a Value,
        context: Context<'a>,
    ) -> LocalBoxFuture<'a, Result<Action, ToolError>> {
        Box::pin(async move {
            let output = self.ask(arguments, context).await?;
            Ok(Action::reporting(None, async { Ok(output) }))
        })
    }
}

impl FileAsk {
    /// A title and a text. A folder's text is the names of its files, and the lines that match the request.
    fn text_at(&self, path: &str, request: &str) -> Result<(String, String), ToolError> {
        if let Found::Folder(folder) = self.workspace.resolve(path)? {
            let hits = self.workspace.search(&folder, request, FOLDER_HITS).join("\n");
            let files = self.workspace.listing(&folder, self.max_bytes / 10);
            return Ok(("The folder's files, and the lines that match".to_owned(), format!("{files}\n\n{hits}")));
        }
        let target = Target::existing(&self.workspace, path)?;
        Ok((target.path, String::from_utf8_lossy(&target.document.body).into_owned()))
    }

    async fn ask(&self, arguments: &Value, mut context: Context<'_>) -> Result<Output, ToolError> {
        let question = arguments::text(arguments, "question")?;
        let request = format!("{question} {}", context.request);
        let (path, text) = self.text_at(arguments::text(arguments, "path")?, &request)?;
        if text.trim().is_empty() {
            return Ok(Output::from("(empty file)".to_owned()));
        }
        let ranking = Ranking::new(&text, &request);
        let excerpt = match context.scope {
            Scope::Lines => ranking.excerpt(self.max_bytes / 5, self.max_bytes),
            Scope::Whole | Scope::Sum => ranking.excerpt(self.max_bytes, self.max_bytes),
        };
        let source = fenced(&excerpt.text);
        let values = json!({
            "path": path, "text": source, "is_part": excerpt.shown_lines.is_some(), "question": question,
            "scope": context.scope,
        });
        let mut messages = vec![Message::User(context.prompt("file-ask.md", question, values)?)];
        let mut answer = context.model.answer(messages.clone(), MAX_ANSWER_TOKENS).await?;

        // Models cannot add, so the model picks the numbers and code does the arithmetic.
        if context.scope == Scope::Sum {
            messages.push(Message::Assistant(Reply { text: answer.clone(), ..Reply::default() }));
            messages.push(Message::User(context.prompt("file-sum.md", question, json!({}))?));
            let line = context.model.line(messages, MAX_ANSWER_TOKENS).await?.unwrap_or_default();
            let sum = line.split('=').find_map(|side| Some((side.trim(), calculate(side).ok()?)));
            if let Some((expression, value)) = sum {
                answer = format!("Calculated: {expression} = {value}");
            }
        }
        if let Some(shown) = excerpt.shown_lines {
            answer += &format!("\n(from {shown} of {} lines)", ranking.lines.len());
        }
        Ok(Output { source: Some(format!("{path}:\n{source}")), ..Output::from(answer) })
    }
}
