//! `file_change`. The model rewrites a short file whole, and of a longer one only the lines that matter.

use std::ops::Range;

use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};

use super::excerpt::Ranking;
use super::rewrite::{
    Edit, PIECE_BYTES, differences, fence_in, fitted, is_code, parses, pieces, shaped_like, without_stray_fence,
};
use super::{Context, without_model};
use crate::chat::{Message, Reply, ToolSpec};
use crate::prompts::fenced;
use crate::tools::arguments::{self, Parameter::Text};
use crate::tools::edit::report;
use crate::tools::target::Target;
use crate::tools::text::count_lines;
use crate::tools::{Action, Effect, Tool, ToolError, Workspace};

/// A file up to this size can be rewritten from start to end, piece by piece.
const MAX_REWRITTEN_BYTES: usize = 16 << 10;
/// Lines that are rewritten before and after the one that the model names.
const LINES_BEFORE: usize = 2;
const LINES_AFTER: usize = 6;
/// Lines that are rewritten at the start or the end of a file, to add something there.
const EDGE_LINES: usize = 5;
/// An instruction that is shorter may be only the text to put in.
const FRAGMENT_BYTES: usize = 12;
/// How alike the named line and a real one must be, from 0 to 1.
const MIN_LIKENESS: f64 = 0.5;
const MAX_EXPLANATION_TOKENS: usize = 80;
const MAX_LINE_TOKENS: usize = 400;
/// Tokens that a rewrite may take beyond one for each byte of the old text.
const MAX_ADDED_TOKENS: usize = 1000;

pub struct FileChange {
    pub workspace: Workspace,
    /// The most that the model is shown of a file.
    pub max_bytes: usize,
}

/// One call's work on one file.
struct Rewriter<'a> {
    context: Context<'a>,
    path: &'a str,
    instruction: &'a str,
    ranking: Ranking<'a>,
    max_bytes: usize,
}

impl Tool for FileChange {
    fn spec(&self) -> ToolSpec {
        let summary = "Change, add or remove text in a file that exists.";
        let example = "path='a.txt', instruction='Set x to 2'";
        arguments::spec("file_change", summary, example, &[Text("path"), Text("instruction")])
    }

    fn effect(&self) -> Effect {
        Effect::Write
    }

    fn plan(&self, _: &Value) -> Result<Action, ToolError> {
        Err(without_model())
    }

    fn plan_with<'a>(
        &'a self,
        arguments: &'a Value,
        context: Context<'a>,
    ) -> LocalBoxFuture<'a, Result<Action, ToolError>> {
        Box::pin(self.change(arguments, context))
    }
}

impl FileChange {
    /// Writes a file that is not there, but only if the user has asked for a new one.
    async fn create(&self, target: Target, instruction: &str, mut context: Context<'_>) -> Result<Action, ToolError> {
        let choice = context.model.choose("new_file", context.request).await;
        if choice.is_none_or(|choice| choice.word != "create") {
            return Err(self.workspace.missing(target.path));
        }
        let values = json!({"path": target.path, "instruction": instruction});
        let prompt = context.prompt("file-create.md", instruction, values)?;
        let content =
            context.model.block(vec![Message::User(prompt)], &fence_in(&target.path, ""), MAX_ADDED_TOKENS).await?;
        let content = content.map(without_stray_fence).filter(|content| !content.trim().is_empty());
        let content = content.ok_or_else(|| ToolError::Other("No text came of that. Use file_write.".into()))? + "\n";
        let report = format!("Created {} ({}).", target.path, count_lines(&content));
        target.change(content.as_bytes(), report)
    }

