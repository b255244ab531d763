//! Reads JSON and JSON Lines. An array of objects is a table, and a nested key is a column with a dotted name.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::cell::{Cell, Sheet};
use crate::error::ContentError;

const MAX_COLUMNS: usize = 500;
/// A float represents every integer below this exactly.
const MAX_EXACT: f64 = 1e15;

/// An array of objects, stored as the byte range of each object in the text.
pub struct Array {
    name: String,
    pub spans: Vec<Range<usize>>,
}

/// Finds a file's arrays of objects: the top-level array, the lines of JSON Lines, or the arrays that are members of
/// the top-level object.
pub fn arrays(text: &str) -> Result<Vec<Array>, ContentError> {
    let values: Result<Vec<&RawValue>, _> = serde_json::Deserializer::from_str(text).into_iter().collect();
    let values = values.map_err(|error| ContentError::Other(format!("is not valid JSON: {error}; mend it")))?;
    let items = |value: &RawValue| -> Option<Vec<Range<usize>>> {
        Some(
            serde_json::from_str::<Vec<&RawValue>>(value.get()).ok()?.into_iter().map(|it| span_of(text, it)).collect(),
        )
    };
    let mut arrays = match values[..] {
        [only] => match serde_json::from_str::<HashMap<String, &RawValue>>(only.get()) {
            Ok(members) => {
                members.into_iter().filter_map(|(name, it)| Some(Array { name, spans: items(it)? })).collect()
            }
            Err(_) => Vec::from_iter(items(only).map(|spans| Array { name: String::new(), spans })),
        },
        _ => vec![Array { name: String::new(), spans: values.iter().map(|it| span_of(text, it)).collect() }],
    };
    arrays.retain(|array| !array.spans.is_empty() && array.spans.iter().all(|it| text[it.clone()].starts_with('{')));
    // A single object on one line is treated as JSON Lines with one row.
    if let ([], [only]) = (&arrays[..], &values[..])
        && only.get().starts_with('{')
        && !only.get().contains('\n')
    {
        arrays.push(Array { name: String::new(), spans: vec![span_of(text, only)] });
    }
    arrays.sort_by_key(|array| array.spans[0].start);
    Ok(arrays)
}

/// True if a file is mostly rows of data, rather than settings that contain a list.
pub fn is_mostly_rows(text: &str) -> bool {
    let spans = arrays(text).unwrap_or_default().into_iter().flat_map(|array| array.spans);
    let (count, bytes) = spans.fold((0, 0), |(count, bytes), span| (count + 1, bytes + span.len()));
    count >= 3 && bytes * 3 >= text.len() * 2
}

pub fn sheets(text: &str) -> Result<Vec<Sheet>, ContentError> {
    arrays(text)?.into_iter().map(|array| sheet(text, array)).collect()
}

fn sheet(text: &str, Array { name, spans }: Array) -> Result<Sheet, ContentError> {
    let mut fields: HashMap<String, usize> = HashMap::new();
    let mut rows = vec![Vec::new()];
    for span in spans {
        let object = serde_json::from_str(&text[span]).map_err(ContentError::damaged)?;
        let mut row = vec![Cell::Text("".into()); fields.len()];
        for (key, cell) in flattened(String::new(), object) {
            let field = *fields.entry(key).or_insert_with_key(|key| {
                rows[0].push(Cell::Text(key.clone().into()));
                rows[0].len() - 1
            });
            row.resize(row.len().max(field + 1), Cell::Text("".into()));
            row[field] = cell;
        }
        if fields.len() > MAX_COLUMNS {
            return Err(ContentError::NoTable);
        }
        rows.push(row);
    }
    Ok(Sheet { name, rows, is_regular: true, ..Sheet::default() })
}

fn flattened(path: String, value: Json) -> Vec<(String, Cell<'static>)> {
    let cell = match value {
        Json::Object(members) => {
            let inner = |key: String| if path.is_empty() { key } else { format!("{path}.{key}") };
            return members.into_iter().flat_map(|(key, value)| flattened(inner(key), value)).collect();
        }
        Json::Null => Cell::Text("".into()),
        Json::String(text) => Cell::Text(text.into()),
        other => other
            .as_f64()
            .filter(|it| it.abs() < MAX_EXACT)
            .map_or_else(|| Cell::Text(other.to_string().into()), Cell::Number),
    };
    vec![(path, cell)]
}

/// Returns a value's byte range in `text`. A raw value borrows from the text, so its address gives its offset.
fn span_of(text: &str, value: &RawValue) -> Range<usize> {
    let start = value.get().as_ptr().addr() - text.as_ptr().addr();
    start..start + value.get().len()
}
