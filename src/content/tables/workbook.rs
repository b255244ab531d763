//! Reads the sheets of XLSX, XLS and ODS files.

use std::io::Cursor;

use calamine::{Data, Ods, Reader, Sheets, Xls, Xlsx, open_workbook_auto_from_rs};
use jiff::SignedDuration;

use super::cell::{Cell, Sheet};
use super::numbers::with_ascii_digits;
use crate::error::ContentError;
use crate::file::extension;

const SECONDS_A_DAY: f64 = 86_400.0;

pub fn read(name: &str, bytes: &[u8]) -> Result<Vec<Sheet>, ContentError> {
    let mut workbook = open(name, bytes)?;
    let mut sheets = Vec::new();
    for name in workbook.sheet_names() {
        let range = workbook.worksheet_range(&name).map_err(ContentError::damaged)?;
        let formulas = workbook.worksheet_formula(&name).unwrap_or_default();
        let (top, left) = formulas.start().unwrap_or_default();
        let stored =
            formulas.used_cells().map(|(row, column, _)| range.get_value((top + row as u32, left + column as u32)));
        sheets.push(Sheet {
            name,
            origin: range.start().unwrap_or_default(),
            uncalculated: stored.filter(|value| value.is_none_or(|value| *value == Data::Empty)).count(),
            rows: range.rows().map(|row| row.iter().map(cell).collect()).collect(),
            is_regular: false,
        });
    }
    Ok(sheets)
}

/// Opens a workbook, detecting the format from its bytes. If that fails, the error comes from the reader for the file's
/// extension.
fn open<'a>(name: &str, bytes: &'a [u8]) -> Result<Sheets<Cursor<&'a [u8]>>, ContentError> {
    open_workbook_auto_from_rs(Cursor::new(bytes)).or_else(|_| match extension(name).as_str() {
        "xls" => Xls::new(Cursor::new(bytes)).map(Sheets::Xls).map_err(ContentError::damaged),
        "ods" => Ods::new(Cursor::new(bytes)).map(Sheets::Ods).map_err(ContentError::damaged),
        _ => Xlsx::new(Cursor::new(bytes)).map(Sheets::Xlsx).map_err(ContentError::damaged),
    })
}

fn cell(data: &Data) -> Cell<'static> {
    let text = match data {
        Data::Int(number) => return Cell::Number(*number as f64),
        Data::Float(number) if number.is_finite() => return Cell::Number(*number),
        Data::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => clock(time.as_f64() * SECONDS_A_DAY),
        Data::DurationIso(text) if let Ok(time) = text.parse::<SignedDuration>() => clock(time.as_secs_f64()),
        Data::DateTime(time) => match time.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, _) => format!("{year:04}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, _) => {
                format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
            }
        },
        other => with_ascii_digits(&other.to_string()).into_owned(),
    };
    Cell::Text(text.into())
}

fn clock(seconds: f64) -> String {
    let seconds = seconds.round() as u64;
    format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}
