//! Loads files as SQLite tables.
//!
//! A reader produces a grid of cells. [`layout`] finds its header and data, [`column`] infers each column's type from
//! all of its cells, and [`Tables`] answers queries. An edit is made in SQL and then written back into the file's
//! original bytes.

mod column;
mod dates;
mod delimited;
mod delimited_edit;
mod describe;
mod edit;
mod export;
mod json;
mod json_edit;
mod layout;
mod load;
mod numbers;
mod query;
#[cfg(test)]
mod tests;
mod workbook;
mod xlsx_edit;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

pub use column::Column;
pub use edit::{Edited, edit};
pub use load::Source;
pub use query::{QueryError, Rows, Tables};
pub use rusqlite::types::Value;
pub(super) use workbook::read as read_workbook;

use super::{ContentError, isolation};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    Delimited,
    Workbook,
    Json,
    JsonLines,
    Sqlite,
}

/// One cell of a grid. An empty cell is an empty string, and a workbook's date is a string in ISO form.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Cell<'a> {
    Number(f64),
    Text(Cow<'a, str>),
}

/// The cells of a worksheet, or of a JSON array of objects.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sheet {
    name: String,
    /// The 0-based row and column of the first cell.
    origin: (u32, u32),
    rows: Vec<Vec<Cell<'static>>>,
    /// Number of formulas that have no stored value.
    uncalculated: usize,
    /// True if the first row is known to be the header and all other rows to be data.
    is_regular: bool,
}

enum Grid {
    Delimited(delimited::Delimited),
    Sheet(Sheet),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Table {
    /// The table's name in SQL.
    pub name: String,
    pub path: String,
    pub rows: usize,
    pub columns: Vec<Column>,
    /// Notes on what was assumed or left out in reading the table.
    pub notes: Vec<String>,
    /// The text above the header.
    title: String,
    /// Index of the grid in the file that the table comes from.
    grid: usize,
    /// Index of the header record. `skipped` has the indices of all records that are not data.
    header: Option<usize>,
    skipped: Vec<usize>,
    totals: Vec<usize>,
    separator: Option<u8>,
    /// True if the file is not plain UTF-8, so that an exported copy needs a byte order mark for spreadsheet programs.
    needs_mark: bool,
}

impl Format {
    pub(super) fn of(extension: &str) -> Option<Self> {
        Some(match extension {
            "csv" | "tsv" | "tab" | "psv" => Self::Delimited,
            "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => Self::Workbook,
            "json" => Self::Json,
            "jsonl" | "ndjson" => Self::JsonLines,
            "sqlite" | "sqlite3" | "db" => Self::Sqlite,
            _ => return None,
        })
    }

    pub(super) fn is_binary(self) -> bool {
        matches!(self, Self::Workbook | Self::Sqlite)
    }
}

impl Cell<'_> {
    fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Number(number) => numbers::plain(*number).into(),
            Self::Text(text) => text.trim().into(),
        }
    }

    fn is_empty(&self) -> bool {
        matches!(self, Self::Text(text) if text.trim().is_empty())
    }
}

impl Grid {
    fn all_in(path: &str, bytes: &[u8]) -> Result<Vec<Self>, ContentError> {
        let sheets = match Format::of(&super::extension(path)) {
            Some(Format::Workbook) => isolation::sheets(path, bytes, isolation::TIME_LIMIT)?,
            Some(Format::Json | Format::JsonLines) => json::sheets(&super::encoding::decode_text(bytes)?)?,
            _ => return Ok(vec![Self::Delimited(delimited::Delimited::read(bytes)?)]),
        };
        Ok(sheets.into_iter().map(Self::Sheet).collect())
    }

    /// Visits at most `limit` records, each with its index. An empty line is a record without cells.
    fn for_each(&self, limit: usize, mut visit: impl FnMut(usize, &[Cell])) {
        match self {
            Self::Delimited(text) => text.for_each(limit, |number, _, cells| visit(number, cells)),
            Self::Sheet(sheet) => {
                sheet.rows.iter().take(limit).enumerate().for_each(|(number, row)| visit(number, row))
            }
        }
    }
}

/// Returns the extension under which unnamed text should be read as a table, or `None` if it is not a table.
pub fn extension_for(text: &str) -> Option<&'static str> {
    match text.trim_start().starts_with(['[', '{']) {
        true => json::is_mostly_rows(text).then_some("json"),
        false => delimited::is_table(text).then_some("csv"),
    }
}

/// Returns the only table of a workbook or CSV file as plain CSV. Returns `None` for any other file, and for one with
/// several tables.
pub fn as_csv(path: &str, bytes: &[u8]) -> Result<Option<String>, ContentError> {
    if !matches!(Format::of(&super::extension(path)), Some(Format::Delimited | Format::Workbook)) {
        return Ok(None);
    }
    let mut tables = Tables::new()?;
    tables.add_bytes(path, bytes)?;
    let [only] = &tables.tables[..] else { return Ok(None) };
    let csv = tables.export(&format!("SELECT * FROM {}", quoted(&only.name, '"')), "copy.csv");
    super::encoding::decode_text(&csv.map_err(|error| ContentError::Other(error.0))?.0).map(Some)
}

/// Formats sheets as text: each sheet's name, and then one line per row.
pub(super) fn as_text(sheets: &[Sheet]) -> String {
    let mut text = String::new();
    for sheet in sheets.iter().filter(|sheet| !sheet.rows.is_empty()) {
        text += &format!("# {}\n", sheet.name);
        for row in &sheet.rows {
            let cells: Vec<_> = row.iter().map(|cell| cell.text().replace(['\r', '\n'], " ")).collect();
            text.extend([cells.join("\t").trim_end(), "\n"]);
        }
    }
    text
}

/// Quotes and escapes any text as an SQL identifier or string, depending on `mark`.
pub fn quoted(text: &str, mark: char) -> String {
    format!("{mark}{}{mark}", text.replace(mark, &format!("{mark}{mark}")))
}
