//! Handles `file_change` for a file that does not exist. The file is created from tables, from other files, or from the
//! instruction alone.

use serde_json::json;

use super::each::{ALL_ROWS, tabulate};
use super::long::{condense, extract, transform};
use super::passages::find_passages;
use super::rewrite::{fence_in, without_stray_fence};
use super::table::{query, related_tables};
use super::{Context, Scope, unblocked};
use crate::sql::{exporting, table_files};
use crate::target::Target;
use crate::text::count_lines;
use crate::{Action, ToolError, Workspace};
use claw_content::Kind;
use claw_content::tables::Tables;

const MAX_NEW_TOKENS: usize = 1000;

/// Creates a file for `file_change`.
pub struct FileCreator<'a> {
    pub workspace: &'a Workspace,
    /// Maximum number of bytes of a file that the model is shown.
    pub max_bytes: usize,
}

impl FileCreator<'_> {
    /// Returns the action that creates the file. Fails with a missing-file error unless the user asked for a new file.
    pub(super) async fn create(
        &self,
        path: &str,
        instruction: &str,
        context: &mut Context<'_>,
    ) -> Result<Action, ToolError> {
        let is_wanted = matches!(context.scope, Scope::Creation | Scope::Translation);
        if !is_wanted && !context.model.answers("create", "new_file", context.request).await {
            return Err(self.workspace.missing(path.to_owned()));
        }
        let sources = self.workspace.context().named_sources(&context.search_text(instruction));
        if matches!(Kind::of(path), Kind::Table(_))
            && let Some((tables, sql)) = self.rows_from(&sources, instruction, context).await?
        {
            let (workspace, path, mut tables) = (self.workspace.clone(), path.to_owned(), tables);
            return unblocked(move || exporting(&workspace, &mut tables, &sql, &path)).await;
        }
        let target = Target::open(self.workspace, path)?;
        target.check_is_text()?;
        let content = match &sources[..] {
            [source] => self.text_from(source, path, instruction, context).await?,
            _ => None,
        };
        let content = match content {
            Some(content) => content,
            None => self.write(path, None, instruction, context).await?,
        };
        let content = format!("{}\n", content.trim_end());
        let report = format!("Created {path} ({}).", count_lines(&content));
        target.change(content.as_bytes(), report)
    }

    /// Returns the source tables and a query that selects the new file's rows. Returns `None` if the rows have to come
    /// from the instruction itself or from a single text.
    async fn rows_from(
        &self,
        sources: &[String],
        instruction: &str,
        context: &mut Context<'_>,
    ) -> Result<Option<(Tables, String)>, ToolError> {
        let mut sources = sources.to_vec();
        if sources.is_empty() && context.model.answers("from files", "row_source", context.request).await {
            let (hits, _) = find_passages(self.workspace, ".", context.search_text(instruction), context).await?;
            let best = hits.first().map(|hit| hit.path.clone());
            let tables = table_files(self.workspace, ".").ok().filter(|files| files.len() == 1);
            sources = match best {
                Some(path) if self.workspace.reader().is_table(&path) => vec![path],
                Some(path) if tables.is_none() => {
                    self.workspace.reader().files_at(path.rsplit_once('/').map_or(".", |(folder, _)| folder))?
                }
                _ => tables.unwrap_or_default(),
            };
        }
        let tables = match &sources[..] {
            [only] if self.workspace.reader().is_table(only) => {
                related_tables(self.workspace, only, context.search_text(instruction)).await?
            }
            [] | [_] => return Ok(None),
            _ if sources.iter().all(|path| self.workspace.reader().is_table(path)) => {
                self.workspace.reader().tables(&sources)?
            }
            _ => {
                return Ok(Some((
                    tabulate(context, self.workspace, &sources, instruction).await?.0,
                    ALL_ROWS.to_owned(),
                )));
            }
        };
        let (tables, sql, rows) = query(context, tables, instruction, self.max_bytes).await?;
        if rows.is_empty() {
            return Err(ToolError::tell_user(format!(
                "No row matches, so nothing was saved. {}",
                tables.missing_values(&sql).join(" ")
            )));
        }
        Ok(Some((tables, sql)))
    }

    /// Produces the new file's text from the file `source`.
    async fn text_from(
        &self,
        source: &str,
        path: &str,
        instruction: &str,
        context: &mut Context<'_>,
    ) -> Result<Option<String>, ToolError> {
        if self.workspace.reader().is_table(source) && context.scope != Scope::Translation {
            let tables = related_tables(self.workspace, source, context.search_text(instruction)).await?;
            let (_, sql, rows) = query(context, tables, instruction, self.max_bytes).await?;
            let text = rows.markdown(usize::MAX);
            if text.len() > self.max_bytes || rows.rows.len() < rows.count {
                return Err(ToolError::Other(format!(
                    "That is {} rows. Save them as .csv or .xlsx, or tell the user.",
                    rows.count
                )));
            }
            let result = format!("The result of {sql}:\n{}", rows.text(self.max_bytes));
            return self.write(path, Some((source, &result)), instruction, context).await.map(Some);
        }
        let text = context.senses(self.workspace).read_file(source).await?.body;
        let job = context.model.choose("text_job", context.request).await.map(|choice| choice.word).unwrap_or_default();
        Ok(Some(match job.as_str() {
            "convert" => text,
            "translate" | "rewrite" => transform(context, source, &text, instruction).await?,
            "extract" if text.len() > self.max_bytes => extract(context, source, &text, instruction).await?,
            _ => {
                context.scope = Scope::Summary;
                let text = condense(context, source, &text, instruction, self.max_bytes).await?;
                self.write(path, Some((source, &text)), instruction, context).await?
            }
        }))
    }

    async fn write(
        &self,
        path: &str,
        source: Option<(&str, &str)>,
        instruction: &str,
        context: &mut Context<'_>,
    ) -> Result<String, ToolError> {
        let source = source.map(|(title, text)| format!("{title}:\n{}", claw_prompts::fenced(text)));
        let prompt = context.prompt(
            "file-create.md",
            instruction,
            json!({"path": path, "instruction": instruction, "source": source}),
        )?;
        let content = context.model.block(vec![prompt], &fence_in(path, ""), MAX_NEW_TOKENS).await?;
        let content = content.map(without_stray_fence).filter(|content| !content.trim().is_empty());
        content.ok_or_else(|| ToolError::Other("No text came of that. Use file_write.".into()))
    }
}
