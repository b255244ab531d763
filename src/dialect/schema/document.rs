//! Reads a schema as it was sent: its limits, its draft, and its normal form.

use jsonschema::canonical::{self, CanonicalKind, CanonicalSchema, UnsatisfiableReason};
use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, ValidationError, Validator};
use serde_json::Value;

use super::SchemaError;
use super::check::shorten;

/// Counted in JSON objects and arrays, so about twice the nesting of the values described.
pub const MAX_NESTING: usize = 100;
pub const MAX_VALUES: usize = 200_000;

/// Keywords that hold a schema or a list of them.
const HOLDERS: &[&str] = &[
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
    "items",
    "prefixItems",
    "additionalItems",
    "contains",
    "unevaluatedItems",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
];
/// Keywords that hold schemas by name.
const MAPS: &[&str] = &["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"];

/// What to leave out, in turn, of a schema that has no normal form.
const LOOSENINGS: [&[&str]; 2] = [
    &[
        "not",
        "if",
        "then",
        "else",
        "dependencies",
        "dependentRequired",
        "dependentSchemas",
        "contains",
        "unevaluatedItems",
        "unevaluatedProperties",
        "$dynamicRef",
        "$recursiveRef",
        "multipleOf",
    ],
    &["allOf", "anyOf", "oneOf"],
];

/// A valid schema.
pub struct Document {
    root: Value,
    draft: Draft,
    pub validator: Validator,
}

impl Document {
    pub fn read(mut root: Value) -> Result<Self, SchemaError> {
        refuse_crossed_bounds(&root)?;
        let named =
            root.get("$schema").map(|_| Draft::default().detect(&root)).filter(|&draft| draft != Draft::Unknown);
        if let Some(keywords) = root.as_object_mut() {
            keywords.shift_remove("$schema");
        }
        let build = |draft| {
            let options = jsonschema::options().offline().with_draft(draft).should_validate_formats(true);
            options.build(&root).map(|validator| (draft, validator))
        };
        // Many schemas name no draft, or not the one whose keywords they use.
        let (draft, validator) = build(named.unwrap_or_default()).or_else(|error| {
            let others = [Draft::Draft201909, Draft::Draft7, Draft::Draft4];
            let retry =
                others.into_iter().filter(|_| !is_about_a_reference(&error)).find_map(|draft| build(draft).ok());
            retry.ok_or_else(|| explain(&root, &error))
        })?;
        Ok(Self { root, draft, validator })
    }

    /// The schema with its references resolved and its conditions folded into a union of plain shapes, if it has one.
    pub fn normal_form(&self) -> Result<Option<CanonicalSchema>, SchemaError> {
        match self.normalise(&self.root) {
            Some(form) if form.kind() == CanonicalKind::False => Err(self.contradiction()),
            form => Ok(form),
        }
    }

    /// The normal form of a schema that admits more than this one.
    pub fn looser_form(&self) -> Option<CanonicalSchema> {
        let mut root = self.root.clone();
        LOOSENINGS.into_iter().find_map(|dropped| {
            let places: Vec<String> = subschemas(&root).into_iter().map(|(at, _)| at).collect();
            for at in places.iter().rev() {
                let Some(Value::Object(keywords)) = root.pointer_mut(at) else { continue };
                if let Some(choices) = keywords.remove("oneOf") {
                    keywords.entry("anyOf").or_insert(choices);
                }
                keywords.retain(|keyword, _| !dropped.contains(&keyword.as_str()));
            }
            self.normalise(&root)
        })
    }

    /// The keys of each `properties`, in the order that the normal form forgets.
    pub fn key_orders(&self) -> Vec<Vec<String>> {
        let keys = |(_, schema): (_, &Value)| Some(schema.get("properties")?.as_object()?.keys().cloned().collect());
        subschemas(&self.root).into_iter().filter_map(keys).collect()
    }

