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
use super::unread::ask_unread;
use super::{Context, Scope, unblocked};
use crate::arguments::{self, Parameter::Text};
use crate::search::{fitting, symbol_report};
use crate::{Action, Effect, Found, Output, Source, Tool, ToolError, Workspace, senses};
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
            if let Some(Source::File { path } | Source::Passage { path, .. }) = &output.source
                && self.workspace.index().has_transcript(path)
            {
                let caveat = format!("A model turned {path} into text, and may have made mistakes.");
                output = output.noting([caveat]);
            }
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
        let mut senses = context.senses(&self.workspace);
        if Kind::of(path) == Kind::Image && matches!(context.scope, Scope::Lines | Scope::Whole) {
            let answer = senses.look_at_file(path, question).await?;
            return Ok(Output::from(answer).citing(Source::File { path: path.to_owned() }));
        }
        let known = senses.known(path).await?;
        let is_search = context.scope == Scope::Lines;
        // A few pages of pictures in a document are read only if its text lacks the answer.
        if is_search && (1..=known.text.page_starts.len() / 2).contains(&known.text.unread_pages.len()) {
            let output = self.ask_text(path, &known.text, question, context).await?;
            if !output.lacks_answer || !senses.can_read(path) {
                return Ok(output.noting(known.text.caveat()));
            }
        }
        let text = senses.complete(path, known, is_search.then(senses::deadline)).await?;
        drop(senses);
        if text.body.trim().is_empty() {
            let told = if Kind::of(path) == Kind::Recording { "(no speech)" } else { "(empty file)" };
            return Ok(Output::from(told.to_owned()).noting(text.caveat()));
        }
        Ok(self.ask_text(path, &text, question, context).await?.noting(text.caveat()))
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
        let evidence = Some(format!("{path}:\n{}", fenced(&shown)));
        if context.scope == Scope::Summary {
            return Ok(Output { evidence, ..Output::delivering(answer) });
        }
        if context.scope != Scope::Sum && !is_answer(context, &answer).await {
            return Ok(Output { evidence, lacks_answer: true, ..Output::from(answer) });
        }
        let best_line = match context.scope {
            Scope::Sum => None,
            _ => Ranking::new(body, &format!("{answer} {question}")).best_line(),
        };
        let source = match best_line.filter(|_| Kind::of(path) != Kind::Image) {
            Some(line) => Source::passage(path, line, text.page_of(line), None),
            None => Source::File { path: path.to_owned() },
        };
        Ok(Output { evidence, ..Output::from(answer) }.citing(source))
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
            return Ok(Output::from(answer).citing(Source::passage(&place.path, place.line, None, None)));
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
        match ask_unread(&self.workspace, folder, question, context).await? {
            Ok(output) => Ok(output),
            Err(faults) => self.report_no_answer(folder, faults, unsearched),
        }
    }

    /// Says that a folder lacks the answer, and which of its files were not searched.
    fn report_no_answer(&self, folder: &str, mut faults: Vec<String>, unsearched: usize) -> Result<Output, ToolError> {
        let (unreadable, mut unread) =
            (self.workspace.index().unreadable(folder)?, self.workspace.index().unread(folder)?);
        unread.retain(|path| unreadable.iter().all(|(named, _)| named != path));
        faults.extend(unreadable.iter().map(|(path, fault)| format!("{path} {fault}.")));
        faults.truncate(MAX_NAMED_FAULTS);
        faults.extend((unsearched > 0).then(|| format!("{unsearched} files were not searched.")));
        faults.extend(unread.first().map(|first| {
            format!(
                "Images, scans and recordings that were not read: {}, such as {first}. `claw index` reads them.",
                unread.len()
            )
        }));
        let footnote = fitting(faults.into_iter(), self.max_bytes);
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
        Ok(output.noting(failures))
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
