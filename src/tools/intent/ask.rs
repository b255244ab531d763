//! The `file_ask` tool, which picks a method by what its path is: a text, a table, a folder or many files.

use futures_util::future::LocalBoxFuture;
use serde_json::Value;

use super::answer::{answer_from, is_answer};
use super::code::CodeFile;
use super::each::{ALL_ROWS, MAX_FILES, tabulate};
use super::excerpt::Ranking;
use super::folder::describe_folder;
use super::long::{condense, transform};
use super::passages::{answer_from_hits, ask_passages, find_passages, look_further};
use super::table::{ask_tables, related_tables};
use super::{Context, Scope, unblocked};
use crate::arguments::{self, Parameter::Text};
use crate::search::{fitting, symbol_report};
use crate::{Action, Effect, Found, Output, Tool, ToolError, Workspace};
use claw_chat::ToolSpec;
use claw_content::{Kind, Text as FileText, code, logs};
use claw_prompts::fenced;
/// A text counts as prose if over two thirds of it is in plain text lines longer than this.
const PROSE_LINE_BYTES: usize = 50;
const SHOWN_BYTES: usize = 20_000;
const MAX_NAMED_FAULTS: usize = 3;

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
                    look_further(&self.workspace, output, &path, question, &mut context).await?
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
    async fn ask_file(&self, path: &str, question: &str, context: &mut Context<'_>) -> Result<Output, ToolError> {
        if self.workspace.reader().is_table(path) && context.scope != Scope::Translation {
            let tables = related_tables(&self.workspace, path, context.search_text(question)).await?;
            return ask_tables(context, tables, question, self.max_bytes).await;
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
            (Scope::Translation, _) => return Ok(Output::delivering(transform(context, path, body, question).await?)),
            (Scope::Lines | Scope::Creation, Some(code)) => code.excerpt(&request, self.max_bytes / 3),
            (Scope::Lines | Scope::Creation, None) if is_short => body.to_owned(),
            (Scope::Lines | Scope::Creation, None) if is_prose(text) && self.workspace.index().may_index(path) => {
                return ask_passages(&self.workspace, self.max_bytes, path, question, context).await;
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
            _ => condense(context, path, body, question, self.max_bytes).await?,
        };
        let answer = answer_from(context, path, &shown, shown.trim_end() != body.trim_end(), question).await?;
        let source = Some(format!("{path}:\n{}", fenced(&shown)));
        if context.scope == Scope::Summary {
            return Ok(Output { source, ..Output::delivering(answer) });
        }
        if context.scope != Scope::Sum && !is_answer(context, &answer).await {
            return Ok(Output { source, lacks_answer: true, ..Output::from(answer) });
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
        Ok(Output { source, footnote: Some(format!("({place})")), ..Output::from(answer) })
    }

    async fn ask_folder(&self, folder: &str, question: &str, context: &mut Context<'_>) -> Result<Output, ToolError> {
        let request = context.search_text(question);
        let reach = context.model.choose("folder_reach", context.request).await.map(|choice| choice.word);
        if reach.as_deref() == Some("describe folder") {
            return describe_folder(&self.workspace, self.max_bytes, folder, question, context).await;
        }
        let (hits, unsearched) = find_passages(&self.workspace, folder, request.clone(), context).await?;
        if reach.as_deref() == Some("read every file") {
            // For a question about the whole workspace, the files to read are those in the best match's folder.
            let beside = hits.first().filter(|_| folder == ".").and_then(|hit| Some(hit.path.rsplit_once('/')?.0));
            return self.ask_each(self.workspace.reader().files_at(beside.unwrap_or(folder))?, question, context).await;
        }
        let named = self
            .workspace
            .context()
            .named_definitions(&request, folder)
            .into_iter()
            .find(|place| code::is_marked(&place.name, &request));
        if let Some(place) = named {
            let report = symbol_report(&self.workspace, &place.name, self.max_bytes / 2)?;
            let answer = answer_from(context, "the code", &report, true, question).await?;
            return Ok(Output {
                footnote: Some(format!("({}, line {})", place.path, place.line + 1)),
                ..Output::from(answer)
            });
        }
        let only_file = || self.workspace.reader().files_at(folder).ok().filter(|files| files.len() == 1)?.pop();
        let needs_file = |path: &String| {
            self.workspace.reader().is_table(path) || Kind::of(path) == Kind::Code || context.scope != Scope::Lines
        };
        if let Some(path) = hits.first().map(|hit| hit.path.clone()).filter(needs_file).or_else(only_file) {
            return self.ask_file(&path, question, context).await;
        }
        if let Some(output) = answer_from_hits(context, &hits, question).await? {
            return Ok(output);
        }
        let faults = self.workspace.index().unreadable(folder)?;
        let faults = faults.iter().take(MAX_NAMED_FAULTS).map(|(path, fault)| format!("{path} {fault}."));
        let gaps = faults.chain((unsearched > 0).then(|| format!("{unsearched} files were not searched.")));
        let footnote = fitting(gaps, self.max_bytes);
        Ok(Output { footnote, ..Output::from("The folder does not have the answer. Tell the user that.".to_owned()) })
    }

    async fn ask_each(
        &self,
        files: Vec<String>,
        question: &str,
        context: &mut Context<'_>,
    ) -> Result<Output, ToolError> {
        if let [only] = &files[..] {
            return self.ask_file(only, question, context).await;
        }
        if files.iter().all(|path| self.workspace.reader().is_table(path)) {
            let workspace = self.workspace.clone();
            return ask_tables(
                context,
                unblocked(move || workspace.reader().tables(&files)).await?,
                question,
                self.max_bytes,
            )
            .await;
        }
        let (mut tables, failures) = tabulate(context, &self.workspace, &files, question).await?;
        let output = match context.scope {
            Scope::Sum => ask_tables(context, tables, question, self.max_bytes).await?,
            Scope::Creation => tables.query(ALL_ROWS, MAX_FILES)?.text(self.max_bytes).into(),
            _ => {
                let rows = tables.query(ALL_ROWS, MAX_FILES)?;
                Output { text: rows.text(self.max_bytes / 10), ..Output::delivering(rows.markdown(SHOWN_BYTES)) }
            }
        };
        let footnote = output.footnote.into_iter().chain(failures).reduce(|all, next| format!("{all}\n{next}"));
        Ok(Output { footnote, ..output })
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
