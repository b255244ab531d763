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
mod walk;

use jsonschema::Validator;
use jsonschema::canonical::Containment;
use serde_json::{Value, json};

pub use self::closing::close_if_safe;
use self::document::Document;
pub use self::error::SchemaError;
pub use self::notation::Notation;
use self::shape::{Form, Shape, Union};
use super::gbnf::{Expr, Rules};

/// A JSON Schema that can be compiled to grammar rules and can validate a value.
#[derive(Debug)]
pub struct Schema {
    validators: Vec<Validator>,
    root: Union,
    key_orders: Vec<Vec<String>>,
    must_be_object: bool,
}

#[derive(Debug, Clone)]
pub struct Compiled {
    pub expr: Expr,
    /// Whether every text that `expr` admits passes [`Schema::check`].
    pub exact: bool,
}

impl Schema {
    /// Loads a schema with its standard JSON Schema meaning.
    pub fn new(schema: &Value) -> Result<Self, SchemaError> {
        document::refuse_oversize(schema)?;
        let document = Document::read(schema)?;
        let form = document.normal_form()?;
        Ok(Self::assemble(document, &form))
    }

    /// Loads a tool's parameter schema. The value must be an object, and may have only the declared keys unless the
    /// schema explicitly allows others.
    pub fn arguments(parameters: &Value) -> Result<Self, SchemaError> {
        document::refuse_oversize(parameters)?;
        let no_keys = json!({"properties": {}});
        let parameters = if parameters.is_null() || *parameters == json!({}) { &no_keys } else { parameters };
        let closed = Document::read(&closing::close(parameters))?;
        let closed_form = closed.normal_form()?;
        // A value that fits one closed branch of a `oneOf` may fit two of them as they were written.
        let written = closed.has_negation().then(|| Document::read(parameters)).transpose()?;
        let mut schema = Self::assemble(closed, &closed_form);
        if let Some(written) = written {
            let cover = written.normal_form()?.zip(closed_form).map(|(written, closed)| written.covers(&closed));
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
        compiler::compile(self, rules, *notation)
    }

    /// Validates `json_text` against this schema. The error is a short reason that a model can act on.
    pub fn check(&self, json_text: &str) -> Result<(), String> {
        let value = check::parse(json_text)?;
        if self.must_be_object && !value.is_object() {
            return Err("the arguments must be a JSON object".to_owned());
        }
        self.validators.iter().try_for_each(|validator| check::validate(validator, &value))
    }

    fn assemble(document: Document, form: &Form) -> Self {
        let root = match form {
            Some(_) => Union::of(form),
            None => Union { exact: false, ..Union::of(&document.looser_form()) },
        };
        let key_orders = document.key_orders();
        Self { validators: vec![document.validator], root, key_orders, must_be_object: false }
    }
}
