//! Edits a table's file with SQL. Only the cells that changed are written, and everything else keeps its exact bytes.

use std::collections::{HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::ValueRef;
use rusqlite::{Batch, Connection};

use super::{Column, Format, Grid, QueryError, Table, Tables, Value, delimited_edit, json_edit, quoted, xlsx_edit};
use crate::{ContentError, encoding, extension};

pub struct Edited {
    pub bytes: Vec<u8>,
    /// A summary that counts the changed rows and columns.
    pub summary: String,
}

/// The state of a table after the SQL statements have run, relative to its file.
pub(super) struct Revision {
    /// The file's remaining columns, some possibly with a new header, followed by the added columns.
    pub columns: Vec<Column>,
    pub renamed: Vec<usize>,
    pub dropped: Vec<Column>,
    /// Number of added columns, which are the last in `columns`.
    pub added: usize,
    pub rows: Vec<Row>,
}

pub(super) struct Row {
    /// The 0-based index of the original data row, or `None` for a new row.
    pub source: Option<usize>,
    /// New values, by their index in [`Revision::columns`].
    pub changes: Vec<(usize, Value)>,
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

impl Revision {
    /// Builds a revision from the table's new column names. Also returns each name's index in the revision's columns
    /// and in the old table. A companion maps to the column before it.
    fn of_columns(table: &Table, names: &[String]) -> (Self, Vec<(usize, Option<usize>)>) {
        let mut revision =
            Self { columns: Vec::new(), renamed: Vec::new(), dropped: Vec::new(), added: 0, rows: Vec::new() };
        let mut origins = Vec::new();
        for (place, name) in names.iter().enumerate() {
            let is_replaced = |&index: &usize| table.columns.get(index).is_some_and(|old| !names.contains(&old.name));
            let same = table.columns.iter().position(|old| old.name == *name);
            let origin = same.or(Some(place).filter(is_replaced).filter(|_| names.len() >= table.columns.len()));
            let column = match origin.map(|index| &table.columns[index]) {
                Some(old) if old.is_companion => {
                    let own = revision.columns.iter().position(|column| column.field == old.field);
                    origins.push((own.unwrap_or(usize::MAX), origin));
                    continue;
                }
                Some(old) if same.is_some() => old.clone(),
                Some(old) => {
                    revision.renamed.push(revision.columns.len());
                    Column { header: name.clone(), ..old.clone() }
                }
                None => {
                    revision.added += 1;
                    let last = table.columns.last().expect("a table has a column");
                    Column { field: last.field + revision.added, ..last.sibling(name) }
                }
            };
            origins.push((revision.columns.len(), origin));
            revision.columns.push(column);
        }
        let is_dropped = |old: &&Column| !old.is_companion && !revision.columns.iter().any(|it| it.field == old.field);
        revision.dropped = table.columns.iter().filter(is_dropped).cloned().collect();
        (revision, origins)
    }

    /// Describes the changes in counts, or returns an empty string if there are none.
    fn summary(&self, table: &Table) -> String {
        let kept = || self.rows.iter().filter(|row| row.source.is_some());
        let counts = [
            (kept().filter(|row| !row.changes.is_empty()).count(), "row", "changed"),
            (self.rows.len() - kept().count(), "row", "added"),
            (table.rows - kept().count(), "row", "removed"),
            (if kept().map(|row| row.source).is_sorted() { 0 } else { self.rows.len() }, "row", "sorted"),
            (self.added, "column", "added"),
            (self.renamed.len(), "column", "renamed"),
            (self.dropped.len(), "column", "removed"),
        ];
        let part = |(count, noun, verb)| format!("{count} {noun}{} {verb}", if count == 1 { "" } else { "s" });
        counts.into_iter().filter(|&(count, ..)| count > 0).map(part).collect::<Vec<_>>().join(", ")
    }

    /// Returns the row for each original position, and the rows to append after the last. A removed row leaves its
    /// position empty, so that the others stay above the same subtotals.
    pub fn placed(&self, places: usize) -> (Vec<Option<&Row>>, Vec<&Row>) {
        let mut free: Vec<_> = self.rows.iter().filter_map(|row| row.source).collect();
        free.sort_unstable();
        let mut placed = vec![None; places];
        free.iter().zip(&self.rows).for_each(|(&place, row)| placed[place] = Some(row));
        (placed, self.rows[free.len()..].iter().collect())
    }
}

impl Table {
    pub(super) fn is_data(&self, record: usize) -> bool {
        self.skipped.binary_search(&record).is_err()
    }
}

/// Returns `text` with each span in `old` replaced by its new record, or removed if it has none. The `extra` records
/// are inserted after the given index. `joint` is the separator between two records.
pub(super) fn respliced(
    text: &str,
    old: &[(Range<usize>, Option<String>)],
    extra: (usize, Vec<String>),
    joint: &str,
) -> String {
    let mut new = text[..old.first().map_or(0, |(span, _)| span.start)].to_owned();
    let mut end = new.len();
    let mut is_first = true;
    for (number, (span, record)) in old.iter().enumerate() {
        let gap = &text[end..span.start];
        let added = if number == extra.0 { &extra.1[..] } else { &[] };
        for (index, record) in record.iter().chain(added).enumerate() {
            let is_own_gap = index == 0 && number > 0;
            new.extend([
                if std::mem::take(&mut is_first) {
                    ""
                } else if is_own_gap {
                    gap
                } else {
                    joint
                },
                record,
            ]);
        }
        end = span.end;
    }
    new + &text[end..]
}

pub(super) fn encoded(form: &encoding::Form, text: &str) -> Result<Vec<u8>, ContentError> {
    let name = form.encoding.name();
    form.encode(text)
        .ok_or_else(|| ContentError::Other(format!("is saved as {name}, which lacks one of those characters")))
}
