//! Rewrites a tool's parameters so that an object which declares `properties` admits no other keys.
//!
//! `additionalProperties: false` sees only the `properties` beside it. So it goes on the schema that describes a whole
//! value, together with the keys of all its parts, and never on a part such as one member of an `allOf`.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::{Value, json};

use super::document::refuse_oversize;
use super::walk::{Place, held};

const CHOICES: [&str; 2] = ["anyOf", "oneOf"];
const CONDITIONS: [&str; 6] = ["allOf", "if", "then", "else", "dependentSchemas", "dependencies"];
const INNER_VALUES: [&str; 6] =
    ["properties", "patternProperties", "additionalProperties", "items", "prefixItems", "additionalItems"];
/// Keywords with which a schema decides for itself whether undeclared keys are allowed.
const OPENERS: [&str; 4] = ["additionalProperties", "patternProperties", "unevaluatedProperties", "propertyNames"];

/// Limits on the work of [`close_if_safe`], which runs before any trial: the schema's size, and the schemas visited.
const MAX_BYTES: usize = 256 << 10;
const MAX_VISITS: usize = 20_000;

/// Forbids undeclared keys in an answer's schema. Returns `root` unchanged unless it is certain that the closed schema
/// can be satisfied and that every value that fits it also fits `root`.
pub fn close_if_safe(root: Value) -> Value {
    let text = root.to_string();
    let is_risky =
        ["oneOf", "not", "if", "minProperties", "maxContains"].iter().any(|it| text.contains(&format!("\"{it}\":")));
    if is_risky || text.len() > MAX_BYTES || root["properties"] == json!({}) || refuse_oversize(&root).is_err() {
        return root;
    }
    close_within(&root, MAX_VISITS).unwrap_or(root)
}

/// Returns a copy of `root` in which objects that declare `properties` admit no other keys.
pub fn close(root: &Value) -> Value {
    close_within(root, usize::MAX).unwrap_or_else(|| root.clone())
}

fn close_within(root: &Value, mut visits: usize) -> Option<Value> {
    let mut wholes = Vec::new();
    let mut shared_parts = HashSet::new();
    let mut seen = HashSet::new();
    let mut pending = vec![(String::new(), root)];
    while let Some(place) = pending.pop() {
        if !seen.insert(place.0.clone()) {
            continue;
        }
        if let Some(choices) = mere_choices(root, &place) {
            pending.extend(choices);
            continue;
        }
        let parts = parts(root, place.clone());
        let keywords = parts.iter().filter_map(|(_, schema)| schema.as_object()).flat_map(|schema| schema.values());
        let members = keywords.map(|it| it.as_object().map(|it| it.len()).or(it.as_array().map(Vec::len)).unwrap_or(0));
        visits = visits.checked_sub(parts.len() + members.sum::<usize>())?;
        shared_parts.extend(parts[1..].iter().map(|(at, _)| at.clone()));
        pending.extend(inner_values(&parts));
        // Below the root, an object with an empty `properties` is how many generators write a free map.
        let keys = declared_keys(root, &parts).filter(|keys| !keys.is_empty() || place.0.is_empty());
        wholes.extend(keys.map(|keys| (place.0, keys)));
    }

    let mut closed = root.clone();
    for (at, keys) in wholes.into_iter().filter(|(at, _)| !shared_parts.contains(at)) {
        let Some(Value::Object(schema)) = closed.pointer_mut(&at) else { continue };
        schema.insert("additionalProperties".to_owned(), json!(false));
        if let Value::Object(properties) = schema.entry("properties").or_insert(json!({})) {
            for key in keys {
                properties.entry(key).or_insert(json!({}));
            }
        }
    }
    Some(closed)
}

/// If this schema is only a choice among other schemas or an alias of one, returns those schemas. Each of them
/// describes the whole value.
fn mere_choices<'a>(root: &'a Value, (at, schema): &Place<'a>) -> Option<Vec<Place<'a>>> {
    if ["properties", "required", "items"].iter().chain(&OPENERS).any(|keyword| schema.get(keyword).is_some()) {
        return None;
    }
    let lists = CHOICES.iter().chain(&CONDITIONS).map(|&keyword| (keyword, held(at, schema, keyword)));
    let lists = lists.chain([("$ref", target(root, schema).into_iter().collect())]);
    match &lists.filter(|(_, list)| !list.is_empty()).collect::<Vec<_>>()[..] {
        [("anyOf" | "oneOf" | "$ref", list)] => Some(list.clone()),
        [("allOf", list)] if list.len() == 1 => Some(list.clone()),
        _ => None,
    }
}

/// Returns this schema, followed by every other schema that applies to the same value.
fn parts<'a>(root: &'a Value, place: Place<'a>) -> Vec<Place<'a>> {
    let mut seen = HashSet::from([place.0.clone()]);
    let mut parts = vec![place];
    let mut next = 0;
    while let Some((at, schema)) = parts.get(next).cloned() {
        let inner = CHOICES.iter().chain(&CONDITIONS).flat_map(|keyword| held(&at, schema, keyword));
        parts.extend(inner.chain(target(root, schema)).filter(|(at, _)| seen.insert(at.clone())));
        next += 1;
    }
    parts
}

/// Returns the schemas of members and items, except those that several parts describe or that an `if` only tests.
fn inner_values<'a>(parts: &[Place<'a>]) -> Vec<Place<'a>> {
    let mut by_step: HashMap<String, Vec<Place>> = HashMap::new();
    for (at, schema) in parts {
        for inner in INNER_VALUES.iter().flat_map(|keyword| held(at, schema, keyword)) {
            by_step.entry(inner.0[at.len()..].to_owned()).or_default().push(inner);
        }
    }
    by_step.into_values().filter(|places| places.len() == 1).flatten().filter(|(at, _)| !at.contains("/if/")).collect()
}

/// Returns the keys that `parts` declare or require, or `None` if the object must stay open to other keys.
fn declared_keys<'a>(root: &Value, parts: &[Place<'a>]) -> Option<BTreeSet<&'a str>> {
    let schemas = || parts.iter().map(|&(_, schema)| schema);
    let has = |keyword: &str| schemas().any(|schema| schema.get(keyword).is_some());
    let has_unseen_part = schemas().any(|schema| schema.get("$ref").is_some() && target(root, schema).is_none());
    if !has("properties") || OPENERS.into_iter().any(has) || has_unseen_part {
        return None;
    }
    let properties = schemas().filter_map(|schema| schema["properties"].as_object()).flat_map(|keys| keys.keys());
    let required = schemas().filter_map(|schema| schema["required"].as_array()).flatten().filter_map(Value::as_str);
    Some(properties.map(String::as_str).chain(required).collect())
}

fn target<'a>(root: &'a Value, schema: &Value) -> Option<Place<'a>> {
    let at = schema.get("$ref")?.as_str()?.strip_prefix('#')?;
    Some((at.to_owned(), root.pointer(at)?))
}
