//! Fuzzes the schema compiler with schemas whose keywords and values have been mixed up.

use std::sync::Arc;

use fastrand::Rng;

use super::*;
use crate::grammar::{Grammar, Matcher};
use crate::schema::walk::subschemas;
use claw_testing::fuzz::{fuzz, mutated_text};

const KEYWORDS: &str = "type enum const format pattern multipleOf minimum exclusiveMaximum minLength maxLength \
    minItems maxItems minProperties maxProperties uniqueItems items prefixItems contains properties \
    patternProperties required additionalProperties propertyNames dependentRequired dependentSchemas \
    unevaluatedProperties unevaluatedItems allOf anyOf oneOf not if then else $ref $defs $schema $id";

fn odd_value(random: &mut Rng) -> Value {
    let numbers = json!([0, -1, 1e-300, 0.1, 1999, 2001, 1e308, -1e308, u64::MAX, i64::MIN, 7919]);
    let texts = json!(["#", "#/properties/a", "#/items", "object", "date-time", "email", "", "\0", ["a", "\""]]);
    match random.u8(..6) {
        0 => random.choice(numbers.as_array().unwrap()).unwrap().clone(),
        1 => random.choice(texts.as_array().unwrap()).unwrap().clone(),
        2 => mutated_text(r"^(?:[a-f\d]{2,8}|\p{L}+?)(\.[^\s\]]*){0,3}\b$", random).into(),
        3 => json!([random::schema(random, 1), random::schema(random, 0)]),
        4 => random::value(random, 2),
        _ => random::schema(random, 1),
    }
}

struct ShownOnPanic<'a>(&'a Value);

impl Drop for ShownOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the schema is {}", self.0);
        }
    }
}

#[test]
fn fuzzed_schemas_are_refused_or_give_a_grammar_that_can_be_followed() {
    let (keywords, mut compiled) = (KEYWORDS.split_whitespace().collect::<Vec<_>>(), 0);
    fuzz(400, |random| {
        let mut written = random::schema(random, 2);
        for _ in 0..random.usize(1..4) {
            let (at, _) = random.choice(subschemas(&written)).unwrap();
            if let Some(Value::Object(schema)) = written.pointer_mut(&at) {
                schema.insert(random.choice(&keywords).unwrap().to_string(), odd_value(random));
            }
        }
        let _shown = ShownOnPanic(&written);
        let loaded = if random.bool() { Schema::new(&written) } else { Schema::arguments(&written) };
        let Ok(schema) = loaded else { return };
        let value = random::value(random, 2).to_string();
        let Ok((gbnf, exact)) = grammar(&schema, Notation::Json) else { return };
        let mut matcher = Matcher::new(Arc::new(Grammar::parse(&gbnf).expect(&gbnf)));
        let is_admitted = matcher.after(matcher.start(), &value).is_some_and(|state| matcher.may_end(state));
        assert!(schema.check(&value).is_ok() || !(exact && is_admitted), "{written} admits {value}");
        compiled += 1;
    });
    assert!(compiled > 50, "{compiled}");
}

#[test]
fn a_schema_on_which_the_normal_form_panics_is_loosened() {
    let schema = Schema::new(&json!({"type": ["integer", "null"], "maximum": -549, "multipleOf": 1e308})).unwrap();
    assert!(schema.check("null").is_ok() && schema.check("-550").is_err());
    assert!(grammar(&schema, Notation::Json).is_ok());
}
