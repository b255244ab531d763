//! Lays out a table for the window's width.

use crate::text::{Line, spaces, style};
use claw_util::regex;

const GAP: usize = 2;
/// If columns would have to be narrower than this, each row is listed as a record instead.
const NARROWEST_COLUMN: usize = 10;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Table {
    pub(crate) header: Vec<Line>,
    /// The rows, each with as many cells as the header.
    pub(crate) rows: Vec<Vec<Line>>,
}

impl Table {
    pub fn new(header: &[impl AsRef<str>], rows: &[Vec<String>]) -> Self {
        let header = header.iter().map(|name| Line::new(name.as_ref(), style::PLAIN)).collect();
        let mut table = Self { header, rows: Vec::new() };
        for row in rows {
            table.push(row.iter().map(|cell| Line::new(cell, style::PLAIN)).collect());
        }
        table
    }

    /// Adds a row. Cells beyond the last column join it, so that none is lost.
    pub(crate) fn push(&mut self, mut row: Vec<Line>) {
        if row.len() > self.header.len() {
            let rest = row.split_off(self.header.len().saturating_sub(1));
            row.extend(rest.into_iter().reduce(|all, next| all.with(" | ", style::PLAIN).then(&next)));
        }
        row.resize(self.header.len(), Line::default());
        self.rows.push(row);
    }

    /// Returns the table as rows of at most `width` columns. The text of a cell wraps, and is never cut.
    pub fn lines(&self, width: usize) -> Vec<Line> {
        let Some(widths) = self.widths(width) else { return self.records(width) };
        let is_numeric: Vec<_> = (0..widths.len()).map(|column| self.is_numeric(column)).collect();
        let header: Vec<_> = self.header.iter().map(|name| name.clone().restyled(|it| it.bold())).collect();
        let rule: Vec<_> = widths.iter().map(|&width| Line::new(&"─".repeat(width), style::DIM)).collect();
        [&header, &rule].into_iter().chain(&self.rows).flat_map(|row| row_lines(row, &widths, &is_numeric)).collect()
    }

    fn column(&self, index: usize) -> impl Iterator<Item = &Line> {
        self.rows.iter().map(move |row| &row[index])
    }

    fn is_numeric(&self, column: usize) -> bool {
        self.column(column).all(|cell| regex!(r"^([-+−]?\p{Sc}?\d[\d.,]* ?[%\p{Sc}]?)?$").is_match(&cell.text()))
    }

    /// Returns the width of each column, after the widest have been narrowed until the table fits.
    fn widths(&self, width: usize) -> Option<Vec<usize>> {
        let widest = |(index, name)| self.column(index).chain([name]).map(Line::width).fold(1, usize::max);
        let natural: Vec<_> = self.header.iter().enumerate().map(widest).collect();
        let capped = |cap: usize| natural.iter().map(|&width| width.min(cap)).collect::<Vec<_>>();
        let fits = |widths: &Vec<usize>| widths.iter().map(|width| width + GAP).sum::<usize>() <= width + GAP;
        (NARROWEST_COLUMN..=width).rev().map(capped).find(fits)
    }

    fn records(&self, width: usize) -> Vec<Line> {
        let field = |(name, cell): (&Line, &Line)| {
            name.clone().restyled(|it| it.bold()).with(": ", style::PLAIN).then(cell).wrapped(width)
        };
        let record = |row: &Vec<Line>| self.header.iter().zip(row).flat_map(field).collect::<Vec<_>>();
        match self.rows.as_slice() {
            [] => record(&vec![Line::default(); self.header.len()]),
            rows => rows.iter().map(record).collect::<Vec<_>>().join(&Line::default()),
        }
    }
}

fn row_lines(row: &[Line], widths: &[usize], is_numeric: &[bool]) -> Vec<Line> {
    let cells: Vec<_> = row.iter().zip(widths).map(|(cell, &width)| cell.wrapped(width)).collect();
    let line_at = |level: usize| {
        let mut line = Line::default();
        // Padding is added only when text follows it, so that no line ends in spaces.
        let mut padding = 0;
        for (column, cell) in cells.iter().enumerate() {
            match cell.get(level).filter(|text| text.width() > 0) {
                Some(text) => {
                    let spare = widths[column].saturating_sub(text.width());
                    let (before, after) = if is_numeric[column] { (spare, 0) } else { (0, spare) };
                    line = line.then(&spaces(padding + before)).then(text);
                    padding = after + GAP;
                }
                None => padding += widths[column] + GAP,
            }
        }
        line
    };
    (0..cells.iter().map(Vec::len).max().unwrap_or(0)).map(line_at).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::texts;

    fn cities() -> Table {
        let rows = [["東京", "37.4", "the capital of Japan"], ["Oslo", "1", ""]];
        Table::new(&["City", "People", "Note"], &rows.map(|row| row.map(String::from).to_vec()))
    }

    #[test]
    fn numbers_align_right_and_the_widest_column_wraps() {
        let expected = [
            "City  People  Note",
            "────  ──────  ────────────",
            "東京    37.4  the capital",
            "              of Japan",
            "Oslo       1",
        ];
        assert_eq!(texts(&cities().lines(26)), expected);
    }

    #[test]
    fn a_table_that_cannot_fit_is_listed_as_records() {
        let expected = ["City: 東京", "People: 37.4", "Note: the capital of", "Japan", "", "City: Oslo"];
        assert_eq!(texts(&cities().lines(20))[..6], expected);
    }
}
