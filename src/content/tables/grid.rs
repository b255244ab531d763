//! The cells of one table in a file, before its header and types are known.

use super::cell::{Cell, Sheet};
use super::delimited::Delimited;
use super::format::Format;
use super::json;
use crate::error::ContentError;
use crate::isolation;

pub(super) enum Grid {
    Delimited(Delimited),
    Sheet(Sheet),
}

impl Grid {
    pub(super) fn all_in(path: &str, bytes: &[u8]) -> Result<Vec<Self>, ContentError> {
        let sheets = match Format::of(&crate::extension(path)) {
            Some(Format::Workbook) => isolation::sheets(path, bytes, isolation::TIME_LIMIT)?,
            Some(Format::Json | Format::JsonLines) => json::sheets(&crate::encoding::decode_text(bytes)?)?,
            _ => return Ok(vec![Self::Delimited(Delimited::read(bytes)?)]),
        };
        Ok(sheets.into_iter().map(Self::Sheet).collect())
    }

    /// Visits at most `limit` records, each with its index. An empty line is a record without cells.
    pub(super) fn for_each(&self, limit: usize, mut visit: impl FnMut(usize, &[Cell])) {
        match self {
            Self::Delimited(text) => text.for_each(limit, |number, _, cells| visit(number, cells)),
            Self::Sheet(sheet) => {
                sheet.rows.iter().take(limit).enumerate().for_each(|(number, row)| visit(number, row))
            }
        }
    }
}
