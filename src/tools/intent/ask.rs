//! The `file_ask` tool, and how it answers a question about a single text.

use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};

use super::code::CodeFile;
use super::excerpt::Ranking;
use super::{Context, Scope, unblocked, without_model};
use crate::arguments::{self, Parameter::Text};
use crate::calc::calculate;
use crate::{Action, Effect, Found, Output, Tool, ToolError, Workspace};
use claw_chat::{Message, Reply, ToolSpec};
use claw_content::{Text as FileText, logs};
use claw_prompts::fenced;

pub(super) const MAX_ANSWER_TOKENS: usize = 400;
const MAX_SUMMARY_TOKENS: usize = 800;
/// A text counts as prose if over two thirds of it is in plain text lines longer than this.
const PROSE_LINE_BYTES: usize = 50;

#[derive(Clone)]
pub struct FileAsk {
    pub workspace: Workspace,
    /// Maximum number of bytes of a file that the model is shown.
    pub max_bytes: usize,
}

impl Tool for FileAsk {
    fn spec(&self) -> ToolSpec {
        let summary = "Answer a question from a file or table of any size, or from the folder \".\".";
        arguments::spec(
            "file_ask",
            summary,
            "path='a.txt', question='Who signed it?'",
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
        mut context: Context<'a>,
    ) -> LocalBoxFuture<'a, Result<Action, ToolError>> {
        Box::pin(async move {
            let (given, question) = (arguments::text(arguments, "path")?, arguments::text(arguments, "question")?);
            let mut output = match self.workspace.paths().resolve(given)? {
                Found::File(path) => {
                    let output = self.ask_file(&path, question, &mut context).await?;
                    self.look_further(output, &path, question, &mut context).await?
                }
                Found::Folder(path) => self.ask_folder(&path, question, &mut context).await?,
                _ => self.ask_each(self.workspace.reader().files_at(given)?, question, &mut context).await?,
            };
            if output.text.len() > self.max_bytes {
                output.text.truncate(output.text.floor_char_boundary(self.max_bytes));
                output.text += "\n(This is only the start. To save all of it, call file_change with a new path.)";
            }
            Ok(Action::reporting(None, async { Ok(output) }))
        })
    }
}

impl FileAsk {
    pub(super) async fn ask_file(
        &self,
        path: &str,
        question: &str,
        context: &mut Context<'_>,
    ) -> Result<Output, ToolError> {
        if self.workspace.reader().is_table(path) && context.scope != Scope::Translation {
            let tables = self.related_tables(path, context.search_text(question)).await?;
            return context.ask_tables(tables, question, self.max_bytes).await;
        }
        let (workspace, file) = (self.workspace.clone(), path.to_owned());
        let text = unblocked(move || workspace.reader().read_text(&file)).await?;
        if text.body.trim().is_empty() {
            return Ok(Output::from("(empty file)".to_owned()));
        }
        let output = self.ask_text(path, &text, question, context).await?;
        let footnote = output.footnote.into_iter().chain(text.caveat()).reduce(|all, next| format!("{all}\n{next}"));
        Ok(Output { footnote, ..output })
    }

