//! Compiles and parses arguments between tags, where only the schema distinguishes the string `42` from the number.

use serde_json::Value;

use super::compiler::Compiler;
use super::notation::{Quotes, choice};
use super::shape::Shape;
use super::{literals, strings};
use crate::gbnf::Expr;

/// Python's spellings of the JSON constants, which is how templates print them.
pub(super) const PYTHON: [(&str, Value); 3] =
    [("True", Value::Bool(true)), ("False", Value::Bool(false)), ("None", Value::Null)];

/// Matches `json`, or Python's spelling of any constant among `shapes`.
pub fn or_python(json: Expr, shapes: &[Shape]) -> Expr {
    let constants = PYTHON.into_iter().filter(|(_, value)| shapes.contains(&Shape::Literal(value.clone())));
    Expr::one_of(constants.map(|(word, _)| Expr::text(word)).chain([json]))
}

/// Matches a value followed by its closing tag, `close`.
pub fn tagged_value(compiler: &mut Compiler, hint: &str, shapes: &[Shape], close: &'static str) -> Option<Expr> {
    let quotes = Quotes::Raw { open: "", close };
    if shapes.contains(&Shape::String(None)) {
        // Arbitrary text covers every other value too. It is parsed as another type only where that is valid.
        return strings::string(compiler, hint, None, quotes);
    }
    let (mut choices, mut words, mut json) = (Vec::new(), Vec::new(), Vec::new());
    for shape in shapes {
        match shape {
            Shape::String(view) => choices.extend(strings::string(compiler, hint, view.as_ref(), quotes)),
            Shape::Literal(Value::String(text)) => words.push(literals::quote(compiler, text, quotes)),
            _ => json.push(shape.clone()),
        }
    }
    let python = PYTHON.into_iter().filter(|(_, value)| json.contains(&Shape::Literal(value.clone())));
    words.extend(python.map(|(word, _)| format!("{word}{close}")));
    choices.extend(compiler.shapes(hint, &json).map(|value| Expr::seq([value, Expr::text(close)])));
    choice(choices.into_iter().chain(literals::one_word_of(words)))
}
