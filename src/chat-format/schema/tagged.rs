//! Compiles and parses arguments between tags, where only the schema distinguishes the string `42` from the number.

use jsonschema::canonical::CanonicalSchema;
use serde_json::Value;

use super::compiler::{Compiler, choice};
use super::notation::Quotes;
use super::objects::Keys;
use super::shape::{Shape, Union};
use super::{Schema, check, literals};
use crate::gbnf::Expr;

/// Python's spellings of the JSON constants, which is how templates print them.
const PYTHON: [(&str, Value); 3] = [("True", Value::Bool(true)), ("False", Value::Bool(false)), ("None", Value::Null)];

impl Compiler<'_> {
    /// Matches a value followed by its closing tag, `close`.
    pub fn tagged_value(&mut self, hint: &str, shapes: &[Shape], close: &'static str) -> Option<Expr> {
        let quotes = Quotes::Raw { open: "", close };
        if shapes.contains(&Shape::String(None)) {
            // Arbitrary text covers every other value too. It is parsed as another type only where that is valid.
            return self.string(hint, None, quotes);
        }
        let (mut choices, mut words, mut json) = (Vec::new(), Vec::new(), Vec::new());
        for shape in shapes {
            match shape {
                Shape::String(view) => choices.extend(self.string(hint, view.as_ref(), quotes)),
                Shape::Literal(Value::String(text)) => words.push(self.quote(text, quotes)),
                _ => json.push(shape.clone()),
            }
        }
        let python = PYTHON.into_iter().filter(|(_, value)| json.contains(&Shape::Literal(value.clone())));
        words.extend(python.map(|(word, _)| format!("{word}{close}")));
        choices.extend(self.shapes(hint, &json).map(|value| Expr::seq([value, Expr::text(close)])));
        choice(choices.into_iter().chain(literals::one_word_of(words)))
    }
}

impl Schema {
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
