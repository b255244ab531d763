mod cases;
mod corpus;
mod fuzz;
mod random;
pub mod texts;

use serde_json::{Value, json};

use super::*;
use crate::matcher::Matcher;

const XML: Notation =
    Notation::Tagged { before_key: "<parameter=", before_value: ">\n", after_value: "\n</parameter>\n" };
const GLM: Notation =
    Notation::Tagged { before_key: "<arg_key>", before_value: "</arg_key><arg_value>", after_value: "</arg_value>" };
const NOTATIONS: [Notation; 4] = [Notation::Json, Notation::Gemma, XML, GLM];

/// Compiles `schema`, and returns the GBNF text and whether it is exact.
fn grammar(schema: &Schema, notation: Notation) -> Result<(String, bool), SchemaError> {
    let mut rules = Rules::default();
    let compiled = schema.compile(&mut rules, &notation)?;
    rules.define("root", compiled.expr);
    Ok((rules.to_string(), compiled.exact))
}

/// Samples random texts from the grammar and, if it is exact, asserts that each is valid. Returns how many walks
/// finished.
fn explore(schema: &Schema, notation: Notation, walks: u64, label: &dyn std::fmt::Display) -> usize {
    let Ok((gbnf, exact)) = grammar(schema, notation) else { return 0 };
    let matcher = Matcher::new(&gbnf);
    let texts: Vec<String> = (0..walks).filter_map(|seed| matcher.sample(seed, 400)).collect();
    for text in texts.iter().filter(|_| exact) {
        assert_eq!(schema.check(&texts::read(text, schema, notation)), Ok(()), "{label} admits {text:?}");
    }
    texts.len()
}
