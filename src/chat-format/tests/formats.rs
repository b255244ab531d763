//! Seeded property tests that check each format's grammar against its parser.

use fastrand::Rng;

use super::*;
use claw_chat::ToolChoice;

/// Fragments of every format's punctuation, from which texts are built that are likely to trip a parser.
const PIECES: &str = "a|ж|🙂|\"|\\|{|}|[|]|,|:|<|>|42|null|read|path|(|)|=|'|```|<think>|</think>|</tool_call>|\n|\t| ";

fn text(random: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..random.usize(..=most)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

fn chunks<'a>(random: &mut Rng, text: &'a str) -> Vec<&'a str> {
    text.split_inclusive(|_| random.u8(..4) == 0).collect()
}

fn rich_request(tool_choice: ToolChoice) -> Request {
    let point = json!({"type": "object", "properties": {"x": {"type": "number"}, "label": {"type": "string"}}});
    let properties = json!({
        "text": {"type": "string"},
        "count": {"type": ["integer", "null"]},
        "say \"x\"": {"enum": ["größer", "小", 10]},
        "flag": {"type": "boolean"},
        "points": {"type": "array", "items": point},
    });
    let bare = ToolSpec { name: "now".into(), description: String::new(), parameters: Value::Null };
    let tools = [request().tools, vec![tool("read.all", properties, &["text"]), bare]].concat();
    Request { tools, tool_choice, ..request() }
}

fn call(random: &mut Rng) -> (&'static str, Value) {
    let pieces: Vec<_> = PIECES.split('|').collect();
    let point = |random: &mut Rng| json!({"label": text(random, &pieces, 4), "x": f64::from(random.i16(..)) / 8.0});
    let mut members = vec![
        ("count", if random.bool() { json!(random.i32(..)) } else { json!(null) }),
        ("say \"x\"", [json!("größer"), json!("小"), json!(10)][random.usize(..3)].clone()),
        ("flag", json!(random.bool())),
        ("points", (0..random.usize(..3)).map(|_| point(random)).collect()),
    ];
    members.retain(|_| random.bool());
    members.push(("text", json!(text(random, &pieces, 8))));
    random.shuffle(&mut members);
    if random.u8(..8) == 0 { ("now", json!({})) } else { ("read.all", members.into_iter().collect()) }
}

#[test]
fn written_calls_are_accepted_and_parse_back_at_any_chunking() {
    let mut random = Rng::with_seed(1);
    for format in FORMATS {
        for choice in [ToolChoice::Auto, ToolChoice::Required] {
            let shape = shape(format, &rich_request(choice));
            let matcher = matcher(&shape);
            for _ in 0..60 {
                let calls: Vec<_> =
                    (0..if shape.single_call { 1 } else { random.usize(1..4) }).map(|_| call(&mut random)).collect();
                let script = written(format, &calls);
                assert!(matcher.accepts(&script), "{script}");
                read_chunks(&shape, chunks(&mut random, &script), false).is("", &calls);
            }
        }
    }
}

#[test]
fn whatever_a_grammar_admits_its_parser_reads() {
    let mut random = Rng::with_seed(2);
    for format in FORMATS {
        for (choice, think) in [(ToolChoice::Required, false), (ToolChoice::Required, true), (ToolChoice::Auto, false)]
        {
            let shape = shape(format, &Request { think, ..rich_request(choice.clone()) });
            let matcher = matcher(&shape);
            let scripts: Vec<_> = (0..25).filter_map(|seed| matcher.sample(seed, 400)).collect();
            assert!(scripts.len() >= 10, "{format:?}: only {} walks ended", scripts.len());
            for script in scripts {
                let verdict = read_chunks(&shape, chunks(&mut random, &script), false).verdict;
                let is_fine = verdict == Ok(FinishReason::ToolCalls)
                    || (choice == ToolChoice::Auto && verdict != Err("unreadable"));
                assert!(is_fine, "{format:?}: {verdict:?} for {script:?}");
            }
        }
    }
}

#[test]
fn no_text_panics_a_parser_or_yields_an_invalid_call() {
    let mut random = Rng::with_seed(3);
    for format in FORMATS {
        let shape = shape(format, &Request { think: true, ..rich_request(ToolChoice::Auto) });
        let pieces: Vec<_> = PIECES.split('|').chain(format.wire().tags().iter().copied()).collect();
        for round in 0..1500 {
            let mut bytes = if round % 3 > 0 { written(format, &[call(&mut random)]).into_bytes() } else { Vec::new() };
            for _ in 0..random.usize(1..4) {
                let start = random.usize(..=bytes.len());
                let noise =
                    if random.bool() { text(&mut random, &pieces, 6).into_bytes() } else { vec![random.u8(..)] };
                bytes.splice(start..random.usize(start..=bytes.len().min(start + 5)), noise);
            }
            let script = String::from_utf8_lossy(&bytes);
            for (name, arguments) in read_chunks(&shape, chunks(&mut random, &script), random.bool()).calls {
                assert_eq!(shape.tool(&name).unwrap().schema.check(&arguments.to_string()), Ok(()), "{script}");
            }
        }
    }
}
