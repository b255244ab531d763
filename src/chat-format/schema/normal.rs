//! Computes a schema's normal form: references are resolved, and combinators and conditions are folded into a union of
//! plain shapes.

use std::panic::{AssertUnwindSafe, catch_unwind};

use jsonschema::canonical::{self, CanonicalKind, CanonicalSchema, CanonicalizeOptions, UnsatisfiableReason};
use serde_json::{Map, Value};

use super::SchemaError;
use super::document::Document;
use super::walk::edited;

const CONDITIONS: &[&str] = &["not", "if", "then", "else", "dependencies", "dependentRequired", "dependentSchemas"];
const RARITIES: &[&str] = &["contains", "unevaluatedItems", "unevaluatedProperties", "$dynamicRef", "$recursiveRef"];
const UPPER_BOUNDS: &[&str] = &["maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"];
const LOWER_BOUNDS: &[&str] = &["minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"];
const DETAILS: &[&str] = &["multipleOf", "pattern", "format", "uniqueItems", "contentEncoding", "contentMediaType"];

/// Groups of keywords to drop, one after another, from a schema that has no normal form. Types and keys are kept
/// longest.
const LOOSENINGS: [&[&[&str]]; 3] =
    [&[CONDITIONS, RARITIES], &[UPPER_BOUNDS, LOWER_BOUNDS, DETAILS], &[&["allOf", "anyOf", "oneOf"]]];

/// Returns the normal form, or `None` if the jsonschema crate cannot model the schema. Fails if no value satisfies
/// it.
pub fn normal_form(document: &Document) -> Result<Option<CanonicalSchema>, SchemaError> {
    let clamped =
        || (!document.has_negation()).then(|| normalise(document, &edited(&document.root, clamp_bounds))).flatten();
    match normalise(document, &document.root).or_else(clamped) {
        Some(form) if form.kind() == CanonicalKind::False => Err(contradiction(document)),
        form => Ok(form),
    }
}

/// Drops keywords until the schema has a normal form, and returns that form, which admits more than the schema
/// does.
pub fn looser_form(document: &Document) -> Option<CanonicalSchema> {
    let mut root = edited(&document.root, |keywords| {
        clamp_bounds(keywords);
        if let Some(choices) = keywords.remove("oneOf") {
            keywords.entry("anyOf").or_insert(choices);
        }
    });
    LOOSENINGS.into_iter().find_map(|dropped| {
        let dropped = dropped.concat();
        root = edited(&root, |keywords| keywords.retain(|keyword, _| !dropped.contains(&keyword.as_str())));
        normalise(document, &root)
    })
}

fn options(document: &Document) -> CanonicalizeOptions<'static> {
    canonical::options().offline().with_draft(document.draft).should_validate_formats(true)
}

fn normalise(document: &Document, root: &Value) -> Option<CanonicalSchema> {
    // The crate panics on an integer whose `multipleOf` is far beyond `i64`. Such a schema is treated like any that it
    // cannot model.
    let form = catch_unwind(AssertUnwindSafe(|| options(document).canonicalize(root)));
    form.ok()?.ok().filter(|form| form.kind() != CanonicalKind::Raw)
}

/// Builds the error for an unsatisfiable schema, pointing at the innermost part that admits no value.
fn contradiction(document: &Document) -> SchemaError {
    let faults = options(document).prepare(&document.root).and_then(|document| document.unsatisfiable());
    let places = faults.into_iter().flatten().filter(|(_, reason)| *reason != UnsatisfiableReason::Literal);
    let at = places.map(|(at, _)| at).max_by_key(String::len).unwrap_or_default();
    SchemaError::Unsatisfiable { at, cause: "its keywords rule each other out".to_owned() }
}

/// Clamps bounds to the range of `i64`, which the normal form uses. Generated schemas often give the limits of `u64`,
/// or those of `i64` as a float.
fn clamp_bounds(keywords: &mut Map<String, Value>) {
    let is_number =
        |kind: &Value| kind == "number" || kind.as_array().is_some_and(|kinds| kinds.contains(&"number".into()));
    if keywords.get("type").is_some_and(is_number) {
        return;
    }
    for (keyword, bound) in keywords.iter_mut().filter(|(_, bound)| !bound.is_i64()) {
        match bound.as_f64() {
            Some(high) if high >= i64::MAX as f64 && UPPER_BOUNDS.contains(&keyword.as_str()) => {
                *bound = i64::MAX.into()
            }
            Some(low) if low <= i64::MIN as f64 && LOWER_BOUNDS.contains(&keyword.as_str()) => *bound = i64::MIN.into(),
            _ => {}
        }
    }
}
