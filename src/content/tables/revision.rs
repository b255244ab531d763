//! What an edit changed in a table, for the writer of each file format.

use std::ops::Range;

use rusqlite::types::Value;

use super::Column;
use super::table::Table;
use crate::encoding;
use crate::error::ContentError;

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

impl Revision {
    /// Builds a revision from the table's new column names. Also returns each name's index in the revision's columns
    /// and in the old table. A companion maps to the column before it.
    pub(super) fn of_columns(table: &Table, names: &[String]) -> (Self, Vec<(usize, Option<usize>)>) {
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
    pub(super) fn summary(&self, table: &Table) -> String {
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
