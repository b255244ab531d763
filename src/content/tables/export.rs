//! Exports a query's result as a new file.

use jiff::civil::DateTime;
use rusqlite::types::Value;
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook, XlsxError};

use super::column::{Type, show};
use super::delimited::{field, inert};
use super::table::Table;
use super::{Column, QueryError, Rows};
use crate::file::extension;

/// Returns the rows as a file in the format that `path` names, and their number. `sources` are the queried tables.
pub fn to_file(rows: Rows, sources: &[&Table], path: &str) -> Result<(Vec<u8>, usize), QueryError> {
    let known: Vec<_> = sources.iter().flat_map(|table| &table.columns).collect();
    let is_own_spelling = sources.first().is_some_and(|table| table.separator.is_some()) && extension(path) == "csv";
    let column = |name: &String| match known.iter().find(|column| column.name == *name) {
        Some(&column) => column.clone(),
        None => known.first().filter(|_| is_own_spelling).map_or(&Column::default(), |it| *it).sibling(name),
    };
    let (columns, rows) = without_companions(rows.columns.iter().map(column).collect(), rows);
    let bytes = match extension(path).as_str() {
        "xlsx" => workbook(&columns, &rows).map_err(|error| QueryError(format!("{error} Save it as CSV.")))?,
        "json" => format!("{:#}\n", serde_json::Value::from_iter(objects(&columns, &rows))).into_bytes(),
        "jsonl" | "ndjson" => objects(&columns, &rows).map(|it| format!("{it}\n")).collect::<String>().into_bytes(),
        kind @ ("csv" | "tsv") => {
            let own = sources.first().and_then(|table| table.separator).filter(|it| b",;".contains(it));
            let separator = if kind == "tsv" { b'\t' } else { own.unwrap_or(b',') };
            let mark = if sources.iter().any(|table| table.needs_mark) { "\u{feff}" } else { "" };
            (mark.to_owned() + &delimited(&columns, &rows, separator)).into_bytes()
        }
        _ => return Err(QueryError("Rows can be saved as .csv, .tsv, .xlsx, .json or .jsonl.".to_owned())),
    };
    Ok((bytes, rows.count))
}

/// Merges each companion column into its original, since `SELECT *` returns both and the file should have one. A cell
/// that is not a number keeps its text.
fn without_companions(mut columns: Vec<Column>, mut rows: Rows) -> (Vec<Column>, Rows) {
    for index in (1..columns.len()).rev() {
        if columns[index].is_companion && columns[index - 1].header == columns[index].header {
            let is_original = columns.remove(index).kind == Type::Text;
            for row in &mut rows.rows {
                let second = row.remove(index);
                let is_stray = super::numbers::Number::scan(&show(&second)).is_some_and(|number| !number.is_whole);
                if is_original && (row[index - 1] == Value::Null || is_stray && columns[index - 1].kind == Type::Number)
                {
                    row[index - 1] = second;
                }
            }
        }
    }
    (columns, rows)
}

fn header(column: &Column) -> &str {
    if column.header.is_empty() || column.is_companion { &column.name } else { &column.header }
}

fn delimited(columns: &[Column], rows: &Rows, separator: u8) -> String {
    let line = |fields: Vec<String>| fields.join(&char::from(separator).to_string()) + "\n";
    let mut text =
        line(columns.iter().map(|column| field(&inert(header(column).to_owned()), separator, false)).collect());
    for row in &rows.rows {
        text += &line(
            columns
                .iter()
                .zip(row)
                .map(|(column, value)| field(&column.spell_inert(value), separator, false))
                .collect(),
        );
    }
    text
}

fn objects<'a>(columns: &'a [Column], rows: &'a Rows) -> impl Iterator<Item = serde_json::Value> {
    let member = |(column, value): (&Column, &Value)| (header(column).to_owned(), json(value));
    rows.rows.iter().map(move |row| columns.iter().zip(row).map(member).collect())
}

pub(super) fn json(value: &Value) -> serde_json::Value {
    match value {
        Value::Null => serde_json::Value::Null,
        Value::Integer(_) | Value::Real(_) => serde_json::from_str(&show(value)).unwrap_or_default(),
        other => show(other).into(),
    }
}

fn workbook(columns: &[Column], rows: &Rows) -> Result<Vec<u8>, XlsxError> {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet();
    let day = Format::new().set_num_format("yyyy-mm-dd");
    let moment = Format::new().set_num_format("yyyy-mm-dd hh:mm:ss");
    for (place, column) in (0..).zip(columns) {
        sheet.write_string_with_format(0, place, header(column), &Format::new().set_bold())?;
        for (row, value) in (1..).zip(rows.rows.iter().map(|row| &row[usize::from(place)])) {
            let is_date =
                |text: &str| column.kind == Type::Date && text.parse::<DateTime>().is_ok_and(|it| it.year() >= 1900);
            match value {
                Value::Null => continue,
                Value::Integer(number) if number.unsigned_abs() < 1 << 49 => {
                    sheet.write_number(row, place, *number as f64)?
                }
                Value::Real(number) => sheet.write_number(row, place, *number)?,
                Value::Text(text) if is_date(text) => {
                    let format = if text.contains(':') { &moment } else { &day };
                    sheet.write_datetime_with_format(row, place, ExcelDateTime::parse_from_str(text)?, format)?
                }
                other => sheet.write_string(row, place, show(other))?,
            };
        }
    }
    sheet.autofit().set_freeze_panes(1, 0)?;
    workbook.save_to_buffer()
}
