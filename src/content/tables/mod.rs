//! Loads files as SQLite tables.
//!
//! A reader produces a grid of cells. [`layout`] finds its header and data, [`column`] infers each column's type from
//! all of its cells, and [`Tables`] answers queries. An edit is made in SQL and then written back into the file's
//! original bytes.

mod cell;
mod column;
mod database;
mod dates;
mod delimited;
mod delimited_edit;
mod describe;
mod edit;
mod export;
mod format;
mod grid;
mod json;
mod json_edit;
mod layout;
mod load;
mod numbers;
mod query;
mod quoting;
mod ranking;
mod revision;
mod table;
#[cfg(test)]
mod tests;
mod workbook;
mod xlsx_edit;

pub use rusqlite::types::Value;

use super::error::ContentError;
pub(super) use cell::as_text;
pub use cell::{Cell, Sheet};
pub use column::Column;
pub use database::Tables;
pub use edit::{Edited, edit};
pub use export::to_file;
pub use format::Format;
pub use load::Source;
pub use query::{QueryError, Rows};
pub use quoting::quoted;
pub use ranking::completed;
pub use table::Table;
pub(super) use workbook::read as read_workbook;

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
