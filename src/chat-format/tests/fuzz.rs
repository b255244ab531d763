//! Fuzzes each wire format's parser, and the parser of GBNF.

use super::*;
use crate::gbnf::JSON;
use crate::grammar;
use claw_testing::fuzz::{fuzz, mutated_text};

#[test]
fn fuzzed_replies_give_only_valid_calls_however_they_are_cut() {
    let requests = [request(), Request { think: true, single_call: true, stop: vec!["12".into()], ..request() }];
    let shapes = FORMATS.map(|format| requests.each_ref().map(|request| shape(format, request)));
    let calls = [("read", json!({"path": "a \"b\".txt", "limit": 12})), ("multiply", json!({"a": 6, "b": -7}))];
    fuzz(3000, |random| {
        let index = random.usize(..FORMATS.len());
        let (format, shape) = (FORMATS[index], random.choice(&shapes[index]).unwrap());
        let lead = random.choice(["", "", "Let me see.\n", "<think>Hm.</think>\n", "<think>", "```json\n"]).unwrap();
        let script = mutated_text(&format!("{lead}{}", written(format, &calls[..random.usize(1..3)])), random);
        let (split, is_cut) = (script.floor_char_boundary(random.usize(..=script.len())), random.u8(..4) == 0);
        let outcome = read_chunks(shape, [&script[..split], &script[split..]], is_cut);
        assert_eq!(outcome.calls, read_chunks(shape, characters(&script), is_cut).calls, "{format:?} {script:?}");
        for (name, arguments) in outcome.calls {
            assert_eq!(shape.tool(&name).unwrap().schema.check(&arguments.to_string()), Ok(()), "{script:?}");
        }
    });
}

#[test]
fn fuzzed_grammars_are_refused_or_can_be_followed() {
    let (sample, mut passed) = (format!("root ::= value\n{JSON}"), 0);
    fuzz(500, |random| {
        let gbnf = mutated_text(&sample, random);
        if grammar::check(&gbnf).is_ok() {
            let mut matcher = grammar::Matcher::new(Arc::new(grammar::Grammar::parse(&gbnf).unwrap()));
            passed += usize::from(matcher.after(matcher.start(), r#"{"a": [1.5e3, "é\n", null]}"#).is_some());
        }
    });
    assert!(passed > 10, "{passed}");
}
