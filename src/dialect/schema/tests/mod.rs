mod corpus;

use serde_json::Value;

use super::*;
use crate::testing::matcher::Matcher;

fn grammar(schema: &Schema, notation: Notation) -> Result<(String, bool), SchemaError> {
    let mut rules = Rules::default();
    let compiled = schema.compile(&mut rules, &notation)?;
    rules.define("root", compiled.expr);
    Ok((rules.to_string(), compiled.exact))
}
