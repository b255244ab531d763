//! Where an answer came from, in a form that a frontend can link to or draw.

use rusqlite::types::Value as Cell;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use claw_content::tables::Rows;

/// A table is stored with its conversation, so only the rows within this size are kept.
const MAX_TABLE_BYTES: usize = 100_000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Source {
    File {
        path: String,
    },
    Passage {
        path: String,
        /// The 1-based line in the file's text.
        line: usize,
        page: Option<usize>,
        /// The sentence that supports the answer, if one does by itself.
        quote: Option<String>,
    },
    Table {
        paths: Vec<String>,
        query: String,
        columns: Vec<String>,
        /// The first rows of the result, of which there are `count` in all.
        rows: Vec<Vec<Value>>,
        count: usize,
    },
}

impl Source {
    /// Creates a passage from its 0-based line.
    pub(crate) fn passage(path: &str, line: usize, page: Option<usize>, quote: Option<String>) -> Self {
        Self::Passage { path: path.to_owned(), line: line + 1, page, quote }
    }

    pub(crate) fn table(paths: Vec<String>, query: &str, result: &Rows) -> Self {
        let cell = |cell: &Cell| match cell {
            Cell::Null => Value::Null,
            Cell::Integer(number) => (*number).into(),
            Cell::Real(number) => (*number).into(),
            Cell::Text(text) => text.as_str().into(),
            Cell::Blob(bytes) => format!("({} bytes)", bytes.len()).into(),
        };
        let mut bytes = 0;
        let fits = |row: &Vec<Value>| {
            bytes += row.iter().map(|value| value.as_str().map_or(size_of::<f64>(), str::len)).sum::<usize>();
            bytes <= MAX_TABLE_BYTES
        };
        let rows = result.rows.iter().map(|row| row.iter().map(cell).collect()).take_while(fits).collect();
        Self::Table { paths, query: query.to_owned(), columns: result.columns.clone(), rows, count: result.count }
    }

    /// Returns the line that stands below an answer, such as `(a.pdf, page 3)`.
    pub fn footnote(&self) -> String {
        match self {
            Self::File { path } => format!("({path})"),
            Self::Passage { path, line, page, quote } => {
                let place = page.map_or_else(|| format!("line {line}"), |page| format!("page {page}"));
                let quote = quote.as_ref().map(|quote| format!(": \"{quote}\"")).unwrap_or_default();
                format!("({path}, {place}{quote})")
            }
            Self::Table { paths, query, .. } => {
                format!("({}: {})", paths.join(", "), query.split_whitespace().collect::<Vec<_>>().join(" "))
            }
        }
    }

    /// Returns every text that is quoted from a file or a model.
    pub fn texts_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::File { .. } => Vec::new(),
            Self::Passage { quote, .. } => quote.iter_mut().collect(),
            Self::Table { query, rows, .. } => {
                let cells = rows.iter_mut().flatten();
                let texts = cells.filter_map(|cell| if let Value::String(text) = cell { Some(text) } else { None });
                texts.chain([query]).collect()
            }
        }
    }
}