    async fn change(&self, arguments: &Value, context: Context<'_>) -> Result<Action, ToolError> {
        let target = Target::open(&self.workspace, arguments::text(arguments, "path")?)?;
        let instruction = arguments::text(arguments, "instruction")?;
        if !target.exists() {
            return self.create(target, instruction, context).await;
        }
        let text = String::from_utf8_lossy(&target.document.body);
        let ranking = Ranking::new(&text, &format!("{instruction} {}", context.request));
        let mut rewriter = Rewriter { context, path: &target.path, instruction, ranking, max_bytes: self.max_bytes };

        let edits = rewriter.edits(text.len()).await?;
        drop(rewriter);
        let mut document = target.document.clone();
        // From the end, so that the numbers of the earlier lines still hold.
        for (lines, content) in edits.into_iter().rev() {
            if !document.can_hold(&content) {
                return Err(ToolError::NotUtf8(target.path));
            }
            document.body = document.with_lines(lines, &content).expect("an edit lies inside the file");
        }
        if parses(&target.path, &target.document.body) && !parses(&target.path, &document.body) {
            let advice = "Say exactly what to replace with what, or tell the user.";
            return Err(ToolError::Other(format!("Not done, because {} would no longer parse. {advice}", target.path)));
        }
        if document.body == target.document.body {
            let advice = "Say exactly what to replace with what, name another file, or tell the user.";
            return Err(ToolError::Other(format!("That changed nothing in {}. {advice}", target.path)));
        }
        let report = report(&target.path, &target.document.body, &document.body, self.max_bytes);
        // The tool has read the file itself.
        Ok(Action { must_know: Vec::new(), ..target.change(&document.body, report)? })
    }
}

