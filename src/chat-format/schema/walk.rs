//! Finds the schemas inside a schema, each with its JSON pointer.

use serde_json::{Map, Value};

/// Keywords that hold a schema or a list of them.
const HOLDERS: [&[&str]; 3] = [
    &["allOf", "anyOf", "oneOf", "not", "if", "then", "else"],
    &["items", "prefixItems", "additionalItems", "contains", "unevaluatedItems"],
    &["additionalProperties", "unevaluatedProperties", "propertyNames"],
];
/// Keywords that hold schemas by name.
const MAPS: &[&str] = &["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"];

/// A JSON pointer, and the schema that it points to.
pub type Place<'a> = (String, &'a Value);

/// Returns every schema in the document, outer ones first.
pub fn subschemas(root: &Value) -> Vec<Place<'_>> {
    let mut found = vec![(String::new(), root)];
    let mut next = 0;
    while let Some((at, schema)) = found.get(next).cloned() {
        let keywords = schema.as_object().into_iter().flat_map(Map::keys).map(String::as_str);
        let holders = keywords.filter(|keyword| HOLDERS.iter().chain([&MAPS]).any(|list| list.contains(keyword)));
        found.extend(holders.flat_map(|keyword| held(&at, schema, keyword)));
        next += 1;
    }
    found
}

/// Returns a copy of the document with `edit` applied to the keywords of each schema, inner ones first.
pub fn edited(root: &Value, edit: impl Fn(&mut Map<String, Value>)) -> Value {
    let mut copy = root.clone();
    for (at, _) in subschemas(root).iter().rev() {
        if let Some(Value::Object(keywords)) = copy.pointer_mut(at) {
            edit(keywords);
        }
    }
    copy
}

/// Returns the schemas directly under `keyword` in `schema`, whose own pointer is `at`.
pub fn held<'a>(at: &str, schema: &'a Value, keyword: &str) -> Vec<Place<'a>> {
    let Some(value) = schema.get(keyword) else { return Vec::new() };
    let at = format!("{at}/{keyword}");
    if value.is_array() || MAPS.contains(&keyword) { members(&at, value) } else { vec![(at, value)] }
}

/// Returns the items of an array or the values of an object, each with its pointer.
pub fn members<'a>(at: &str, value: &'a Value) -> Vec<Place<'a>> {
    let step = |key: &str| format!("{at}/{}", key.replace('~', "~0").replace('/', "~1"));
    match value {
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (format!("{at}/{index}"), item)).collect(),
        Value::Object(entries) => entries.iter().map(|(key, value)| (step(key), value)).collect(),
        _ => Vec::new(),
    }
}
