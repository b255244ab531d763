//! Loads a schema as the client sent it: enforces size limits, detects its draft, and explains its errors.

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, ValidationError, Validator};
use serde_json::Value;

use super::SchemaError;
use super::check::shorten;
use super::error::{MAX_NESTING, MAX_VALUES};
use super::walk::{edited, members, subschemas};

/// Limit on the JSON pointers of all values together. Walking a schema copies a long key for each value below it.
const MAX_POINTER_BYTES: usize = 32 << 20;

/// A valid schema, with its draft and its validator.
pub struct Document {
    pub root: Value,
    pub draft: Draft,
    pub validator: Validator,
}

impl Document {
    pub fn read(written: &Value) -> Result<Self, SchemaError> {
        refuse_crossed_bounds(written)?;
        let named = Some(Draft::default().detect(written)).filter(|&draft| draft != Draft::Unknown);
        let mut root = written.clone();
        root.as_object_mut().map(|keywords| keywords.shift_remove("$schema"));

        Self::build(root.clone(), named.unwrap_or_default()).or_else(|error| {
            // Many schemas name no draft, or not the one whose keywords they use. Schemas bundled from several files
            // also keep the ids of their parts, although their references start at the root.
            let plain = edited(&root, |keywords| {
                keywords.retain(|keyword, value| match keyword.as_str() {
                    "$schema" | "$id" | "id" => value.as_str().is_some_and(|id| id.starts_with('#')),
                    _ => true,
                });
            });
            let drafts =
                named.into_iter().chain([Draft::Draft202012, Draft::Draft201909, Draft::Draft7, Draft::Draft4]);
            let mut attempts = drafts.flat_map(|draft| [&root, &plain].map(|root| (root, draft)));
            attempts
                .find_map(|(root, draft)| Self::build(root.clone(), draft).ok())
                .ok_or_else(|| explain(&root, &error))
        })
    }

    /// Whether narrowing one part of the schema could widen the whole.
    pub fn has_negation(&self) -> bool {
        let negates =
            |schema: &Value| ["oneOf", "not", "if", "maxContains"].iter().any(|key| schema.get(key).is_some());
        subschemas(&self.root).iter().any(|(_, schema)| negates(schema))
    }

    /// Returns the keys of each `properties` in their written order, which the normal form does not keep.
    pub fn key_orders(&self) -> Vec<Vec<String>> {
        let keys = |(_, schema): (_, &Value)| Some(schema.get("properties")?.as_object()?.keys().cloned().collect());
        subschemas(&self.root).into_iter().filter_map(keys).collect()
    }

    fn build(root: Value, draft: Draft) -> Result<Self, ValidationError<'static>> {
        let validator = jsonschema::options().offline().with_draft(draft).should_validate_formats(true).build(&root)?;
        Ok(Self { root, draft, validator })
    }
}

/// Rejects a schema that is too large or too deep. Call it before anything that recurses over the schema, even a clone.
pub fn refuse_oversize(root: &Value) -> Result<(), SchemaError> {
    /// `left` has the number of values, and the bytes of their JSON pointers, that are still allowed.
    fn visit(value: &Value, depth: usize, pointer: usize, left: &mut (usize, usize)) -> Result<(), SchemaError> {
        *left = left.0.checked_sub(1).zip(left.1.checked_sub(pointer)).ok_or(SchemaError::TooLarge)?;
        if depth > MAX_NESTING {
            return Err(SchemaError::TooDeep { at: String::new() });
        }
        members("", value).into_iter().try_for_each(|(step, inner)| {
            match visit(inner, depth + 1, pointer + step.len(), left) {
                Err(SchemaError::TooDeep { at }) => Err(SchemaError::TooDeep { at: shorten(&(step + &at)) }),
                other => other,
            }
        })
    }
    visit(root, 0, 0, &mut (MAX_VALUES, MAX_POINTER_BYTES))
}

/// Rejects a minimum that exceeds its maximum. That is a mistake even if the value is optional, so it is reported
/// rather than worked around.
fn refuse_crossed_bounds(root: &Value) -> Result<(), SchemaError> {
    let pairs = [
        ("minLength", "maxLength"),
        ("minItems", "maxItems"),
        ("minProperties", "maxProperties"),
        ("minimum", "maximum"),
    ];
    for (at, schema) in subschemas(root) {
        for (low, high) in pairs {
            if let Some((min, max)) = schema[low].as_f64().zip(schema[high].as_f64())
                && min > max
            {
                return Err(SchemaError::Unsatisfiable { at, cause: format!("{low} {min} is above {high} {max}") });
            }
        }
    }
    Ok(())
}

fn explain(root: &Value, error: &ValidationError) -> SchemaError {
    let cause = error.to_string();
    // The validator says which reference failed, but not where it is in the schema.
    let blame = |(at, schema): (String, &Value)| {
        let target = schema.get("$ref")?.as_str()?.to_owned();
        match target.split_once('#').unwrap_or((&target, "")) {
            ("", place) if root.pointer(place).is_none() && cause.contains(place) => {
                Some(SchemaError::Dangling { at, target })
            }
            (file, _) if !file.is_empty() && cause.contains(file.trim_start_matches(['.', '/'])) => {
                Some(SchemaError::RemoteRef { at, target })
            }
            _ => None,
        }
    };
    let is_about_a_reference = matches!(error.kind(), ValidationErrorKind::Referencing(_));
    let culprit = subschemas(root).into_iter().filter(|_| is_about_a_reference).find_map(blame);
    culprit.unwrap_or_else(|| SchemaError::Invalid { at: error.instance_path().to_string(), cause: shorten(&cause) })
}