impl Rewriter<'_> {
    /// The edits that carry out the instruction, in the order of their lines.
    async fn edits(&mut self, bytes: usize) -> Result<Vec<Edit>, ToolError> {
        let count = self.ranking.lines.len();
        if bytes <= PIECE_BYTES {
            return self.rewrite(0..count).await;
        }
        // Text cannot be added after the bracket that closes a file.
        let last = self.ranking.lines.iter().rfind(|line| !line.trim().is_empty());
        let is_closed = !is_code(self.path)
            && last.is_some_and(|line| line.trim_start().starts_with(['}', ']']) || line.contains("</"));
        match self.kind().await.as_str() {
            "add" if !is_closed => self.rewrite(count.saturating_sub(EDGE_LINES)..count).await,
            "prepend" if !is_closed => self.rewrite(0..count.min(EDGE_LINES)).await,
            "translate" | "reformat" if bytes > MAX_REWRITTEN_BYTES => Err(self.too_long()),
            "translate" | "reformat" => {
                let mut edits = Vec::new();
                for piece in pieces(&self.ranking.lines) {
                    edits.extend(self.rewrite_once(piece, false).await?);
                }
                Ok(edits)
            }
            kind => {
                let (line, exchange) = self.locate().await?;
                if kind == "update"
                    && !is_code(self.path)
                    && let Some(edit) = self.replace_line(line, exchange).await?
                {
                    return Ok(vec![edit]);
                }
                self.rewrite(line.saturating_sub(LINES_BEFORE)..count.min(line + LINES_AFTER + 1)).await
            }
        }
    }

    /// The model's answer to the question `edit_kind`.
    async fn kind(&mut self) -> String {
        let what = if self.instruction.len() < FRAGMENT_BYTES { self.context.request } else { self.instruction };
        let choice = self.context.model.choose("edit_kind", &format!("{}: {what}", self.path)).await;
        choice.map(|choice| choice.word).unwrap_or_default()
    }

    fn too_long(&self) -> ToolError {
        ToolError::Other(format!("That is too much of {} to rewrite. Use shell_run, or tell the user.", self.path))
    }

    /// The line that the model says has to change, and the messages in which it said so.
    ///
    /// Of equal lines, the one whose surroundings match the instruction best is meant.
    async fn locate(&mut self) -> Result<(usize, Vec<Message>), ToolError> {
        let excerpt = self.ranking.excerpt(self.max_bytes / 5, self.max_bytes);
        let values = json!({
            "path": self.path, "text": fenced(&excerpt.text), "is_part": excerpt.shown_lines.is_some(),
            "instruction": self.instruction,
        });
        let question = Message::User(self.context.prompt("file-locate.md", self.instruction, values)?);
        let named = self.context.model.line(vec![question.clone()], MAX_LINE_TOKENS).await?.unwrap_or_default();
        let named = named.trim();
        let shown: std::collections::HashSet<_> = excerpt.text.lines().collect();
        let likeness = |line: &str| {
            let containment = if line.contains(named) { MIN_LIKENESS } else { 0.0 };
            strsim::normalized_levenshtein(line.trim(), named).max(containment)
        };
        let candidates =
            self.ranking.lines.iter().enumerate().filter(|(_, line)| !named.is_empty() && shown.contains(**line));
        let scored = candidates.map(|(number, line)| (likeness(line), self.ranking.score_around(number), number));
        let best = scored.rev().max_by(|one, other| one.0.total_cmp(&other.0).then(one.1.total_cmp(&other.1)));
        let Some((.., line)) = best.filter(|&(likeness, ..)| likeness >= MIN_LIKENESS) else {
            return Err(ToolError::Other(format!(
                "{} has no line for that. Name another file, or tell the user.",
                self.path
            )));
        };
        let text = fenced(self.ranking.lines[line].trim());
        Ok((line, vec![question, Message::Assistant(Reply { text, ..Reply::default() })]))
    }

    /// The new form of a line that the model has just named. `None` if it gives the same line again.
    async fn replace_line(&mut self, line: usize, mut exchange: Vec<Message>) -> Result<Option<Edit>, ToolError> {
        exchange.push(Message::User(self.context.prompt("file-line.md", self.instruction, json!({}))?));
        let old = self.ranking.lines[line];
        let new = self.context.model.line(exchange, MAX_LINE_TOKENS).await?.map(|new| shaped_like(old, &new));
        Ok(new.filter(|new| new != old).map(|new| (line..line + 1, format!("{new}\n"))))
    }

    /// The edits by which the model's rewrite of a region differs from it.
    ///
    /// Asked for the text at once, a small model may copy it, or write the instruction into it. It does better once it
    /// has said what the change is. That takes longer, so only code starts with it.
    async fn rewrite(&mut self, region: Range<usize>) -> Result<Vec<Edit>, ToolError> {
        let echoes =
            |edits: &[Edit], words: &str| words.contains(' ') && edits.iter().any(|(_, text)| text.contains(words));
        if !is_code(self.path) {
            let edits = self.rewrite_once(region.clone(), false).await?;
            if !edits.is_empty() && !echoes(&edits, self.instruction) && !echoes(&edits, self.context.request) {
                return Ok(edits);
            }
        }
        let edits = self.rewrite_once(region, true).await?;
        Ok(if echoes(&edits, self.context.request) { Vec::new() } else { edits })
    }

    async fn rewrite_once(&mut self, region: Range<usize>, explains: bool) -> Result<Vec<Edit>, ToolError> {
        let lines = &self.ranking.lines;
        let old = lines[region.clone()].join("\n");
        if old.len() > self.max_bytes {
            return Err(self.too_long());
        }
        let values = json!({
            "path": self.path, "text": fenced(old.trim_matches('\n')), "is_part": region.len() < lines.len(),
            "instruction": self.instruction, "explains": explains,
        });
        let mut messages =
            vec![Message::User(self.context.prompt("file-change.md", self.instruction, values.clone())?)];
        if explains {
            let text = self.context.model.answer(messages.clone(), MAX_EXPLANATION_TOKENS).await?;
            messages.push(Message::Assistant(Reply { text, ..Reply::default() }));
            messages.push(Message::User(self.context.prompt("file-explained.md", self.instruction, values)?));
        }
        let block =
            self.context.model.block(messages, &fence_in(self.path, &old), old.len() + MAX_ADDED_TOKENS).await?;
        // Only a single line can be meant to give way to nothing.
        let block = block.filter(|block| !block.trim().is_empty() || old.trim().lines().count() <= 1);
        let block = if old.contains("```") { block } else { block.map(without_stray_fence) };
        let block = block.ok_or_else(|| ToolError::Other("No new text came of that. Make a smaller change.".into()))?;
        // A model may head the block with the file's name, or give nothing else.
        let is_title = |line: &&str| line.trim_matches(['#', '/', ':', ' ']) == self.path && !old.contains(line);
        let title = block.lines().next().filter(is_title).unwrap_or_default();
        if !title.is_empty() && block.trim() == title.trim() {
            return Ok(Vec::new());
        }
        let new = fitted(&block[title.len()..], lines, region.clone());
        let edits = differences(&lines[region.clone()], &new).into_iter();
        Ok(edits.map(|(run, text)| (region.start + run.start..region.start + run.end, text)).collect())
    }
}
