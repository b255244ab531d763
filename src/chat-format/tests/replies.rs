//! Tests on scripted replies: what the grammar allows, and how the parser reads them.

use super::*;
use claw_chat::ToolChoice;

/// A pattern for text that starts with a doubled character. No grammar can enforce its backreference.
const DOUBLED: &str = r"^(.)\1";

fn read_a() -> (&'static str, Value) {
    ("read", json!({"path": "a.txt"}))
}

fn six_by_seven() -> (&'static str, Value) {
    ("multiply", json!({"a": 6, "b": 7}))
}

fn answer(format: Format, text: &str) -> String {
    format!("{}{text}", format.wire().answer_header().unwrap_or_default())
}

#[test]
fn an_xml_call_may_lack_its_outer_tag() {
    let shape = shape(Format::Xml, &request());
    let script = "Let me look.\n<function=read>\n<parameter=path>\na.txt\n</parameter>\n</function>";
    for script in [script.to_owned(), format!("{script}\n</tool_call>")] {
        assert!(matcher(&shape).accepts(&script));
        read(&shape, &script).is("Let me look.", &[read_a()]);
    }
}

#[test]
fn a_minicpm_value_loses_its_cdata_wrapper_and_nothing_else() {
    let shape = shape(Format::MiniCpm, &request());
    for (written, value) in
        [("<![CDATA[a <b>\n]]]]></param>", "a <b>\n]]"), ("a]]></param>", "a]]>"), ("<![CDATA[]]></param>", "")]
    {
        let script = format!(r#"Use <functional>.<function name="read"><param name="path">{written}</function>"#);
        assert!(matcher(&shape).accepts(&script));
        read(&shape, &script).is("Use <functional>.", &[("read", json!({ "path": value }))]);
    }
}

#[test]
fn an_lfm_call_may_spell_constants_as_python_does() {
    let properties = json!({"on": {"type": "boolean"}, "n": {"type": ["integer", "null"]}, "s": {"type": "string"}});
    let shape = shape(Format::Lfm, &Request { tools: vec![tool("set", properties, &[])], ..request() });
    let script = r#"<|tool_call_start|>[set(on=True, n=None, s="None"), set(on=false), set()]<|tool_call_end|>"#;
    assert!(matcher(&shape).accepts(script));
    assert!(!matcher(&shape).accepts(&script.replace("on=True", "on=None")));
    let first = json!({"on": true, "n": null, "s": "None"});
    read(&shape, script).is("", &[("set", first), ("set", json!({"on": false})), ("set", json!({}))]);
}

#[test]
fn a_call_in_reasoning_counts_only_if_the_turn_ends_with_it() {
    for format in FORMATS {
        let shape = shape(format, &Request { think: true, ..request() });
        let unclosed = format!("<think>\nI need it.\n{}", written(format, &[read_a()]));
        assert!(matcher(&shape).accepts(&unclosed), "{format:?}");
        let outcome = read(&shape, &unclosed);
        outcome.is("", &[read_a()]);
        assert_eq!(outcome.reasoning, "I need it.");
        read(&shape, &format!("{unclosed}\nNo.</think>\n\n{}", answer(format, "Hello."))).is("Hello.", &[]);
        assert_eq!(read_chunks(&shape, [unclosed.as_str()], true).calls, []);
    }
}

#[test]
fn an_undeclared_tool_is_rejected_and_never_yields_an_empty_success() {
    for format in FORMATS {
        let script = written(format, &[("delete", json!({"path": "a.txt"}))]);
        let required = shape(format, &Request { tool_choice: ToolChoice::Required, ..request() });
        assert!(!matcher(&required).accepts(&script), "{format:?}");
        // Llama's calls have no tag, so this is only JSON that the user may have asked for.
        let free = shape(format, &request());
        assert_eq!(matcher(&free).accepts(&script), format == Format::Llama);
        let outcome = read(&free, &script);
        assert!(outcome.calls.is_empty() && (outcome.verdict.is_err() || outcome.text == script), "{outcome:?}");
    }
    assert_eq!(read(&shape(Format::Array, &request()), "<tool_call>[]</tool_call>").verdict, Err("no answer"));
    let thinking = shape(Format::Hermes, &Request { think: true, ..request() });
    assert_eq!(read(&thinking, "<think>Hm.</think>\n").verdict, Err("no answer"));
}

#[test]
fn a_reply_that_is_only_an_untagged_call_is_parsed_as_a_call() {
    let json = r#"{"name": "read", "arguments": {"path": "a.txt"}}"#;
    for format in FORMATS.into_iter().filter(|&format| format != Format::Harmony) {
        let shape = shape(format, &request());
        for script in [json, &format!("```json\n{json}\n```"), r#"read(path="a.txt")"#, "[read(path='a.txt')]"] {
            assert!(matcher(&shape).accepts(script));
            read(&shape, script).is("", &[read_a()]);
        }
        for text in [r#"{"name": "Ada", "age": 36}"#, r#"{"name": "read"}"#, &format!("Write {json}"), "read(it)!"] {
            read(&shape, text).is(text, &[]);
        }
        assert_eq!(read(&shape, "multiply(a=6)").verdict, Err("held back"));
    }
}

#[test]
fn argument_values_have_the_types_of_their_schema() {
    for format in FORMATS {
        let shape = shape(format, &request());
        for call in [six_by_seven(), ("read", json!({"path": "42"}))] {
            read(&shape, &written(format, std::slice::from_ref(&call))).is("", &[call]);
        }
        assert!(!matcher(&shape).accepts(&written(format, &[("multiply", json!({"a": "six", "b": 7}))])));
    }
}

#[test]
fn a_string_arrives_byte_for_byte_or_cannot_be_written() {
    for format in FORMATS {
        let shape = shape(format, &request());
        let call = [("read", json!({"path": "\t  say \"hi\" </tool_call> }\n\n"}))];
        assert!(matcher(&shape).accepts(&written(format, &call)), "{format:?}");
        read(&shape, &written(format, &call)).is("", &call);
    }
    for (format, end) in [
        (Format::Xml, "\n</parameter>\n"),
        (Format::Glm, "</arg_value>"),
        (Format::MiniCpm, "</param>"),
        (Format::Gemma4, "<|\"|>"),
    ] {
        let shape = shape(format, &request());
        let script = written(format, &[("read", json!({"path": format!("a{end}b")}))]);
        assert!(!matcher(&shape).accepts(&script), "{format:?}");
        assert_eq!(read(&shape, &script).verdict, Err("unreadable"));
    }
}

#[test]
fn a_call_that_is_cut_off_is_not_returned() {
    for format in FORMATS {
        let (shape, script) = (shape(format, &request()), written(format, &[six_by_seven()]));
        for length in 1..=script.rfind('7').unwrap() + 1 {
            let outcome = read_chunks(&shape, characters(&script[..length]), true);
            assert_eq!((outcome.calls, outcome.verdict), (vec![], Ok(FinishReason::Length)), "{}", &script[..length]);
        }
    }
}

#[test]
fn a_single_call_reply_is_done_once_its_arguments_close() {
    for format in [Format::Hermes, Format::Array, Format::Llama, Format::Generic] {
        let script = written(format, &[six_by_seven()]);
        let is_done = |single_call: bool, end: usize| {
            let mut reader = ReplyParser::new(shape(format, &Request { single_call, ..request() }));
            reader.push(&script[..end]);
            reader.is_done()
        };
        let end = script.find('}').unwrap() + 1;
        assert!(is_done(true, end) && !is_done(true, end - 1) && !is_done(false, end), "{format:?}");
        read(&shape(format, &Request { single_call: true, ..request() }), &script).is("", &[six_by_seven()]);
    }
}

#[test]
fn text_ends_before_a_stop_string() {
    for (stop, text) in [("een bl", "red gr"), ("blue sky", "red green blue"), ("red", "")] {
        let request = Request { stop: vec![stop.into()], ..request() };
        for format in FORMATS {
            read(&shape(format, &request), &answer(format, "red green blue")).is(text, &[]);
        }
    }
}

#[test]
fn each_tool_choice_allows_its_replies_and_no_others() {
    for format in FORMATS {
        let [one, other] = [read_a(), six_by_seven()].map(|call| written(format, &[call]));
        let two = written(format, &[read_a(), six_by_seven()]);
        let replies = [answer(format, "Hello."), one.clone(), other, format!("First this.\n{one}"), two];
        let has_room = format != Format::Harmony;
        for (tool_choice, single_call, allowed) in [
            (ToolChoice::Auto, false, [true, true, true, has_room, has_room]),
            (ToolChoice::Auto, true, [true, true, true, has_room, false]),
            (ToolChoice::Required, false, [false, true, true, false, has_room]),
            (ToolChoice::Named("read".into()), false, [false, true, false, false, false]),
            (ToolChoice::None, false, [true, false, false, false, false]),
        ] {
            let matcher =
                matcher(&shape(format, &Request { tool_choice: tool_choice.clone(), single_call, ..request() }));
            assert_eq!(replies.each_ref().map(|reply| matcher.accepts(reply)), allowed, "{format:?} {tool_choice:?}");
        }
    }
}

#[test]
fn a_call_with_an_inexact_grammar_is_buffered_while_other_tools_stream() {
    let mut request = request();
    request.tools.push(tool("make", json!({"name": {"type": "string", "pattern": DOUBLED}}), &["name"]));
    for format in FORMATS {
        let shape = shape(format, &request);
        let streams = |call: (&str, Value)| {
            let (script, mut reader) = (written(format, &[call]), ReplyParser::new(Arc::clone(&shape)));
            !reader.push(&script[..script.find(".txt").unwrap()]).is_empty()
        };
        assert!(streams(read_a()) && !streams(("make", json!({"name": "aa.txt"}))), "{format:?}");
        let good = [("make", json!({"name": "aa.txt"}))];
        read(&shape, &written(format, &good)).is("", &good);
        let outcome = read(&shape, &written(format, &[("make", json!({"name": "tmp.txt"}))]));
        assert_eq!((outcome.calls, outcome.verdict), (vec![], Err("held back")));
    }
}

#[test]
fn an_answer_under_a_relaxed_schema_is_held_back_until_checked() {
    let schema = Some(json!({"type": "string", "pattern": DOUBLED}));
    for format in FORMATS {
        let shape = shape(format, &Request { schema: schema.clone(), ..Request::default() });
        read(&shape, &answer(format, "\"aa\"")).is("\"aa\"", &[]);
        let outcome = read(&shape, &answer(format, "\"tmp\""));
        assert_eq!((outcome.text.as_str(), outcome.verdict), ("", Err("held back")));
    }
}

#[test]
fn a_request_that_cannot_be_honoured_is_refused_by_name() {
    let with = |extra: ToolSpec| Request { tools: [request().tools, vec![extra]].concat(), ..request() };
    for (request, cause) in [
        (with(tool("read", json!({}), &[])), "two tools are named \"read\""),
        (with(tool("a b", json!({}), &[])), "\"a b\""),
        (with(tool("odd", json!({"x": {"$ref": "#/nowhere"}}), &[])), "the schema of odd"),
        (Request { tool_choice: ToolChoice::Named("write".into()), ..request() }, "\"write\", which is not declared"),
        (Request { tool_choice: ToolChoice::Required, ..Request::default() }, "no tool is declared"),
    ] {
        let error = ShapeBuilder::new(Format::Hermes.wire(), &request).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
