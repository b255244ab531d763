//! Compiles JSON Schema to GBNF, and checks afterwards what a grammar cannot express.
//!
//! The jsonschema crate resolves references and folds `allOf`, `oneOf`, `not` and conditions into a union of plain
//! shapes. The compiler writes rules for those shapes, and notes whenever it has to admit more than they do.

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
mod notation;
mod numbers;
mod objects;
mod patterns;
mod shape;
mod strings;
mod tagged;
#[cfg(test)]
mod tests;

use jsonschema::Validator;
use jsonschema::canonical::Containment;
use serde_json::{Value, json};

use self::document::Document;
pub use self::error::SchemaError;
pub use self::notation::Notation;
use self::shape::{Shape, Union};
use super::gbnf::{Expr, Rules};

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
    /// A schema with its standard meaning.
    pub fn new(schema: &Value) -> Result<Self, SchemaError> {
        document::refuse_oversize(schema)?;
        Ok(Self::from_document(Document::read(schema.clone())?)?.0)
    }

    /// A tool's parameters: always an object, with only the declared keys unless the schema allows others.
    pub fn arguments(parameters: &Value) -> Result<Self, SchemaError> {
        document::refuse_oversize(parameters)?;
        let no_keys = json!({"properties": {}});
        let parameters = if parameters.is_null() || *parameters == json!({}) { &no_keys } else { parameters };
        let (mut schema, closed_form) = Self::from_document(Document::read(closing::close(parameters))?)?;

        // A value that fits one closed branch of a `oneOf` may fit two of them as they were written.
        if parameters.to_string().contains("\"oneOf\":") {
            let written = Document::read(parameters.clone())?;
            let forms = written.normal_form()?.zip(closed_form);
            schema.root.exact &=
                forms.is_some_and(|(written, closed)| matches!(written.covers(&closed), Ok(Containment::Yes)));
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

    /// Adds the rules for this schema's values. After an error, `rules` is still sound.
    pub fn compile(&self, rules: &mut Rules, notation: &Notation) -> Result<Compiled, SchemaError> {
        compiler::compile(self, rules, *notation)
    }

    /// Whether `json_text` is a value of this schema; if not, a short reason that a model can act on.
    pub fn check(&self, json_text: &str) -> Result<(), String> {
        let value = check::parse(json_text)?;
        if self.must_be_object && !value.is_object() {
            return Err("the arguments must be a JSON object".to_owned());
        }
        self.validators.iter().try_for_each(|validator| check::validate(validator, &value))
    }

    fn from_document(document: Document) -> Result<(Self, shape::Form), SchemaError> {
        let form = document.normal_form()?;
        let root = match form {
            Some(_) => Union::of(&form),
            None => Union { exact: false, ..Union::of(&document.looser_form()) },
        };
        let key_orders = document.key_orders();
        Ok((Self { validators: vec![document.validator], root, key_orders, must_be_object: false }, form))
    }
}
