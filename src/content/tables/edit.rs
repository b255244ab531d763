//! Edits a table's file with SQL. Only the cells that changed are written, and everything else keeps its exact bytes.

use std::collections::{HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::ValueRef;
use rusqlite::{Batch, Connection};

use super::database::Tables;
use super::format::Format;
use super::grid::Grid;
use super::quoting::quoted;
use super::revision::{Revision, Row};
use super::table::Table;
use super::{QueryError, delimited_edit, json_edit, xlsx_edit};
use crate::error::ContentError;
use crate::file::extension;

pub struct Edited {
    pub bytes: Vec<u8>,
    /// A summary that counts the changed rows and columns.
    pub summary: String,
}

/// Runs SQL statements on one table of a file and returns the new file. A final `SELECT *` chooses the rows to keep and
/// their order.
pub fn edit(path: &str, bytes: &[u8], sql: &str) -> Result<Edited, QueryError> {
    let unreadable = |error: ContentError| QueryError(format!("{path} {error}."));
    let format = Format::of(&extension(path));
    if format.is_some_and(Format::is_binary) && !matches!(extension(path).as_str(), "xlsx" | "xlsm") {
        return Err(QueryError(format!("{path} can only be read. Save the rows to a new .xlsx or .csv file.")));
    }
    // Columns are matched by name and position, and a drop combined with a rename or an addition would change both.
    if regex!(r"(?i)\balter\s+table\b[^;]*\bdrop\b").is_match(sql)
        && regex!(r"(?i)\balter\s+table\b[^;]*\b(?:rename|add)\b").is_match(sql)
    {
        return Err(QueryError("Drop columns in a call of their own.".to_owned()));
    }
    let grids = Grid::all_in(path, bytes).map_err(unreadable)?;
    let mut tables = Tables::new().map_err(|error| unreadable(error.into()))?;
    tables.add_grids(path, &grids).map_err(unreadable)?;
    let before: Vec<_> = tables.tables.iter().map(|table| hashes(&tables.connection, table)).collect();
    let mut last_ids: Vec<_> = tables.tables.iter().map(|table| (table.name.clone(), table.rows)).collect();
    let selected = tables.guarded(true, |connection| run(connection, sql, &mut last_ids))?;

    let mut revisions = Vec::new();
    for ((table, before), (_, last_id)) in tables.tables.iter().zip(before).zip(last_ids) {
        let selected = selected.as_ref().filter(|it| it.table == table.name || tables.tables.len() == 1);
        let revision =
            revision(&tables.connection, table, &before.map_err(|it| unreadable(it.into()))?, last_id, selected)?;
        revisions.extend(
            Some(revision.summary(table)).filter(|it| !it.is_empty()).map(|summary| (table, revision, summary)),
        );
    }
    let (table, revision, summary) = match revisions.len() {
        0 => {
            return Err(QueryError(
                format!("That changes nothing. {}", tables.missing_values(sql).join(" ")).trim_end().to_owned(),
            ));
        }
        1 => revisions.remove(0),
        _ => return Err(QueryError("Change one table at a time.".to_owned())),
    };
    let has_subtotals = table.totals.len() > 1;
    if has_subtotals && !revision.rows.iter().filter_map(|row| row.source).is_sorted() {
        return Err(QueryError(format!(
            "{path} has subtotals, which sorting would make wrong. Save the rows to a new file."
        )));
    }
    let bytes = match (&grids[table.grid], format) {
        (Grid::Delimited(file), _) => delimited_edit::rewrite(file, table, &revision),
        (Grid::Sheet(sheet), Some(Format::Workbook)) => xlsx_edit::rewrite(bytes, sheet, table, &revision),
        (Grid::Sheet(_), _) => json_edit::rewrite(bytes, table, &revision),
    };
    let caveat = if !table.totals.is_empty() { " Rows of totals were left as they were." } else { "" };
    Ok(Edited { bytes: bytes.map_err(unreadable)?, summary: format!("{summary}.{caveat}") })
}

/// The result of the last SELECT: its column names and a hash of each row.
struct Selected {
    table: String,
    columns: Vec<String>,
    rows: Vec<u64>,
}

/// Runs the statements and returns the result of the last SELECT, if any. Keeps `last_ids` at each table's highest id
/// of an original row, because SQLite reuses the id of a deleted last row for a new one.
fn run(connection: &Connection, sql: &str, last_ids: &mut [(String, usize)]) -> rusqlite::Result<Option<Selected>> {
    let mut selected = None;
    let mut batch = Batch::new(connection, sql);
    while let Some(mut statement) = batch.next()? {
        if !statement.readonly() {
            statement.raw_query().next()?;
            for (name, last) in &mut *last_ids {
                let highest = format!("SELECT coalesce(max(rowid), 0) FROM {}", quoted(name, '"'));
                *last = (*last).min(connection.query_one(&highest, [], |row| row.get::<_, u32>(0))? as usize);
            }
            continue;
        }
        let columns: Vec<_> = statement.column_names().map(String::from).collect();
        let table = regex!(r#"(?i)\bfrom\s+"?(\w+)"#)
            .captures(&statement.expanded_sql().unwrap_or_default())
            .map(|it| it[1].to_lowercase());
        let row_hash = |row: &rusqlite::Row| Ok(hash_of((0..columns.len()).map(|index| row.get_ref_unwrap(index))));
        let rows = statement.query_map([], row_hash)?.collect::<Result<_, _>>()?;
        selected = Some(Selected { table: table.unwrap_or_default(), columns, rows });
    }
    Ok(selected)
}

/// Returns a hash of each cell, in row-major order.
fn hashes(connection: &Connection, table: &Table) -> rusqlite::Result<Vec<u64>> {
    let mut statement = connection.prepare(&format!("SELECT * FROM {} ORDER BY rowid", quoted(&table.name, '"')))?;
    let mut rows = statement.query([])?;
    let mut hashes = Vec::new();
    while let Some(row) = rows.next()? {
        hashes.extend((0..table.columns.len()).map(|index| hash_of([row.get_ref_unwrap(index)].into_iter())));
    }
    Ok(hashes)
}

fn hash_of<'a>(values: impl Iterator<Item = ValueRef<'a>>) -> u64 {
    let mut hasher = DefaultHasher::new();
    for value in values {
        match value {
            ValueRef::Null => 0_u8.hash(&mut hasher),
            ValueRef::Integer(number) => (number as f64).to_bits().hash(&mut hasher),
            ValueRef::Real(number) => number.to_bits().hash(&mut hasher),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => bytes.hash(&mut hasher),
        }
    }
    hasher.finish()
}

fn revision(
    connection: &Connection,
    table: &Table,
    before: &[u64],
    last_id: usize,
    selected: Option<&Selected>,
) -> Result<Revision, QueryError> {
    let failed = |error: rusqlite::Error| QueryError(format!("{error}. Keep the table's name."));
    let mut statement = connection
        .prepare(&format!("SELECT *, rowid FROM {} ORDER BY rowid", quoted(&table.name, '"')))
        .map_err(failed)?;
    let mut names: Vec<_> = statement.column_names().map(String::from).collect();
    names.pop();
    let (mut revision, origins) = Revision::of_columns(table, &names);
    let width = table.columns.len();
    let mut by_hash: HashMap<u64, VecDeque<Row>> = HashMap::new();
    let mut rows = statement.query([]).map_err(failed)?;
    while let Some(row) = rows.next().map_err(failed)? {
        let source =
            row.get::<_, i64>(names.len()).ok().and_then(|id| usize::try_from(id - 1).ok()).filter(|&it| it < last_id);
        let mut changes = Vec::new();
        for (place, &(index, origin)) in origins.iter().enumerate() {
            let value = row.get_ref_unwrap(place);
            let old = source.zip(origin).map(|(row, column)| before[row * width + column]);
            let differs = old.map_or(value != ValueRef::Null, |old| old != hash_of([value].into_iter()));
            if differs && index < revision.columns.len() {
                changes.push((index, row.get(place).map_err(failed)?));
            }
        }
        match selected {
            Some(_) => by_hash
                .entry(hash_of((0..names.len()).map(|it| row.get_ref_unwrap(it))))
                .or_default()
                .push_back(Row { source, changes }),
            None => revision.rows.push(Row { source, changes }),
        }
    }
    if let Some(selected) = selected {
        let kept = selected.rows.iter().map(|hash| by_hash.get_mut(hash)?.pop_front());
        let kept = kept.collect::<Option<_>>().filter(|_| selected.columns == names);
        revision.rows =
            kept.ok_or_else(|| QueryError("To sort or keep rows, write SELECT * from the one table.".to_owned()))?;
    }
    Ok(revision)
}
