//! Tests on real schemas, with instances that are known to be valid or invalid.

use std::time::Instant;

use super::*;

#[derive(serde::Deserialize)]
struct Row {
    id: String,
    schema: Value,
    valid: Vec<Value>,
    invalid: Vec<Value>,
}

fn rows() -> Vec<Row> {
    let text = std::fs::read_to_string(claw_testing::shared("schemas/real.jsonl")).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
#[ignore = "reads ../shared"]
fn nine_in_ten_shared_schemas_pass_by_grammar_alone() {
    let rows = rows();
    let (mut passed, mut exact_ones, mut caught, mut narrower, mut refused) = (0, 0, 0, 0, 0);
    let mut times = Vec::new();
    for row in &rows {
        let start = Instant::now();
        let compiled = Schema::new(&row.schema).and_then(|schema| Ok((grammar(&schema, Notation::Json)?, schema)));
        times.push(start.elapsed());
        let Ok(((gbnf, exact), schema)) = compiled.inspect_err(|error| println!("{}: refused: {error}", row.id)) else {
            refused += 1;
            continue;
        };
        let matcher = Matcher::new(&gbnf);
        let texts = |values: &[Value]| values.iter().map(Value::to_string).collect::<Vec<_>>();
        for text in texts(&row.valid) {
            assert_eq!(schema.check(&text), Ok(()), "{}", row.id);
        }
        let admitted: Vec<String> = texts(&row.invalid).into_iter().filter(|text| matcher.accepts(text)).collect();
        for text in &admitted {
            assert!(!exact, "{}: an exact grammar admits {text}", row.id);
            println!("{}: caught by the check: {}", row.id, schema.check(text).expect_err(&row.id));
        }
        if let Some(text) = texts(&row.valid).iter().find(|text| !matcher.accepts(text)) {
            println!("{}: the grammar rejects {text:.300}", row.id);
            narrower += 1;
        } else if admitted.is_empty() {
            passed += 1;
        } else {
            caught += 1;
        }
        exact_ones += usize::from(exact);
    }
    times.sort();
    println!(
        "{} schemas: {passed} pass by grammar alone, {caught} need the check, {narrower} reject a valid instance, \
         {refused} are refused; {exact_ones} are exact. Compiling: median {:.1?}, 99th percentile {:.1?}",
        rows.len(),
        times[times.len() / 2],
        times[times.len() * 99 / 100],
    );
    assert!(passed * 10 >= rows.len() * 9);
}

#[test]
#[ignore = "reads ../shared"]
fn exact_grammars_of_shared_schemas_admit_only_valid_arguments_in_every_notation() {
    let (mut tools, mut exact, mut finished) = (0, [0; 4], 0);
    for row in rows() {
        let Ok(schema) = Schema::arguments(&row.schema) else { continue };
        tools += 1;
        for (notation, exact) in NOTATIONS.into_iter().zip(&mut exact) {
            *exact += usize::from(grammar(&schema, notation).expect(&row.id).1);
            finished += explore(&schema, notation, 3, &row.id);
        }
    }
    println!(
        "{tools} schemas describe objects; exact in JSON, Gemma, XML and GLM: {exact:?}; {finished} walks finished"
    );
    assert!(finished > tools * 4);
}