    async fn ask_text(
        &self,
        path: &str,
        text: &FileText,
        question: &str,
        context: &mut Context<'_>,
    ) -> Result<Output, ToolError> {
        let (body, request) = (text.body.as_str(), context.search_text(question));
        let is_short = body.len() <= self.max_bytes / 5;
        let code = if is_short { None } else { CodeFile::new(path, body) };
        let shown = match (context.scope, &code) {
            (Scope::Translation, _) => return Ok(Output::delivering(context.transform(path, body, question).await?)),
            (Scope::Lines | Scope::Creation, Some(code)) => code.excerpt(&request, self.max_bytes / 3),
            (Scope::Lines | Scope::Creation, None) if is_short => body.to_owned(),
            (Scope::Lines | Scope::Creation, None) if is_prose(text) && self.workspace.index().may_index(path) => {
                return self.ask_passages(path, question, context).await;
            }
            (Scope::Lines | Scope::Creation, None) => {
                let collapsed =
                    logs::collapsed(body).filter(|log| body.len() > self.max_bytes && log.len() <= self.max_bytes / 3);
                let excerpt = Ranking::new(body, &request).excerpt(self.max_bytes / 5, self.max_bytes).text;
                collapsed.map_or(excerpt.clone(), |log| format!("{excerpt}\n\nAll of it, without repeats:\n{log}"))
            }
            (Scope::Whole | Scope::Summary, Some(code)) if body.len() > self.max_bytes => {
                code.excerpt(&request, self.max_bytes)
            }
            _ => context.condense(path, body, question, self.max_bytes).await?,
        };
        let answer = context.answer_from(path, &shown, shown.trim_end() != body.trim_end(), question).await?;
        let source = Some(format!("{path}:\n{}", fenced(&shown)));
        if context.scope == Scope::Summary {
            return Ok(Output { source, ..Output::delivering(answer) });
        }
        let best_line = match context.scope {
            Scope::Sum => None,
            _ => Ranking::new(body, &format!("{answer} {question}")).best_line(),
        };
        let place = match best_line {
            Some(line) => text
                .page_of(line)
                .map_or_else(|| format!("{path}, line {}", line + 1), |page| format!("{path}, page {page}")),
            None => path.to_owned(),
        };
        if context.scope != Scope::Sum && !context.is_answer(&answer).await {
            return Ok(Output { source, lacks_answer: true, ..Output::from(answer) });
        }
        Ok(Output { source, footnote: Some(format!("({place})")), ..Output::from(answer) })
    }
}

impl Context<'_> {
    /// Asks the model to answer a question from one text. Models calculate unreliably, so for a sum the model only
    /// writes the expression, and the calculator evaluates it.
    pub(super) async fn answer_from(
        &mut self,
        title: &str,
        text: &str,
        is_part: bool,
        question: &str,
    ) -> Result<String, ToolError> {
        let values =
            json!({"path": title, "text": fenced(text), "is_part": is_part, "question": question, "scope": self.scope});
        let mut messages = vec![self.prompt("file-ask.md", question, values)?];
        let max_tokens = if self.scope == Scope::Summary { MAX_SUMMARY_TOKENS } else { MAX_ANSWER_TOKENS };
        let answer = self.model.answer(messages.clone(), max_tokens).await?;
        if self.scope != Scope::Sum {
            return Ok(answer);
        }
        messages.push(Message::Assistant(Reply { text: answer.clone(), ..Reply::default() }));
        messages.push(self.prompt("file-sum.md", question, json!({}))?);
        let line = self.model.line(messages, MAX_ANSWER_TOKENS).await?.unwrap_or_default();
        let sum = line.split('=').find_map(|side| Some((side.trim(), calculate(side).ok()?)));
        Ok(sum.map_or(answer, |(expression, value)| format!("Calculated: {expression} = {value}")))
    }

    /// Asks the model whether a reply answers the question. Returns false if the reply says that the text has no
    /// answer.
    pub(super) async fn is_answer(&mut self, reply: &str) -> bool {
        !self.model.answers("missing", "is_answer", &format!("{reply:.240}")).await
    }
}

fn is_prose(text: &FileText) -> bool {
    let lines: Vec<_> = text.body.lines().filter(|line| !line.trim().is_empty()).take(2000).collect();
    let is_worded = |line: &&&str| {
        !line.starts_with([' ', '\t', '*', '-', '#', '[', '{', '<']) && !line.starts_with(char::is_numeric)
    };
    let worded: usize =
        lines.iter().filter(is_worded).filter(|line| line.len() > PROSE_LINE_BYTES).map(|line| line.len()).sum();
    !text.page_starts.is_empty() || worded * 3 > lines.iter().map(|line| line.len()).sum::<usize>() * 2
}
