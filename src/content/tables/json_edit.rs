//! Writes a table edit back to a JSON or JSON Lines file. Unchanged objects keep their exact bytes.

use std::collections::HashMap;

use serde_json::Value as Json;

use super::column::Type;
use super::revision::{Revision, Row, encoded, respliced};
use super::table::Table;
use super::{Column, Value, export, json};
use crate::encoding;
use crate::error::ContentError;

/// Number of objects searched for a member's type, which is taken from the first object that has the member.
const SAMPLED_ROWS: usize = 200;

pub fn rewrite(bytes: &[u8], table: &Table, revision: &Revision) -> Result<Vec<u8>, ContentError> {
    let (text, form) = encoding::decode(bytes)?;
    let spans = json::arrays(&text)?.swap_remove(table.grid).spans;
    let first = &text[spans[0].clone()];
    let margin = text[..spans[0].start].rsplit('\n').next().filter(|it| it.trim().is_empty()).unwrap_or_default();
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let objects =
        || spans.iter().take(SAMPLED_ROWS).filter_map(|span| serde_json::from_str::<Json>(&text[span.clone()]).ok());
    let sample =
        |header: &String| objects().filter_map(|mut object| take_member(&mut object, header)).find(|it| !it.is_null());
    let samples: HashMap<_, _> =
        revision.columns.iter().filter_map(|it| Some((&it.header, sample(&it.header)?))).collect();
    let written = |row: &Row| {
        let old = row.source.map(|source| &text[spans[source].clone()]);
        if let Some(old) =
            old.filter(|_| row.changes.is_empty() && revision.dropped.is_empty() && revision.renamed.is_empty())
        {
            return old.to_owned();
        }
        let mut object: Json = serde_json::from_str(&with_numbers_as_texts(old.unwrap_or("{}"))).unwrap_or_default();
        let old_header =
            |column: &Column| table.columns.iter().find(|it| it.field == column.field).unwrap_or(column).header.clone();
        for column in revision.renamed.iter().map(|&at| &revision.columns[at]) {
            let value = take_member(&mut object, &old_header(column));
            *member(&mut object, &column.header) = value.unwrap_or_default();
        }
        revision.dropped.iter().for_each(|column| drop(take_member(&mut object, &column.header)));
        for (at, value) in &row.changes {
            let column = &revision.columns[*at];
            *member(&mut object, &column.header) =
                json_value(column, value, samples.get(&column.header).unwrap_or(&Json::Null));
        }
        let new = styled_like(first, &object, margin).replace('\n', line_end);
        regex!(r#"(?i)"\\u0000number ([^"]*)""#).replace_all(&new, "$1").into_owned()
    };
    let (placed, extra) = revision.placed(spans.len());
    let records: Vec<_> = spans.iter().cloned().zip(placed.into_iter().map(|row| row.map(written))).collect();
    let comma = if text[..spans[0].start].trim().is_empty() { "" } else { "," };
    let joint = spans
        .get(1)
        .map_or_else(|| format!("{comma}{line_end}{margin}"), |second| text[spans[0].end..second.start].to_owned());
    encoded(&form, &respliced(&text, &records, (spans.len() - 1, extra.into_iter().map(written).collect()), &joint))
}

/// Wraps each number in a marked string until the object is written again. Parsing would change a number's format, and
/// the digits of a long one.
fn with_numbers_as_texts(json: &str) -> String {
    let wrapped = |found: &regex::Captures| match &found[0] {
        text if text.starts_with('"') => text.to_owned(),
        number => format!(r#""\u0000number {number}""#),
    };
    regex!(r#"(?i)"(?:[^"\\]|\\.)*"|-?[0-9][0-9.e+-]*"#).replace_all(json, wrapped).into_owned()
}

/// Converts a value to the JSON type of the column's `sample`.
fn json_value(column: &Column, value: &Value, sample: &Json) -> Json {
    match (sample, value) {
        (_, Value::Null) => Json::Null,
        (Json::Bool(_), _) if matches!(column.spell(value).to_lowercase().as_str(), "true" | "1") => true.into(),
        (Json::Bool(_), _) => false.into(),
        (Json::Array(_), Value::Text(text)) => serde_json::from_str(text).unwrap_or_else(|_| text.as_str().into()),
        (Json::String(_), _) if column.kind != Type::Text => column.spell(value).into(),
        _ => export::json(value),
    }
}

/// Returns the member with this dotted name, and creates it if it is missing.
fn member<'a>(object: &'a mut Json, name: &str) -> &'a mut Json {
    match name
        .split_once('.')
        .filter(|(outer, _)| object.get(name).is_none() && object.get(outer).is_none_or(Json::is_object))
    {
        Some((outer, inner)) => member(&mut object[outer], inner),
        None => &mut object[name],
    }
}

fn take_member(object: &mut Json, name: &str) -> Option<Json> {
    let own = object.as_object_mut()?.shift_remove(name);
    own.or_else(|| name.split_once('.').and_then(|(outer, inner)| take_member(object.get_mut(outer)?, inner)))
}

/// Serializes an object with the indentation or spacing of `sample`.
fn styled_like(sample: &str, object: &Json, margin: &str) -> String {
    let pretty = format!("{object:#}");
    let Some(second) = sample.lines().nth(1) else {
        let spaced = regex!(r"([\[{])\n *|\n *([\]}])").replace_all(&pretty, "$1$2");
        return if sample.contains("\": ") {
            regex!(r"\n *").replace_all(&spaced, " ").into_owned()
        } else {
            object.to_string()
        };
    };
    let step = second[..second.len() - second.trim_start().len()].strip_prefix(margin).unwrap_or("  ");
    let indented = |line: &str| {
        format!("{margin}{}{}", step.repeat((line.len() - line.trim_start().len()) / 2), line.trim_start())
    };
    pretty.lines().map(indented).collect::<Vec<_>>().join("\n").trim_start().to_owned()
}
