//! Cells, and the sheets that workbooks and JSON files are read into.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::numbers;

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
    pub(super) name: String,
    /// The 0-based row and column of the first cell.
    pub(super) origin: (u32, u32),
    pub(super) rows: Vec<Vec<Cell<'static>>>,
    /// Number of formulas that have no stored value.
    pub(super) uncalculated: usize,
    /// True if the first row is known to be the header and all other rows to be data.
    pub(super) is_regular: bool,
}

impl Cell<'_> {
    pub(super) fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Number(number) => numbers::plain(*number).into(),
            Self::Text(text) => text.trim().into(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        matches!(self, Self::Text(text) if text.trim().is_empty())
    }
}

/// Formats sheets as text: each sheet's name, and then one line per row.
pub(crate) fn as_text(sheets: &[Sheet]) -> String {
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
