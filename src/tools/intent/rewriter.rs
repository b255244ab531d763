//! Makes one change to one text. The model rewrites all of a short text, but only the relevant lines of a longer one.

use std::ops::Range;

use serde_json::json;

use super::Context;
use super::code::{CodeFile, Unit};
use super::excerpt::Ranking;
use super::rewrite::{
    Edit, PIECE_BYTES, differences, fence_in, fitted, is_code, pieces, shaped_like, without_stray_fence,
};
use crate::ToolError;
use claw_chat::{Message, Reply};
use claw_prompts::fenced;

/// A text of up to this many pieces can be rewritten from start to end.
const MAX_PIECES: usize = 2000;
/// Number of lines that are rewritten before the line that the model names.
const LINES_BEFORE: usize = 2;
/// Number of lines that are rewritten after the line that the model names.
const LINES_AFTER: usize = 6;
/// Number of lines that are rewritten at the start or the end of a file to add something there.
const EDGE_LINES: usize = 5;
/// An instruction shorter than this may be only the text to insert, so the user's request is classified instead.
const FRAGMENT_BYTES: usize = 12;
/// Minimum similarity, from 0 to 1, between the line that the model names and a real line.
const MIN_LIKENESS: f64 = 0.5;
/// In a definition longer than this, only the statement that has to change is rewritten.
const MAX_UNIT_BYTES: usize = 1300;
const MAX_EXPLANATION_TOKENS: usize = 80;
const MAX_LINE_TOKENS: usize = 400;
/// Number of tokens that a rewrite may use beyond one for each byte of the old text.
const MAX_ADDED_TOKENS: usize = 1000;

pub struct Rewriter<'a, 'c> {
    pub context: &'a mut Context<'c>,
    pub path: &'a str,
    pub text: &'a str,
    pub instruction: &'a str,
    pub ranking: Ranking<'a>,
    pub max_bytes: usize,
}

