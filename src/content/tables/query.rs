//! Runs queries on loaded tables. A query can only read those tables, and has a time limit.

use std::cmp::Ordering;
use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use rusqlite::config::DbConfig;
use rusqlite::functions::FunctionFlags;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;

use super::column::{Type, show};
use super::{Column, Table, Value};

const TIME_LIMIT: Duration = Duration::from_secs(20);
const MAX_VALUE_BYTES: i32 = 16 << 20;
const MAX_RESULT_BYTES: usize = 400 << 20;
const MAX_SHOWN_CHARACTERS: usize = 200;

/// A SQLite connection and the tables that have been loaded into it from files.
pub struct Tables {
    pub(super) connection: Connection,
    pub tables: Vec<Table>,
    pub time_limit: Duration,
}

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

impl Tables {
    pub fn new() -> rusqlite::Result<Self> {
        Ok(Self { connection: connect(None)?, tables: Vec::new(), time_limit: TIME_LIMIT })
    }

    /// Runs one SELECT, and keeps at most `limit` rows.
    pub fn query(&mut self, sql: &str, limit: usize) -> Result<Rows, QueryError> {
        self.guarded(false, |connection| collect(&mut connection.prepare(sql)?, limit))
    }

    /// Returns the assumptions that were made in reading the tables and columns that a query names.
    pub fn notes_for(&self, sql: &str) -> Vec<String> {
        let mut notes = Vec::new();
        for table in self.named_in(sql) {
            notes.extend(table.notes.iter().map(|note| format!("{}: {note}", table.path)));
            let is_used = |column: &&Column| {
                mentions(sql, &column.name) || regex!(r"(?i)select\s+(?:distinct\s+)?\*").is_match(sql)
            };
            let used = table.columns.iter().filter(is_used);
            notes.extend(used.filter_map(|column| Some(format!("{}: {}", column.name, column.note.as_ref()?))));
        }
        notes
    }

    pub fn named_in(&self, sql: &str) -> impl Iterator<Item = &Table> {
        self.tables.iter().filter(move |table| mentions(sql, &table.name))
    }

    /// Returns a line with the unit of each selected column whose values had a sign such as € or % in the file.
    pub fn units_for(&self, sql: &str) -> String {
        let selected = regex!(r"(?i)\bfrom\b").split(sql).next().unwrap_or(sql);
        let columns = self.named_in(sql).flat_map(|table| &table.columns);
        let columns =
            columns.filter(|it| it.kind == Type::Number && !it.unit.is_empty() && mentions(selected, &it.name));
        columns.map(|column| format!("\n({} is in {})", column.name, column.unit)).collect()
    }

    /// Runs untrusted SQL under the time limit and an authorizer, which allows changes only if `may_write` is set.
    pub(super) fn guarded<T>(
        &mut self,
        may_write: bool,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, QueryError> {
        let deadline = Instant::now() + self.time_limit;
        let authorize = move |context: AuthContext| match context.action {
            AuthAction::Select | AuthAction::Read { .. } | AuthAction::Function { .. } | AuthAction::Recursive => {
                Authorization::Allow
            }
            AuthAction::Insert { .. }
            | AuthAction::Update { .. }
            | AuthAction::Delete { .. }
            | AuthAction::AlterTable { .. }
                if may_write =>
            {
                Authorization::Allow
            }
            _ => Authorization::Deny,
        };
        let connection = &mut self.connection;
        let outcome = (connection.authorizer(Some(authorize)))
            .and_then(|()| connection.progress_handler(10_000, Some(move || Instant::now() > deadline)))
            .and_then(|()| work(connection));
        drop(connection.authorizer(None::<fn(AuthContext) -> Authorization>));
        drop(connection.progress_handler(0, None::<fn() -> bool>));
        outcome.map_err(|error| QueryError(self.explained(&error, may_write)))
    }

    fn explained(&self, error: &rusqlite::Error, may_write: bool) -> String {
        let message = match error {
            rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
            other => other.to_string(),
        };
        let columns = self.tables.iter().flat_map(|table| &table.columns).map(|column| column.name.as_str());
        let tables = self.tables.iter().map(|table| table.name.as_str());
        match message.split_once(": ") {
            Some(("no such column", name)) => {
                format!("{message}. The nearest are {}.", nearest(name, columns).join(", "))
            }
            Some(("no such table", name)) => {
                format!("{message}. The nearest are {}.", nearest(name, tables).join(", "))
            }
            _ if message == "interrupted" => {
                format!("The query took over {} s. Write a simpler one.", self.time_limit.as_secs())
            }
            _ if message.contains("not authorized") && may_write => {
                "Only UPDATE, INSERT, DELETE, ALTER TABLE and SELECT work here.".to_owned()
            }
            _ if message.contains("not authorized") => "The tables are read-only. Write one SELECT.".to_owned(),
            _ => format!("{message}."),
        }
    }
}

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

fn mentions(sql: &str, name: &str) -> bool {
    let (sql, name) = (sql.to_lowercase(), name.to_lowercase());
    let is_part = |sign: char| sign.is_alphanumeric() || sign == '_';
    sql.match_indices(&name)
        .any(|(at, _)| !sql[..at].ends_with(is_part) && !sql[at + name.len()..].starts_with(is_part))
}
