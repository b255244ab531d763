//! Answers a question about prose from the few passages that the index finds.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use console::truncate_str;
use unicode_segmentation::UnicodeSegmentation;

use super::answer::{answer_from, is_answer};
use super::excerpt::Ranking;
use super::unread::ask_unread;
use super::{Context, Scope, unblocked};
use crate::{Output, Source, ToolError, Workspace};
use claw_content::index::Hit;
use claw_prompts::fenced;

/// Progress is shown this often while files are indexed.
const INDEXING_STEP: Duration = Duration::from_secs(4);
/// Time limit for indexing. After it, a question is answered from what has been indexed so far.
const MAX_INDEXING: Duration = Duration::from_secs(120);
/// Time limit for embedding. After it, a question is answered from what has been embedded so far.
const MAX_EMBEDDING: Duration = Duration::from_secs(20);
/// Number of passages that the model reads at once. If they lack the answer, it gets one more batch.
const BATCH: usize = 3;
const BATCHES: usize = 2;
/// A passage that scores less than this fraction of the best one is left for the next batch, since it would only
/// confuse the model.
const MIN_SHARE: f32 = 0.6;
const MAX_QUOTED_COLUMNS: usize = 400;

/// Updates the index and searches a file or folder. Returns the best passages, and the number of files that were
/// not searched.
pub(super) async fn find_passages(
    workspace: &Workspace,
    scope: &str,
    text: String,
    context: &Context<'_>,
) -> Result<(Vec<Hit>, usize), ToolError> {
    let started = Instant::now();
    let mut before = None;
    let backlog = loop {
        let (workspace, scope) = (workspace.clone(), scope.to_owned());
        let backlog = unblocked(move || workspace.index().catch_up(&scope, INDEXING_STEP)).await?;
        match (backlog.files, backlog.passages) {
            _ if before.replace(backlog) == Some(backlog) => break backlog,
            (files @ 1.., _) if started.elapsed() < MAX_INDEXING => {
                context.note(format!("Indexing; {files} files are left."))
            }
            (0, passages @ 1..) if started.elapsed() < MAX_EMBEDDING => {
                context.note(format!("Embedding; {passages} passages are left."))
            }
            (0, 0) => break backlog,
            _ => {
                context.note("warning: the index is not complete yet; `claw index` completes it.");
                break backlog;
            }
        }
    };
    let (workspace, scope) = (workspace.clone(), scope.to_owned());
    Ok((unblocked(move || workspace.index().search(&text, &scope, true)).await?, backlog.files))
}

pub(super) async fn ask_passages(
    workspace: &Workspace,
    max_bytes: usize,
    path: &str,
    question: &str,
    context: &mut Context<'_>,
) -> Result<Output, ToolError> {
    let (hits, _) = find_passages(workspace, path, context.search_text(question), context).await?;
    if hits.is_empty() {
        // No passage shares a word with the question, as when it is in another language or asks about the text's
        // start or end.
        let text = workspace.reader().read_text(path)?.body;
        let excerpt = Ranking::new(&text, "").excerpt(max_bytes, max_bytes);
        let is_part = excerpt.shown_lines.is_some();
        let answer = answer_from(context, path, &excerpt.text, is_part, question).await?;
        let extent = is_part.then(|| "Only the start and the end were read.".to_owned());
        return Ok(Output::from(answer).citing(Source::File { path: path.to_owned() }).noting(extent));
    }
    let missing = Output { lacks_answer: true, ..format!("{path} does not say.").into() };
    Ok(answer_from_hits(context, &hits, question).await?.unwrap_or(missing))
}

