//! Shows where an answer came from: its files as links, and a query's result as a table.

use std::path::Path;

use reqwest::Url;
use serde_json::Value;

use claw_terminal::{Line, Table, style};
use claw_tools::Source;

/// The result of a query, as far as it was kept.
pub struct QueryResult {
    columns: Vec<String>,
    rows: Vec<Vec<String>>,
    count: usize,
}

impl QueryResult {
    /// Returns the result of the last query among `sources`.
    pub fn last_of(sources: &[Source]) -> Option<Self> {
        sources.iter().rev().find_map(|source| {
            let Source::Table { columns, rows, count, .. } = source else { return None };
            let rows = rows.iter().map(|row| row.iter().map(cell_text).collect()).collect();
            Some(Self { columns: columns.clone(), rows, count: *count })
        })
    }

    /// True unless the result is a single value, which the answer states.
    pub fn is_table(&self) -> bool {
        self.rows.len() * self.columns.len() > 1
    }

    /// Returns the first `most` rows as a table, and a line that says so if there are more.
    pub fn table(&self, most: usize) -> (Table, Option<Line>) {
        let rows = &self.rows[..self.rows.len().min(most)];
        let note = format!("The first {} of {} rows.", rows.len(), self.count);
        (Table::new(&self.columns, rows), (rows.len() < self.count).then(|| Line::new(&note, style::DIM)))
    }
}

fn cell_text(cell: &Value) -> String {
    match (cell, cell.as_f64().filter(|_| cell.is_f64())) {
        // Rounding to 14 digits removes the noise of a sum, as in 0.30000000000000004.
        (_, Some(number)) => format!("{number:.13e}").parse().unwrap_or(number).to_string(),
        (Value::Null, _) => String::new(),
        (Value::String(text), _) => text.clone(),
        _ => cell.to_string(),
    }
}

/// Returns a line of the footnotes, in which the name of its source's file is a link.
pub fn footnote(text: &str, sources: &[Source], folder: &Path) -> Line {
    let link = |source: &Source| {
        let (path, page) = match source {
            Source::File { path } => (path, None),
            Source::Passage { path, page, .. } if text == source.footnote() => (path, *page),
            Source::Passage { .. } => return None,
            Source::Table { paths, .. } => (paths.first()?, None),
        };
        let rest = text.strip_prefix('(')?.strip_prefix(path).filter(|rest| rest.starts_with([',', ':', ')']))?;
        let mut url = Url::from_file_path(Some(folder.join(path)).filter(|file| file.exists())?).ok()?;
        url.set_fragment(page.map(|page| format!("page={page}")).as_deref());
        let name = Line::link(path, style::DIM.underline(), url.as_str());
        Some(Line::new("(", style::DIM).then(&name).with(rest, style::DIM))
    };
    sources.iter().find_map(link).unwrap_or_else(|| Line::new(text, style::DIM))
}