    fn options(&self) -> canonical::CanonicalizeOptions<'static> {
        canonical::options().offline().with_draft(self.draft).should_validate_formats(true)
    }

    fn normalise(&self, root: &Value) -> Option<CanonicalSchema> {
        self.options().canonicalize(root).ok().filter(|form| form.kind() != CanonicalKind::Raw)
    }

    /// Names the innermost part that admits nothing.
    fn contradiction(&self) -> SchemaError {
        let faults = self.options().prepare(&self.root).and_then(|document| document.unsatisfiable());
        let places = faults.into_iter().flatten().filter(|(_, reason)| *reason != UnsatisfiableReason::Literal);
        let at = places.map(|(at, _)| at).max_by_key(String::len).unwrap_or_default();
        SchemaError::Unsatisfiable { at, cause: "its keywords rule each other out".to_owned() }
    }
}

/// Comes before anything that recurses over a schema, cloning included.
pub fn refuse_oversize(root: &Value) -> Result<(), SchemaError> {
    fn visit(value: &Value, depth: usize, count: &mut usize) -> Result<(), SchemaError> {
        *count += 1;
        if *count > MAX_VALUES {
            return Err(SchemaError::TooLarge);
        }
        if depth > MAX_NESTING {
            return Err(SchemaError::TooDeep { at: String::new() });
        }
        members("", value).into_iter().try_for_each(|(step, inner)| match visit(inner, depth + 1, count) {
            Err(SchemaError::TooDeep { at }) => Err(SchemaError::TooDeep { at: shorten(&(step + &at)) }),
            other => other,
        })
    }
    visit(root, 0, &mut 0)
}

/// Such bounds are a slip even where the value is optional, so they are reported rather than worked around.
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

fn is_about_a_reference(error: &ValidationError) -> bool {
    matches!(error.kind(), ValidationErrorKind::Referencing(_))
}

fn explain(root: &Value, error: &ValidationError) -> SchemaError {
    let cause = error.to_string();
    // The validator says which reference failed, but not where it stands.
    let blame = |(at, schema): (String, &Value)| {
        let target = schema.get("$ref")?.as_str()?.to_owned();
        match target.split_once('#').unwrap_or((&target, "")) {
            ("", place) if root.pointer(place).is_none() && cause.contains(place) => {
                Some(SchemaError::Dangling { at, target })
            }
            (file, _) if !file.is_empty() && cause.contains(file.trim_start_matches(['.', '/'])) => {
                Some(SchemaError::Remote { at, target })
            }
            _ => None,
        }
    };
    let culprit = subschemas(root).into_iter().filter(|_| is_about_a_reference(error)).find_map(blame);
    culprit.unwrap_or_else(|| SchemaError::Invalid { at: error.instance_path().to_string(), cause: shorten(&cause) })
}

/// Every schema in the document with its pointer, outer ones first.
fn subschemas(root: &Value) -> Vec<(String, &Value)> {
    let mut found = vec![(String::new(), root)];
    let mut next = 0;
    while let Some((at, schema)) = found.get(next).cloned() {
        found.extend(HOLDERS.iter().chain(MAPS).flat_map(|keyword| held(&at, schema, keyword)));
        next += 1;
    }
    found
}

/// The schemas under one keyword of the schema at `at`, with their pointers.
pub fn held<'a>(at: &str, schema: &'a Value, keyword: &str) -> Vec<(String, &'a Value)> {
    let Some(value) = schema.get(keyword) else { return Vec::new() };
    let at = format!("{at}/{keyword}");
    if value.is_array() || MAPS.contains(&keyword) { members(&at, value) } else { vec![(at, value)] }
}

fn members<'a>(at: &str, value: &'a Value) -> Vec<(String, &'a Value)> {
    let step = |key: &str| format!("{at}/{}", key.replace('~', "~0").replace('/', "~1"));
    match value {
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (format!("{at}/{index}"), item)).collect(),
        Value::Object(entries) => entries.iter().map(|(key, value)| (step(key), value)).collect(),
        _ => Vec::new(),
    }
}
