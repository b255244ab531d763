//! Renders Markdown while it streams in.
//!
//! A line is rendered for good only once it is complete, so the result does not depend on how the text was split. Until
//! then, it is in the preview. Line breaks stay where the text has them, as in a chat.

mod code;
mod inline;
mod prose;
#[cfg(test)]
mod tests;

use crate::table::Table;
use crate::text::{Line, style};
use claw_util::regex;
use code::CodeBlock;
use prose::Prose;

/// The preview is drawn many times a second, so it takes only the end of a very long line or table.
const PREVIEW_BYTES: usize = 16_000;
const PREVIEW_TABLE_ROWS: usize = 60;

pub struct Markdown {
    /// The last line, which has no newline yet.
    partial: String,
    block: Block,
    prose: Prose,
    has_written: bool,
    /// True if a blank line is due before the next text.
    owes_blank: bool,
}

enum Block {
    Prose,
    /// A line with a `|`, which is a table's header if a row of dashes follows.
    Header(String),
    Table(Table),
    Code(Box<CodeBlock>),
}

impl Markdown {
    /// Without colour, inline code keeps its backticks.
    pub fn new(has_color: bool) -> Self {
        let prose = Prose::new(has_color);
        Self { partial: String::new(), block: Block::Prose, prose, has_written: false, owes_blank: false }
    }

    /// Takes more text, and returns the rows that are now final. Only rows of code may be wider than `width`, since a
    /// break would be copied with them.
    pub fn push(&mut self, text: &str, width: usize) -> Vec<Line> {
        let mut rows = Vec::new();
        for piece in text.split_inclusive('\n') {
            self.partial += piece;
            if piece.ends_with('\n') {
                let line = std::mem::take(&mut self.partial);
                rows.extend(self.take_line(line.lines().next().unwrap_or_default(), width));
            }
        }
        rows
    }

    /// Ends the text, and returns its remaining rows.
    pub fn finish(mut self, width: usize) -> Vec<Line> {
        let mut rows = if self.partial.is_empty() { Vec::new() } else { self.push("\n", width) };
        rows.extend(self.end_block(width));
        rows
    }

    /// Returns the rows that are not final yet, as they would look if the text ended here.
    pub fn preview(&self, width: usize) -> Vec<Line> {
        let partial =
            &self.partial[self.partial.ceil_char_boundary(self.partial.len().saturating_sub(PREVIEW_BYTES))..];
        let prose = |line: &str| self.prose.clone().rows(line, width);
        let rows = match &self.block {
            Block::Prose => prose(partial),
            Block::Header(header) => [prose(header), prose(partial)].concat(),
            Block::Code(_) => Line::new(partial, style::PLAIN).wrapped(width),
            Block::Table(Table { header, rows }) => {
                let rows = rows[rows.len().saturating_sub(PREVIEW_TABLE_ROWS)..].to_vec();
                let mut table = Table { header: header.clone(), rows };
                table.push(self.prose.cells(partial));
                table.lines(width)
            }
        };
        let blank = (self.owes_blank && !rows.is_empty()).then(Line::default);
        blank.into_iter().chain(rows).collect()
    }

    fn take_line(&mut self, line: &str, width: usize) -> Vec<Line> {
        match &mut self.block {
            Block::Code(code) if code.is_closed_by(line) => {
                self.block = Block::Prose;
                vec![Line::new(line.trim(), style::DIM)]
            }
            Block::Code(code) => vec![code.highlight(line)],
            Block::Header(header) if is_table_rule(line) => {
                self.block = Block::Table(Table { header: self.prose.cells(header), rows: Vec::new() });
                Vec::new()
            }
            Block::Table(table) if line.contains('|') => {
                table.push(self.prose.cells(line));
                Vec::new()
            }
            _ => [self.end_block(width), self.start_block(line, width)].concat(),
        }
    }

    fn start_block(&mut self, line: &str, width: usize) -> Vec<Line> {
        let mut rows = Vec::new();
        if line.trim().is_empty() {
            self.owes_blank = self.has_written;
        } else if let Some(code) = CodeBlock::opened_by(line) {
            self.block = Block::Code(Box::new(code));
            rows.push(Line::new(line.trim(), style::DIM));
        } else if line.contains('|') {
            self.block = Block::Header(line.to_owned());
        } else {
            rows = self.prose.rows(line, width);
        }
        self.spaced(rows)
    }

    fn end_block(&mut self, width: usize) -> Vec<Line> {
        let rows = match std::mem::replace(&mut self.block, Block::Prose) {
            Block::Header(line) => self.prose.rows(&line, width),
            Block::Table(table) => table.lines(width),
            Block::Prose | Block::Code(_) => Vec::new(),
        };
        self.spaced(rows)
    }

    fn spaced(&mut self, mut rows: Vec<Line>) -> Vec<Line> {
        if !rows.is_empty() && std::mem::take(&mut self.owes_blank) {
            rows.insert(0, Line::default());
        }
        self.has_written |= !rows.is_empty();
        rows
    }
}

fn is_table_rule(line: &str) -> bool {
    line.contains('|') && regex!(r"^\|?\s*:?-+:?\s*(\|\s*:?-+:?\s*)*\|?$").is_match(line.trim())
}
