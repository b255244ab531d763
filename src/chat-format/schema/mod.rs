//! Compiles JSON Schema to GBNF, and validates the output afterwards for what a grammar cannot express.
//!
//! The jsonschema crate resolves references and folds `allOf`, `oneOf`, `not` and conditions into a union of plain
//! shapes. The compiler generates rules for those shapes, and marks the result as inexact whenever the rules admit more
//! than the shapes do.

mod arrays;
mod check;
mod closing;
mod compiler;
mod dfa;
mod document;
mod error;
mod formats;
mod literals;
mod members;
mod normal;
mod notation;
mod numbers;
mod objects;
mod patterns;
mod shape;
mod strings;
mod tagged;
#[cfg(test)]
pub(super) mod tests;
pub mod trial;
mod walk;

use jsonschema::Validator;
use jsonschema::canonical::{CanonicalSchema, Containment};
use serde_json::{Value, json};

pub use self::closing::close_if_safe;
use self::document::Document;
pub use self::error::SchemaError;
pub use self::notation::Notation;
use self::shape::{Form, Shape, Union};
use super::gbnf::Rules;
pub use compiler::Compiled;
use objects::Keys;
use tagged::PYTHON;
use trial::Source;

/// A JSON Schema that can be compiled to grammar rules and can validate a value.
#[derive(Debug)]
pub struct Schema {
    validators: Vec<Validator>,
    root: Union,
    key_orders: Vec<Vec<String>>,
    must_be_object: bool,
    /// The schema as it was written, if values have to be checked against it in a child process.
    costly_source: Option<Source>,
}

impl Schema {
    /// Loads a schema with its standard JSON Schema meaning.
    pub fn new(schema: &Value) -> Result<Self, SchemaError> {
        document::refuse_oversize(schema)?;
        let document = Document::read(schema)?;
        let form = normal::normal_form(&document)?;
        Ok(Self::assemble(document, &form, Source::Answer(schema.clone())))
    }

    /// Loads a tool's parameter schema. The value must be an object, and may have only the declared keys unless the
    /// schema explicitly allows others.
    pub fn arguments(parameters: &Value) -> Result<Self, SchemaError> {
        document::refuse_oversize(parameters)?;
        let no_keys = json!({"properties": {}});
        let parameters = if parameters.is_null() || *parameters == json!({}) { &no_keys } else { parameters };
        let closed = Document::read(&closing::close(parameters))?;
        let closed_form = normal::normal_form(&closed)?;
        // A value that fits one closed branch of a `oneOf` may fit two of them as they were written.
        let written = closed.has_negation().then(|| Document::read(parameters)).transpose()?;
        let mut schema = Self::assemble(closed, &closed_form, Source::Arguments(parameters.clone()));
        if let Some(written) = written {
            let cover =
                normal::normal_form(&written)?.zip(closed_form).map(|(written, closed)| written.covers(&closed));
            schema.root.exact &= matches!(cover, Some(Ok(Containment::Yes)));
            schema.validators.push(written.validator);
        }
        schema.must_be_object = true;
        schema.root.shapes.retain(Shape::is_object);
        if schema.root.shapes.is_empty() {
            let cause = "a tool's parameters must have the type \"object\"".to_owned();
            return Err(SchemaError::Invalid { at: String::new(), cause });
        }
        Ok(schema)
    }

    /// Adds the grammar rules for this schema's values. `rules` remains valid after an error.
    pub fn compile(&self, rules: &mut Rules, notation: &Notation) -> Result<Compiled, SchemaError> {
        compiler::compile(&self.root, &self.key_orders, rules, *notation)
    }

    /// Validates `json_text` against this schema. The error is a short reason that a model can act on.
    pub fn check(&self, json_text: &str) -> Result<(), String> {
        let value = check::parse(json_text)?;
        if self.must_be_object && !value.is_object() {
            return Err("the arguments must be a JSON object".to_owned());
        }
        self.validators.iter().try_for_each(|validator| check::validate(validator, &value))
    }

    fn assemble(document: Document, form: &Form, source: Source) -> Self {
        let root = match form {
            Some(_) => Union::of(form),
            None => Union { exact: false, ..Union::of(&normal::looser_form(&document)) },
        };
        let key_orders = document.key_orders();
        Self {
            validators: vec![document.validator],
            root,
            key_orders,
            must_be_object: false,
            costly_source: source.if_costly(),
        }
    }

    /// Whether the argument `key` is always a string.
    pub fn is_text(&self, key: &str) -> bool {
        let shapes: Vec<Shape> = self.argument(key).into_iter().flat_map(|(shapes, _)| shapes).collect();
        !shapes.is_empty() && shapes.iter().all(Shape::is_string)
    }

    /// Parses the raw text of a tagged argument. If it is valid both as a string and as another type, the other type
    /// wins.
    pub fn read_argument(&self, key: &str, raw: &str) -> Value {
        let python = PYTHON.into_iter().find(|(word, _)| *word == raw.trim()).map(|(_, value)| value);
        let Some(value) = python.or_else(|| check::parse(raw).ok()) else { return raw.into() };
        let branches = self.argument(key);
        let may_be_text = branches.iter().flat_map(|(shapes, _)| shapes).any(Shape::is_string);
        let fits = |(shapes, form): &(Vec<Shape>, Option<CanonicalSchema>)| match form {
            _ if shapes.iter().all(Shape::is_string) => false,
            // Only the kind of an array or an object counts, since checking what it holds may take long.
            Some(_) if value.is_array() || value.is_object() => shapes.iter().any(|shape| match shape {
                Shape::Literal(literal) => *literal == value,
                Shape::Array(_) => value.is_array(),
                Shape::Object(_) => value.is_object(),
                _ => false,
            }),
            Some(form) => {
                let options = jsonschema::options().offline().should_validate_formats(true);
                options.build(&form.to_json_schema()).is_ok_and(|validator| validator.is_valid(&value))
            }
            None => true,
        };
        let is_text = may_be_text && (value.is_string() || raw.trim() != raw || !branches.iter().any(fits));
        if is_text { raw.into() } else { value }
    }

    /// Returns the shapes and the schema that each branch of this schema allows for `key`.
    fn argument(&self, key: &str) -> Vec<(Vec<Shape>, Option<CanonicalSchema>)> {
        let branch = |shape: &Shape| {
            let form = match shape {
                Shape::Literal(object) => return Some((vec![Shape::Literal(object.get(key)?.clone())], None)),
                Shape::Object(Some(view)) if !may_have(&Union::of(&view.property_names), key) => return None,
                Shape::Object(Some(view)) => Keys::of(view).value_of(key).0,
                Shape::Object(None) => None,
                _ => return None,
            };
            Some((Union::of(&form).shapes, form))
        };
        self.root.shapes.iter().filter_map(branch).collect()
    }
}

fn may_have(names: &Union, key: &str) -> bool {
    names
        .shapes
        .iter()
        .any(|name| matches!(name, Shape::String(_)) || matches!(name, Shape::Literal(name) if name == key))
}
