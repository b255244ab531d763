//! The description of one loaded table.

use serde::{Deserialize, Serialize};

use super::column::Column;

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
    pub(super) title: String,
    /// Index of the grid in the file that the table comes from.
    pub(super) grid: usize,
    /// Index of the header record. `skipped` has the indices of all records that are not data.
    pub(super) header: Option<usize>,
    pub(super) skipped: Vec<usize>,
    pub(super) totals: Vec<usize>,
    pub(super) separator: Option<u8>,
    /// True if the file is not plain UTF-8, so that an exported copy needs a byte order mark for spreadsheet programs.
    pub(super) needs_mark: bool,
}

impl Table {
    pub(super) fn is_data(&self, record: usize) -> bool {
        self.skipped.binary_search(&record).is_err()
    }
}
