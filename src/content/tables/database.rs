//! The SQLite database that files are loaded into. A query can only read their tables, and has a time limit.

use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};

use super::column::{Type, show};
use super::describe;
use super::grid::Grid;
use super::load::{Source, free_name, load, load_source, union_of};
use super::query::{QueryError, Rows, collect, connect, mentions, nearest};
use super::table::Table;
use super::{Column, export};
use crate::error::ContentError;

const TIME_LIMIT: Duration = Duration::from_secs(20);

/// A SQLite connection and the tables that have been loaded into it from files.
pub struct Tables {
    pub(super) connection: Connection,
    pub tables: Vec<Table>,
    pub time_limit: Duration,
}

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

    pub fn add(&mut self, source: &Source, cache: Option<&Path>) -> Result<(), ContentError> {
        self.tables.extend(load_source(&self.connection, &self.tables, source, cache)?);
        Ok(())
    }

    pub fn add_bytes(&mut self, path: &str, bytes: &[u8]) -> Result<(), ContentError> {
        self.add_grids(path, &Grid::all_in(path, bytes)?)
    }

    pub(super) fn add_grids(&mut self, path: &str, grids: &[Grid]) -> Result<(), ContentError> {
        self.tables.extend(load(&self.connection, path, &free_name(&self.connection, &self.tables, path), grids)?);
        Ok(())
    }

    /// If several files have the same columns, adds the view `all_files`, which has all their rows and a `file` column.
    pub fn unite(&mut self) -> Result<(), ContentError> {
        if let Some(union) = union_of(&self.connection, &self.tables)? {
            self.tables.insert(0, union);
        }
        Ok(())
    }

    /// Describes each table and its columns, with sample values that suit `request`.
    pub fn describe(&self, request: &str, max_bytes: usize) -> String {
        describe::describe(&self.connection, &self.tables, request, max_bytes)
    }

    /// Shows the rows that suit `request` best, if there is only one table.
    pub fn telling_rows(&self, request: &str, max_bytes: usize) -> Option<String> {
        let [table] = &self.tables[..] else { return None };
        describe::telling_rows(&self.connection, table, request, max_bytes)
    }

    /// Lists the minimum and maximum of each number or date column, and the number of distinct values in each other
    /// column.
    pub fn ranges(&mut self, max_bytes: usize) -> String {
        let mut text = String::new();
        for (name, sql) in describe::range_queries(&self.tables) {
            if let Some(rows) = (text.len() < max_bytes).then(|| self.query(&sql, 1).ok()).flatten() {
                text.extend(rows.rows.iter().flatten().map(|value| format!("{name}: {}\n", show(value))));
            }
        }
        text
    }

    /// Returns a hint for each string that a query looks for in a column that does not contain it.
    pub fn missing_values(&self, sql: &str) -> Vec<String> {
        describe::missing_values(&self.connection, &self.named_in(sql).collect::<Vec<_>>(), sql)
    }

    /// Runs a query and returns the result as a CSV, TSV, XLSX, JSON or JSON Lines file, along with its number of rows.
    ///
    /// A column that comes from a table keeps its original header and format.
    pub fn export(&mut self, sql: &str, path: &str) -> Result<(Vec<u8>, usize), QueryError> {
        let rows = self.query(sql, usize::MAX)?;
        export::to_file(rows, &self.named_in(sql).collect::<Vec<_>>(), path)
    }
}
