//! Reads a folder's scans, images and recordings for a question that its text does not answer.

use std::cmp::Reverse;
use std::time::Instant;

use super::Context;
use super::passages::{answer_from_hits, find_passages};
use crate::{Output, ToolError, Workspace, senses};
use claw_content::Kind;
use claw_content::words::{query_terms, terms};

/// With more unread images and recordings than this, as in a photo library, only those are read whose path has a word
/// of the question.
const MAX_UNNAMED_FILES: usize = 12;

/// Reads the unread files in `scope`, the most promising first, and answers from them. Without an answer, the inner
/// error has the faults of those that could not be read.
pub(super) async fn ask_unread(
    workspace: &Workspace,
    scope: &str,
    question: &str,
    context: &mut Context<'_>,
) -> Result<Result<Output, Vec<String>>, ToolError> {
    let mut senses = context.senses(workspace);
    let request = context.search_text(question);
    let wanted = query_terms(&request);
    let shared = |path: &str| terms(path).iter().filter(|term| wanted.contains(term)).count();
    let is_scan = |path: &str| matches!(Kind::of(path), Kind::Document(_));
    let mut files = workspace.index().unread(scope)?;
    files.retain(|path| senses.can_read(path));
    if files.iter().filter(|path| !is_scan(path)).count() > MAX_UNNAMED_FILES {
        files.retain(|path| is_scan(path) || shared(path) > 0);
    }
    files.sort_by_cached_key(|path| Reverse((shared(path), is_scan(path))));

    let deadline = senses::deadline();
    let mut faults = Vec::new();
    for path in files.iter().take_while(|_| Instant::now() < deadline) {
        faults.extend(senses.read_until(path, Some(deadline)).await.err().map(|error| error.for_user() + "."));
    }
    drop(senses);
    if files.len() == faults.len() {
        return Ok(Err(faults));
    }
    let (mut hits, _) = find_passages(workspace, scope, request, context).await?;
    hits.retain(|hit| files.contains(&hit.path));
    Ok(answer_from_hits(context, &hits, question).await?.ok_or(faults))
}
