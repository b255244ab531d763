//! Handles piped or attached text that is too long for the conversation, or that is a table.

use super::excerpt::Ranking;
use super::long::{condense, extract, transform_showing};
use super::table::ask_tables;
use super::{Context, Report, Scope};
use crate::{Source, ToolError};
use claw_content::index::{Index, Listed, Query};
use claw_content::tables::{self, Tables};
use claw_content::{ContentError, logs};

const TITLE: &str = "The input";
const PASSAGES: usize = 5;

/// What is to be done with the input.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum InputJob {
    Summarize,
    /// The input is translated or rewritten, so the answer is as long as the input.
    Transform,
    Extract,
    Question,
    /// The input is only background for work on files.
    Background,
}

/// The result of processing piped or attached input.
pub enum Digest {
    /// Text that replaces the input in the conversation, an optional footnote for the answer, and where the text is
    /// from.
    Shorter(String, Option<String>, Vec<Source>),
    /// The result of a query, which is the complete answer, with its footnote and its source.
    Rows(String, Option<String>, Vec<Source>),
    /// The complete answer, and whether the user has already been shown it.
    Answer(String, bool),
}

/// Reduces the input to about `max_bytes` for the conversation, or answers the request from it directly.
pub async fn digest(
    context: &mut Context<'_>,
    input: &str,
    job: InputJob,
    max_bytes: usize,
) -> Result<Digest, ToolError> {
    let request = context.request;
    let table = tables::extension_for(input).filter(|_| matches!(job, InputJob::Question | InputJob::Extract));
    if let Some(extension) = table {
        let mut tables = Tables::new().map_err(|error| ToolError::content(TITLE, error.into()))?;
        tables
            .add_bytes(&format!("input.{extension}"), input.as_bytes())
            .map_err(|cause| ToolError::content(TITLE, cause))?;
        let output = ask_tables(context, tables, request, max_bytes).await?;
        return Ok(match output.deliverable {
            Some(rows) => Digest::Rows(rows, output.footnote, Vec::from_iter(output.source)),
            None => {
                Digest::Shorter(output.evidence.unwrap_or(output.text), output.footnote, Vec::from_iter(output.source))
            }
        });
    }
    let log = logs::collapsed(input).filter(|_| job != InputJob::Transform && job != InputJob::Extract);
    let text = log.as_deref().unwrap_or(input);
    let mut sources = Vec::new();
    let shorter = match job {
        InputJob::Transform => {
            let reports = context.reports.clone();
            let show = |part: &str| drop(reports.send(Report::Answer(part.to_owned())));
            return Ok(Digest::Answer(transform_showing(context, TITLE, text, request, show).await?, true));
        }
        _ if text.len() <= max_bytes => text.to_owned(),
        InputJob::Extract => return Ok(Digest::Answer(extract(context, TITLE, text, request).await?, false)),
        InputJob::Background => {
            Ranking::new(text, request).excerpt(max_bytes, max_bytes).text + "\n(These are only parts of it.)"
        }
        InputJob::Question => match passages(text, request).map_err(|cause| ToolError::content(TITLE, cause))? {
            Some((passages, lines)) => {
                // A collapsed log has other line numbers than the input.
                sources.extend(
                    lines.into_iter().filter(|_| log.is_none()).map(|line| Source::passage(TITLE, line, None, None)),
                );
                passages
            }
            None => condense(context, TITLE, text, request, max_bytes).await?,
        },
        InputJob::Summarize => {
            context.scope = Scope::Summary;
            condense(context, TITLE, text, request, max_bytes).await?
        }
    };
    Ok(Digest::Shorter(shorter, None, sources))
}

/// Returns the passages that best match a question, in text order and with their 0-based lines, or `None` if no passage matches well.
fn passages(text: &str, question: &str) -> Result<Option<(String, Vec<usize>)>, ContentError> {
    let mut index = Index::in_memory()?;
    let deadline = std::time::Instant::now() + claw_content::isolation::TIME_LIMIT;
    index.update(&[Listed { path: "-".to_owned(), version: String::new() }], deadline, |_| {
        Some(Ok(text.to_owned().into()))
    })?;
    let mut hits = index.search(&Query { text: question, scope: ".", vector: None })?;
    hits.retain(|hit| hit.is_telling);
    hits.truncate(PASSAGES);
    hits.sort_by_key(|hit| hit.place);
    Ok(hits
        .iter()
        .map(|hit| format!("(from line {})\n{}", hit.line + 1, hit.text.trim()))
        .reduce(|all, next| format!("{all}\n\n{next}"))
        .map(|passages| (passages, hits.iter().map(|hit| hit.line).collect())))
}
