//! Property tests that compare grammars with the validator on random schemas and values.

use fastrand::Rng;

use super::*;

const ROUNDS: u64 = 600;
const KEYS: [&str; 4] = ["a", "b", "ab", "ж"];

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

fn some_keys(random: &mut Rng) -> Vec<&'static str> {
    KEYS.into_iter().filter(|_| random.bool()).collect()
}

fn number(random: &mut Rng) -> Value {
    let magnitude = pick(random, &[3, 12, 1200]);
    let whole = random.i64(-magnitude..=magnitude);
    match pick(random, &[1, 1, 10, 1000]) {
        scale if whole % scale == 0 => json!(whole / scale),
        scale => json!(whole as f64 / scale as f64),
    }
}

pub fn value(random: &mut Rng, depth: usize) -> Value {
    match random.usize(..if depth == 0 { 4 } else { 6 }) {
        0 => pick(random, &[json!(null), json!(true), json!(false)]),
        1 | 2 => number(random),
        3 => json!(pick(random, &["", "a", "ab", "b\n", "ж\"", "2024-02-29", "abab"])),
        4 => (0..random.usize(..4)).map(|_| value(random, depth - 1)).collect(),
        _ => some_keys(random).into_iter().map(|key| (key, value(random, depth - 1))).collect(),
    }
}

/// Builds a schema of the type `kind` with a random subset of `keywords`.
fn typed(random: &mut Rng, kind: &str, keywords: Value) -> Value {
    let mut schema: Value = keywords.as_object().unwrap().clone().into_iter().filter(|_| random.u8(..3) == 0).collect();
    schema["type"] = if random.u8(..6) == 0 { json!([kind, "null"]) } else { json!(kind) };
    schema
}

fn object(random: &mut Rng, depth: usize) -> Value {
    let keywords = json!({
        "required": [pick(random, &KEYS[..2]), pick(random, &KEYS[2..])],
        pick(random, &["minProperties", "maxProperties"]): random.usize(..4),
        "additionalProperties": if random.bool() { json!(false) } else { schema(random, 0) },
    });
    let mut object = typed(random, "object", keywords);
    object["properties"] = some_keys(random).into_iter().map(|key| (key, schema(random, depth))).collect();
    match random.u8(..16) {
        0 => object["patternProperties"] = json!({"^a": schema(random, 0), "b$": schema(random, 0)}),
        1 => object["propertyNames"] = json!({"maxLength": 1}),
        2 => object["dependentRequired"] = json!({"a": ["b"]}),
        _ => {}
    }
    object
}

pub fn schema(random: &mut Rng, depth: usize) -> Value {
    let inner = |random: &mut Rng| schema(random, depth - 1);
    let keywords = match random.usize(..if depth == 0 { 5 } else { 11 }) {
        0 | 1 => {
            let bounds = json!({
                pick(random, &["minimum", "exclusiveMinimum"]): number(random),
                pick(random, &["maximum", "exclusiveMaximum"]): number(random),
                "multipleOf": pick(random, &[json!(2), json!(7), json!(0.5)]),
            });
            (pick(random, &["integer", "number"]), bounds)
        }
        2 | 3 => {
            let pattern = pick(random, &["^a", "b", "^(ab)*$", "^[^a]+$", r"^\d+$", r"\bb"]);
            let rule = if random.u8(..4) == 0 { ("format", "date") } else { ("pattern", pattern) };
            ("string", json!({"minLength": random.usize(..3), "maxLength": random.usize(2..12), rule.0: rule.1}))
        }
        4 => return json!({"enum": [value(random, 1), value(random, 0), value(random, 0)]}),
        5 | 6 => {
            let counts = json!({
                "minItems": random.usize(..3), "maxItems": random.usize(2..4),
                "prefixItems": [inner(random), inner(random)], "uniqueItems": random.bool(),
            });
            let mut array = typed(random, "array", counts);
            array["items"] = inner(random);
            return array;
        }
        7 => return object(random, depth - 1),
        8 => return json!({pick(random, &["anyOf", "oneOf", "allOf"]): [inner(random), inner(random)]}),
        9 => return json!({pick(random, &["anyOf", "oneOf", "allOf"]): [object(random, 0), object(random, 0)]}),
        _ => {
            // The standard gives no meaning to a schema that refers to itself for the same value.
            let nested = json!({"type": "array", "items": {"$ref": "#"}});
            let rare = [nested, json!({"not": inner(random)}), json!(true), json!({"type": "boolean"})];
            return pick(random, &rare);
        }
    };
    typed(random, keywords.0, keywords.1)
}

#[test]
fn what_an_exact_grammar_admits_passes_the_check_in_every_notation() {
    let mut finished = 0;
    for seed in 0..ROUNDS {
        let parameters = object(&mut Rng::with_seed(seed), 2);
        let Ok(schema) = Schema::arguments(&parameters) else { continue };
        finished += explore(&schema, Notation::Python, 3, &parameters);
        finished += NOTATIONS.map(|notation| explore(&schema, notation, 3, &parameters)).iter().sum::<usize>();
    }
    assert!(finished > 4 * ROUNDS as usize, "{finished}");
}

#[test]
fn a_grammar_admits_every_valid_value_and_an_exact_one_no_other() {
    let mut valid = 0;
    for seed in 0..3 * ROUNDS {
        let mut random = Rng::with_seed(seed);
        let written = schema(&mut random, 2);
        let Ok(schema) = Schema::new(&written) else { continue };
        for notation in [Notation::Json, Notation::Gemma] {
            let compiled = grammar(&schema, notation).map(|(gbnf, exact)| (Matcher::new(&gbnf), exact));
            for value in (0..40).map(|_| value(&mut random, 2)) {
                let is_valid = schema.check(&value.to_string()).is_ok();
                let text = texts::write(&value, notation);
                match &compiled {
                    Ok((matcher, exact)) if is_valid || *exact => {
                        assert_eq!(matcher.accepts(&text), is_valid, "{written} on {text}");
                    }
                    _ => assert!(!is_valid, "{written} is refused although {text} fits"),
                }
                valid += usize::from(is_valid);
            }
        }
    }
    assert!(valid > 10 * ROUNDS as usize, "{valid}");
}

#[test]
fn bounds_hold_to_the_last_digit() {
    let mut random = Rng::with_seed(3);
    for _ in 0..ROUNDS / 2 {
        let [low, high] = [number(&mut random), number(&mut random)];
        let written = json!({
            "type": pick(&mut random, &["integer", "number"]),
            pick(&mut random, &["minimum", "exclusiveMinimum"]): low,
            pick(&mut random, &["maximum", "exclusiveMaximum"]): high,
        });
        let Ok(schema) = Schema::new(&written) else { continue };
        let (gbnf, exact) = grammar(&schema, Notation::Json).unwrap();
        assert!(exact, "{written}");
        let matcher = Matcher::new(&gbnf);
        let near = [&low, &high].map(|bound| bound.as_f64().unwrap());
        let near = near.into_iter().flat_map(|bound| [bound - 1.0, bound - 1e-9, bound, bound + 1e-9, bound + 1.0]);
        for text in near.map(|number| number.to_string()).chain((0..30).map(|_| number(&mut random).to_string())) {
            assert_eq!(matcher.accepts(&text), schema.check(&text).is_ok(), "{written} on {text}");
        }
        assert_eq!(explore(&schema, Notation::Json, 10, &written), 10);
    }
}
