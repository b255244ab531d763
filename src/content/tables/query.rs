//! The connection that queries run on, and their results.

use std::cmp::Ordering;
use std::path::Path;

use rusqlite::Connection;
use rusqlite::config::DbConfig;
use rusqlite::functions::FunctionFlags;
use rusqlite::limits::Limit;
use rusqlite::types::Value;

use super::column::show;
use super::delimited::field;
use super::delimited::inert;
const MAX_VALUE_BYTES: i32 = 16 << 20;
const MAX_RESULT_BYTES: usize = 400 << 20;
const MAX_SHOWN_CHARACTERS: usize = 200;

#[derive(Debug, Default)]
pub struct Rows {
    pub columns: Vec<String>,
    /// The first rows of the result, up to the query's limit. `count` is the total number.
    pub rows: Vec<Vec<Value>>,
    pub count: usize,
}

/// An error in a query, worded for whoever wrote the query.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct QueryError(pub String);

impl Rows {
    /// True if the result has no value other than NULL, as when a condition matches no row.
    pub fn is_empty(&self) -> bool {
        self.rows.iter().flatten().all(|value| *value == Value::Null)
    }

    /// Formats the header and the rows that fit in `max_bytes`, one per line, with a footer if some are left out.
    pub fn text(&self, max_bytes: usize) -> String {
        let cell = |value: &Value| format!("{:.MAX_SHOWN_CHARACTERS$}", show(value).replace(['\r', '\n'], " "));
        let mut text = self.columns.join(" | ");
        text.truncate(text.floor_char_boundary(max_bytes));
        let mut shown = 0;
        for line in self.rows.iter().map(|row| row.iter().map(cell).collect::<Vec<_>>().join(" | ")) {
            if text.len() + line.len() >= max_bytes {
                break;
            }
            text.extend(["\n", &line]);
            shown += 1;
        }
        match self.count {
            0 => "(no rows)".to_owned(),
            count if shown < count => format!("{text}\n({shown} of {count} rows)"),
            _ => text,
        }
    }

    /// Formats the first row as `name: value` lines, because a small model mistakes a lone header for the value.
    pub fn record(&self, max_bytes: usize) -> String {
        let field = |(name, value): (&String, &Value)| format!("{name}: {:.MAX_SHOWN_CHARACTERS$}", show(value));
        let fields: Vec<_> = self.columns.iter().zip(self.rows.iter().flatten()).map(field).collect();
        let text = fields.join("\n");
        text[..text.floor_char_boundary(max_bytes)].to_owned()
    }

    /// Formats the rows as a Markdown table for a person to read.
    pub fn markdown(&self, max_bytes: usize) -> String {
        let line = |cells: Vec<String>| {
            let cells: Vec<_> = cells.iter().map(|text| text.replace(['\r', '\n'], " ").replace('|', "\\|")).collect();
            format!("| {} |\n", cells.join(" | "))
        };
        let mut text = line(self.columns.clone()) + &line(vec!["---".to_owned(); self.columns.len()]);
        let mut shown = 0;
        for row in &self.rows {
            if text.len() >= max_bytes {
                break;
            }
            text += &line(row.iter().map(show).collect());
            shown += 1;
        }
        if shown < self.count {
            format!("{text}\n({shown} of {} rows)", self.count)
        } else {
            text.trim_end().to_owned()
        }
    }

    /// Formats one CSV record with its line ending. Texts are escaped so that none is taken for a formula.
    pub fn csv_line(values: &[Value]) -> String {
        let fields: Vec<_> = values.iter().map(|value| field(&inert(show(value)), b',', false)).collect();
        fields.join(",") + "\n"
    }
}

/// Returns up to three of the `known` names or values that are most similar to `wanted`.
pub(super) fn nearest<'a>(wanted: &str, known: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let wanted = format!("{:.80}", wanted.to_lowercase());
    let likeness = |text: &str| {
        let text = format!("{:.80}", text.to_lowercase());
        strsim::jaro_winkler(&wanted, &text)
            + f64::from(text.contains(&wanted) || text.len() > 2 && wanted.contains(&text))
    };
    let mut scored: Vec<_> = known.map(|text| (likeness(text), text)).collect();
    scored.sort_by(|one, other| other.0.total_cmp(&one.0));
    scored.into_iter().take(3).map(|(_, text)| text).collect()
}

pub(super) fn collect(statement: &mut rusqlite::Statement, limit: usize) -> rusqlite::Result<Rows> {
    let mut result = Rows { columns: statement.column_names().map(String::from).collect(), ..Rows::default() };
    let mut rows = statement.query([])?;
    let mut bytes = 0;
    while let Some(row) = rows.next()? {
        result.count += 1;
        if result.count <= limit {
            let values: Vec<Value> = (0..result.columns.len()).map(|index| row.get(index)).collect::<Result<_, _>>()?;
            let size = |value: &Value| match value {
                Value::Text(text) => text.len(),
                Value::Blob(bytes) => bytes.len(),
                _ => 0,
            };
            bytes += values.iter().map(|value| size_of::<Value>() + size(value)).sum::<usize>();
            result.rows.push(values);
        }
        if bytes > MAX_RESULT_BYTES {
            let code = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_TOOBIG);
            return Err(rusqlite::Error::SqliteFailure(code, Some("The result is too large; select less".to_owned())));
        }
    }
    Ok(result)
}

/// Opens a database in a file or in memory, with the collation and the functions that the tables need.
pub(super) fn connect(file: Option<&Path>) -> rusqlite::Result<Connection> {
    let connection = file.map_or_else(Connection::open_in_memory, Connection::open)?;
    // Without this, a misspelled name in double quotes is read as a string, and the query gives a wrong result.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)?;
    connection.create_collation("fold", compare_folded)?;
    for (name, digits) in [("year", 0..4), ("month", 5..7), ("day", 8..10)] {
        connection.create_scalar_function(name, 1, FunctionFlags::SQLITE_DETERMINISTIC, move |call| {
            Ok(show(&call.get(0)?).get(digits.clone()).and_then(|part| part.parse::<i64>().ok()))
        })?;
    }
    Ok(connection)
}

/// Compares two strings, ignoring case in any script.
fn compare_folded(one: &str, other: &str) -> Ordering {
    one.chars().flat_map(char::to_lowercase).cmp(other.chars().flat_map(char::to_lowercase))
}

pub(super) fn mentions(sql: &str, name: &str) -> bool {
    let (sql, name) = (sql.to_lowercase(), name.to_lowercase());
    let is_part = |sign: char| sign.is_alphanumeric() || sign == '_';
    sql.match_indices(&name)
        .any(|(at, _)| !sql[..at].ends_with(is_part) && !sql[at + name.len()..].starts_with(is_part))
}
