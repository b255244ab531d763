//! Renders a line outside code blocks: a heading, a list item, a quote, a rule, a table's row, or plain text.

use super::inline::inline;
use crate::text::{Line, spaces, style};
use claw_util::regex;

const LONGEST_RULE: usize = 80;
/// Outside a list, a line that is indented this far is code.
const CODE_INDENT: usize = 4;

#[derive(Clone)]
pub struct Prose {
    has_color: bool,
    is_in_list: bool,
}

impl Prose {
    pub fn new(has_color: bool) -> Self {
        Self { has_color, is_in_list: false }
    }

    pub fn rows(&mut self, line: &str, width: usize) -> Vec<Line> {
        if line.trim().is_empty() {
            return Vec::new();
        }
        let quotes = regex!(r"^(?: {0,3}>(?: |$|\B|\b))*").find(line).map_or("", |found| found.as_str());
        let bars = Line::new(&"│ ".repeat(quotes.matches('>').count().min(width / 4)), style::DIM);
        let body = &line[quotes.len()..];
        let text = body.trim_start_matches([' ', '\t']);
        let indent = Line::new(&body[..body.len() - text.len()], style::PLAIN).width();
        let margin = bars.clone().then(&spaces(indent.min(width / 4)));
        self.is_in_list &= indent > 0;

        if indent >= CODE_INDENT && !self.is_in_list {
            vec![bars.with(body, style::PLAIN)]
        } else if regex!(r"^(?:(?:- *){3,}|(?:\* *){3,}|(?:_ *){3,}|={3,})$").is_match(text) {
            let length = width.saturating_sub(margin.width()).min(LONGEST_RULE);
            vec![margin.with(&"─".repeat(length), style::DIM)]
        } else if let Some(heading) = regex!(r"^(#{1,6}) +(.*)").captures(text) {
            let style = if heading[1].len() <= 2 { style::BOLD.underline() } else { style::BOLD };
            inline(&heading[2], style, self.has_color).hanging(&margin, &margin, width)
        } else if let Some(item) = regex!(r"^(?:[-*+]|([0-9]{1,9}[.)])) +(.*)").captures(text) {
            self.is_in_list = true;
            let marker = Line::new(item.get(1).map_or("•", |number| number.as_str()), style::PLAIN).then(&spaces(1));
            let (first, rest) = (margin.clone().then(&marker), margin.then(&spaces(marker.width())));
            inline(&item[2], style::PLAIN, self.has_color).hanging(&first, &rest, width)
        } else {
            inline(text, style::PLAIN, self.has_color).hanging(&margin, &margin, width)
        }
    }

    /// Splits a table's row into its cells.
    pub fn cells(&self, row: &str) -> Vec<Line> {
        let row = row.trim();
        let cells = regex!(r"((?:\\\||[^|])*)(?:\||$)").captures_iter(row.strip_prefix('|').unwrap_or(row));
        let cells = cells.filter(|cell| !cell[0].is_empty());
        cells.map(|cell| inline(&cell[1].replace(r"\|", "|"), style::PLAIN, self.has_color)).collect()
    }
}