impl<'a> Rewriter<'a, '_> {
    /// Returns the edits that carry out the instruction, in line order.
    pub async fn edits(&mut self) -> Result<Vec<Edit>, ToolError> {
        let count = self.ranking.lines.len();
        if self.text.len() <= PIECE_BYTES {
            return self.rewrite(0..count).await;
        }
        if let Some(code) = CodeFile::new(self.path, self.text) {
            let edits = self.code_edits(&code).await?;
            if !edits.is_empty() {
                return Ok(edits);
            }
        }
        // Text cannot be added after the bracket that closes a file.
        let last = self.ranking.lines.iter().rfind(|line| !line.trim().is_empty());
        let is_closed = !is_code(self.path)
            && last.is_some_and(|line| line.trim_start().starts_with(['}', ']']) || line.contains("</"));
        match self.kind().await.as_str() {
            "add" if !is_closed && !is_code(self.path) => self.rewrite(count.saturating_sub(EDGE_LINES)..count).await,
            "prepend" if !is_closed => self.rewrite(0..count.min(EDGE_LINES)).await,
            "translate" | "reformat" => {
                let mut edits = Vec::new();
                let (pieces, started) = (pieces(&self.ranking.lines), std::time::Instant::now());
                if pieces.len() > MAX_PIECES {
                    return Err(self.too_long());
                }
                for (done, piece) in pieces.iter().cloned().enumerate() {
                    self.context.note_progress(&format!("{}: part", self.path), done, pieces.len(), started);
                    edits.extend(self.rewrite_once(piece, false).await?);
                }
                Ok(edits)
            }
            kind => {
                let (line, exchange) =
                    self.locate(self.ranking.excerpt(self.max_bytes / 5, self.max_bytes).text).await?;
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

    /// Rewrites the definition or statement that the instruction is about. Returns no edits if it is about something
    /// else, such as a comment.
    async fn code_edits(&mut self, code: &CodeFile<'_>) -> Result<Vec<Edit>, ToolError> {
        let request = self.context.search_text(self.instruction);
        let count = self.ranking.lines.len();
        match self.context.model.choose("code_edit", self.subject()).await.map(|choice| choice.word).as_deref() {
            Some("new function") => return self.rewrite(code.last_statement(PIECE_BYTES).start..count).await,
            Some("edit comment") => return Ok(Vec::new()),
            _ => {}
        }
        let unit = match code.clear_match(&request) {
            Some(unit) if code.shown(&unit).len() <= MAX_UNIT_BYTES => unit,
            _ => code.unit_at(self.locate(code.excerpt(&request, self.max_bytes / 3)).await?.0, MAX_UNIT_BYTES),
        };
        self.rewrite_unit(code, &unit).await
    }

    async fn rewrite_unit(&mut self, code: &CodeFile<'_>, unit: &Unit) -> Result<Vec<Edit>, ToolError> {
        let edits = code.edits_for(unit, &self.block(&code.shown(unit), true, false).await?);
        if !edits.is_empty() {
            return Ok(edits);
        }
        Ok(code.edits_for(unit, &self.block(&code.shown(unit), true, true).await?))
    }

    fn subject(&self) -> &'a str {
        if self.instruction.len() < FRAGMENT_BYTES { self.context.request } else { self.instruction }
    }

    /// Asks the model the `edit_kind` question, and returns the kind of edit that it chooses.
    async fn kind(&mut self) -> String {
        let what = self.subject();
        let choice = self.context.model.choose("edit_kind", &format!("{}: {what}", self.path)).await;
        choice.map(|choice| choice.word).unwrap_or_default()
    }

    fn too_long(&self) -> ToolError {
        ToolError::Other(format!("That is too much of {} to rewrite. Use shell_run, or tell the user.", self.path))
    }

    /// Asks the model which line has to change. Returns that line's index, and the messages of the exchange.
    ///
    /// Among identical lines, it picks the one whose surroundings best match the instruction.
    async fn locate(&mut self, excerpt: String) -> Result<(usize, Vec<Message>), ToolError> {
        let values = json!({
            "path": self.path, "text": fenced(&excerpt), "is_part": excerpt.trim_end() != self.text.trim_end(),
            "instruction": self.instruction,
        });
        let question = self.context.prompt("file-locate.md", self.instruction, values)?;
        let named = self.context.model.line(vec![question.clone()], MAX_LINE_TOKENS).await?.unwrap_or_default();
        let named = named.trim();
        let shown: std::collections::HashSet<_> = excerpt.lines().collect();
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

    /// Asks the model for the new text of the line that it has just named. Returns `None` if it gives no line, or the
    /// same line again.
    async fn replace_line(&mut self, line: usize, mut exchange: Vec<Message>) -> Result<Option<Edit>, ToolError> {
        exchange.push(self.context.prompt("file-line.md", self.instruction, json!({}))?);
        let old = self.ranking.lines[line];
        let new = self.context.model.line(exchange, MAX_LINE_TOKENS).await?.map(|new| shaped_like(old, &new));
        Ok(new.filter(|new| new != old).map(|new| (line..line + 1, format!("{new}\n"))))
    }

    /// Has the model rewrite a region, and returns the resulting edits.
    ///
    /// When asked for the new text directly, a small model may copy the old text, or write the instruction into it. It
    /// then gets a second try, in which it first explains the change.
    async fn rewrite(&mut self, region: Range<usize>) -> Result<Vec<Edit>, ToolError> {
        let echoes =
            |edits: &[Edit], words: &str| words.contains(' ') && edits.iter().any(|(_, text)| text.contains(words));
        let edits = self.rewrite_once(region.clone(), false).await?;
        if !edits.is_empty() && !echoes(&edits, self.instruction) && !echoes(&edits, self.context.request) {
            return Ok(edits);
        }
        self.rewrite_once(region, true).await
    }

    /// Asks the model for the text that replaces `old`. If `explains` is true, the model first describes the change.
    async fn block(&mut self, old: &str, is_part: bool, explains: bool) -> Result<String, ToolError> {
        if old.len() > self.max_bytes {
            return Err(self.too_long());
        }
        let values = json!({
            "path": self.path, "text": fenced(old.trim_matches('\n')), "is_part": is_part,
            "instruction": self.instruction, "explains": explains, "is_code": is_code(self.path),
        });
        let mut messages = vec![self.context.prompt("file-change.md", self.instruction, values.clone())?];
        if explains {
            let text = self.context.model.answer(messages.clone(), MAX_EXPLANATION_TOKENS).await?;
            messages.push(Message::Assistant(Reply { text, ..Reply::default() }));
            messages.push(self.context.prompt("file-explained.md", self.instruction, values)?);
        }
        let block = self.context.model.block(messages, &fence_in(self.path, old), old.len() + MAX_ADDED_TOKENS).await?;
        // An empty reply counts as a deletion only if the old text is a single line.
        let block = block.filter(|block| !block.trim().is_empty() || old.trim().lines().count() <= 1);
        let block = if old.contains("```") { block } else { block.map(without_stray_fence) };
        block.ok_or_else(|| ToolError::Other("No new text came of that. Make a smaller change.".into()))
    }

    async fn rewrite_once(&mut self, region: Range<usize>, explains: bool) -> Result<Vec<Edit>, ToolError> {
        let old = self.ranking.lines[region.clone()].join("\n");
        let block = self.block(&old, region.len() < self.ranking.lines.len(), explains).await?;
        let lines = &self.ranking.lines;
        // A model may start the block with the file's name, or reply with only that name.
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
