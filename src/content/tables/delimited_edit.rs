//! Writes a table edit back to a CSV file. Unchanged records and fields keep their exact bytes.

use std::ops::Range;

use super::Column;
use super::delimited::{Delimited, field, inert};
use super::revision::{Revision, Row, encoded, respliced};
use super::table::Table;
use crate::error::ContentError;

pub fn rewrite(file: &Delimited, table: &Table, revision: &Revision) -> Result<Vec<u8>, ContentError> {
    let mut spans = Vec::new();
    file.for_each(usize::MAX, |_, span, _| spans.push(span));
    let data: Vec<_> = (0..spans.len()).filter(|&record| table.is_data(record)).collect();
    let pattern =
        data.last().or(table.header.as_ref()).map(|&record| file.raw_fields(spans[record].clone())).unwrap_or_default();
    let record = |span: Option<&Range<usize>>, changes: Vec<(&Column, String)>| {
        if let Some(span) = span.filter(|_| changes.is_empty() && revision.dropped.is_empty() && revision.added == 0) {
            return file.text[span.clone()].to_owned();
        }
        let mut fields: Vec<_> =
            span.map(|it| file.raw_fields(it.clone())).unwrap_or_default().into_iter().map(String::from).collect();
        let width = revision.columns.last().map_or(0, |column| column.field + 1);
        fields.resize(fields.len().max(width).max(if span.is_none() { pattern.len() } else { 0 }), String::new());
        for (column, text) in changes {
            // If a field has quotes that it does not need, the file is assumed to quote such fields always.
            let old =
                Some(fields[column.field].as_str()).filter(|it| !it.is_empty()).or(pattern.get(column.field).copied());
            let is_quoted = old
                .is_some_and(|old| old.starts_with('"') && field(old.trim_matches('"'), file.separator, false) != old);
            fields[column.field] = field(&text, file.separator, is_quoted);
        }
        let kept = fields.into_iter().enumerate().filter(|(at, _)| !revision.dropped.iter().any(|it| it.field == *at));
        kept.map(|(_, text)| text).collect::<Vec<_>>().join(&char::from(file.separator).to_string())
    };
    let written = |row: &Row| {
        let changes =
            row.changes.iter().map(|(at, value)| (&revision.columns[*at], revision.columns[*at].spell_inert(value)));
        record(row.source.map(|source| &spans[data[source]]), changes.collect())
    };
    let (placed, extra) = revision.placed(data.len());
    let mut placed = placed.into_iter();
    let mut records = Vec::new();
    for (number, span) in spans.iter().enumerate() {
        let text = if table.is_data(number) {
            placed.next().flatten().map(written)
        } else if Some(number) == table.header {
            let new =
                revision.renamed.iter().copied().chain(revision.columns.len() - revision.added..revision.columns.len());
            Some(record(
                Some(span),
                new.map(|at| (&revision.columns[at], inert(revision.columns[at].header.clone()))).collect(),
            ))
        } else if span.is_empty() {
            continue;
        } else if number > table.header.unwrap_or(0) && file.raw_fields(span.clone()).len() == pattern.len() {
            Some(record(Some(span), Vec::new()))
        } else {
            Some(file.text[span.clone()].to_owned())
        };
        records.push((span.clone(), text));
    }
    let last = data.last().or(table.header.as_ref()).map_or(0, |&record| spans[record].start);
    let after = records.partition_point(|(span, _)| span.start < last);
    let joint = if file.text.contains("\r\n") { "\r\n" } else { "\n" };
    encoded(&file.form, &respliced(&file.text, &records, (after, extra.into_iter().map(written).collect()), joint))
}