/// Searches the other files for an answer that `path` lacks, unless the user named that file. Left to itself, a
/// small model asks one file after another until it runs out of steps.
pub(super) async fn look_further(
    workspace: &Workspace,
    output: Output,
    path: &str,
    question: &str,
    context: &mut Context<'_>,
) -> Result<Output, ToolError> {
    let is_named = || workspace.context().is_named(path, context.request);
    if !output.lacks_answer || context.scope != Scope::Lines || is_named() {
        return Ok(output);
    }
    let (mut hits, _) = find_passages(workspace, ".", context.search_text(question), context).await?;
    hits.retain(|hit| hit.path != path);
    if let Some(table) = hits.first().filter(|hit| workspace.reader().is_table(&hit.path)) {
        return Ok(format!("{path} does not say. Ask the table {}.", table.path).into());
    }
    let found = match answer_from_hits(context, &hits, question).await? {
        None => ask_unread(workspace, ".", question, context).await?.ok(),
        found => found,
    };
    Ok(match found {
        Some(found) => Output { text: format!("{path} does not say, but another file does:\n{}", found.text), ..found },
        None => format!("{path} does not say, and a search finds it in no other file. Tell the user that.").into(),
    })
}

/// Answers a question from search hits, a batch at a time. Returns `None` if the passages lack the answer.
pub(super) async fn answer_from_hits(
    context: &mut Context<'_>,
    mut hits: &[Hit],
    question: &str,
) -> Result<Option<Output>, ToolError> {
    for _ in 0..BATCHES {
        let Some(best) = hits.first().map(|hit| hit.score) else { break };
        let count = hits.iter().take(BATCH).take_while(|hit| hit.score >= best * MIN_SHARE).count();
        let mut batch: Vec<_> = hits[..count.max(1)].iter().collect();
        hits = &hits[batch.len()..];
        let first = &batch[0].path;
        let title = if batch.iter().all(|hit| hit.path == *first) { first.clone() } else { "the folder".to_owned() };
        batch.sort_by_key(|hit| (&hit.path, hit.line, hit.place));
        let passage = |hit: &&Hit| {
            if hit.path == title { hit.text.trim().to_owned() } else { format!("{}:\n{}", hit.path, hit.text.trim()) }
        };
        let text = batch.iter().map(passage).collect::<Vec<_>>().join("\n\n");
        let answer = answer_from(context, &title, &text, true, question).await?;
        if is_answer(context, &answer).await {
            let source = source_of(&batch, &answer, question);
            let evidence = Some(format!("{title}:\n{}", fenced(&text)));
            return Ok(Some(Output { evidence, ..Output::from(answer) }.citing(source)));
        }
    }
    Ok(None)
}

/// Returns a citation for an answer. If one sentence supports the answer, it is quoted, so that the reader can check it
/// quickly.
fn source_of(hits: &[&Hit], answer: &str, question: &str) -> Source {
    let lines =
        hits.iter().flat_map(|&hit| (hit.line..).zip(hit.text.lines()).map(move |(number, line)| (hit, number, line)));
    let lines: Vec<_> = lines.collect();
    let sentences =
        lines.iter().flat_map(|&(hit, number, line)| line.unicode_sentences().map(move |it| (hit, number, it)));
    let wanted = trigrams(answer);
    let shares = sentences.map(|it| (trigrams(it.2).intersection(&wanted).count(), it));
    if let Some((_, (hit, line, sentence))) =
        shares.max_by_key(|(shared, _)| *shared).filter(|(shared, _)| shared * 2 > wanted.len())
    {
        let quote = truncate_str(sentence.trim(), MAX_QUOTED_COLUMNS, "…").into_owned();
        return Source::passage(&hit.path, line, hit.page, Some(quote));
    }
    // The answer joins several sentences, or is in another language.
    let text = lines.iter().map(|&(.., line)| line).collect::<Vec<_>>().join("\n");
    let best = hits.iter().max_by(|one, other| one.score.total_cmp(&other.score)).expect("a batch is never empty");
    let (hit, line) = match Ranking::new(&text, &format!("{answer} {question}")).best_line() {
        Some(index) => (lines[index].0, lines[index].1),
        None => (*best, best.best_line().0),
    };
    Source::passage(&hit.path, line, hit.page, None)
}

/// Returns the text's lowercase character trigrams. They match across inflected forms of a word, and in scripts without
/// spaces.
fn trigrams(text: &str) -> HashSet<[char; 3]> {
    text.to_lowercase().chars().collect::<Vec<_>>().array_windows().copied().collect()
}
