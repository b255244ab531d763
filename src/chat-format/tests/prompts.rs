//! Tests of prompt rendering for every family, with claw's built-in templates and with those of the vendors.

use super::*;
use crate::family::Family;
use crate::parser::calls_in;
use crate::prompt::{Markers, choose};
use crate::{ChatFormat, Piece};
use claw_chat::{Content, Image, Part, Reply, ToolCall, ToolChoice};
use claw_gguf::Header;

/// Each vendor's template, the family that is detected from it, and the tool call format that is then used.
const VENDORS: [(&str, &str, &str); 15] = [
    ("gemma2", "gemma", "generic"),
    ("gemma4", "gemma4", "gemma4"),
    ("glm4.7", "glm", "glm"),
    ("gpt-oss", "gpt-oss", "harmony"),
    ("granite4.1", "granite", "hermes"),
    ("llama3.1", "llama3", "llama"),
    ("llama3.2", "llama3", "llama"),
    ("mistral-small3.2", "mistral", "mistral"),
    ("nemotron3", "nemotron", "xml"),
    ("phi3.5", "phi", "generic"),
    ("qwen2.5", "qwen2.5", "hermes"),
    ("qwen3", "qwen3", "hermes"),
    ("qwen3-coder", "qwen3-coder", "xml"),
    ("qwen3.5", "qwen3.5", "xml"),
    ("smollm3", "smollm3", "hermes"),
];
const CHATML: &str = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}";

pub fn header(architecture: &str, template: Option<&str>) -> Header {
    let text = |text: &str| claw_gguf::Value::Text(text.into());
    let tokens = ["<|im_end|>", "<|assistant|>", "<|turn>"];
    let metadata = [
        ("general.architecture", Some(text(architecture))),
        ("tokenizer.chat_template", template.map(text)),
        ("tokenizer.ggml.tokens", Some(claw_gguf::Value::List(tokens.map(text).into()))),
        ("tokenizer.ggml.token_type", Some(claw_gguf::Value::List(vec![claw_gguf::Value::Int(3); tokens.len()]))),
    ];
    let metadata = metadata.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
    Header { metadata, ..Header::default() }
}

/// Returns the chat format of every family, for a model that has no template of its own.
fn own() -> impl Iterator<Item = ChatFormat> {
    Family::all().iter().map(|family| {
        let markers = Markers::new(&header("", None), "", &family.tags()).unwrap();
        let (layout, origin) = choose(family, None, true, serde_json::Map::new(), &markers).unwrap();
        ChatFormat { family, layout, origin, markers, template_file: None }
    })
}

pub fn vendor(file: &str) -> ChatFormat {
    let template = std::fs::read_to_string(claw_testing::shared(&format!("templates/{file}.jinja"))).unwrap();
    ChatFormat::new(&header("llama", Some(&template)), None).unwrap()
}

fn user(text: &str) -> Message {
    Message::User(text.into())
}

fn calling(text: &str, calls: &[(&str, &str)]) -> Message {
    let call = |(id, arguments): &(&str, &str)| ToolCall {
        id: (*id).into(),
        name: "read".into(),
        arguments: (*arguments).into(),
    };
    Message::Assistant(Reply { text: text.into(), calls: calls.iter().map(call).collect(), ..Reply::default() })
}

fn result(id: &str, content: &str) -> Message {
    Message::Tool { call_id: id.into(), content: content.into() }
}

#[track_caller]
fn assert_shows(chat_format: &ChatFormat, request: Request, parts: &[&str]) {
    let prompt = chat_format
        .prepare(request)
        .unwrap_or_else(|error| panic!("{}: {error}", chat_format.family()))
        .prompt
        .to_string();
    for part in parts {
        assert!(prompt.contains(part), "{} loses {part}:\n{prompt}", chat_format.family());
    }
}

/// Asserts that no text is lost from histories with repeated roles, stray results, foreign ids or truncated calls.
fn takes_any_history(chat_format: &ChatFormat) {
    let system = |text: &str| Message::System(text.into());
    let (a, b) = (r#"{"path": "W5"}"#, r#"{"path": "W6"}"#);
    let foreign = "call_from-elsewhere_01";
    let histories = [
        vec![system("W1"), system("W2"), user("W3"), user("W4"), calling("W5", &[]), system("W6"), user("W7")],
        vec![calling("W1", &[]), calling("W2", &[]), user("W3"), result("stray", "W4")],
        vec![user("W1"), calling("", &[(foreign, a), ("2", b)]), result("2", "W2"), result(foreign, "W3"), user("W4")],
        vec![user("W1"), calling("W2", &[("1", a)]), result("1", "W3")],
        vec![user("W1"), calling("", &[("1", r#"{"path": "cut of"#)]), user("W2")],
        vec![user("W1"), calling("So.", &[("1", a)]), result("1", "W3"), calling("W4", &[]), user("W6")],
        vec![user("W1"), calling("", &[]), user("W2")],
        vec![system("W1")],
    ];
    for messages in histories {
        let words: Vec<_> = (1..8).map(|n| format!("W{n}")).filter(|it| format!("{messages:?}").contains(it)).collect();
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        for (tools, think) in [(request().tools, false), (request().tools, true), (Vec::new(), false)] {
            assert_shows(
                chat_format,
                Request { messages: messages.clone(), tools, think, ..Request::default() },
                &words,
            );
        }
    }
}

/// Asserts that the prompt shows every tool and parameter, even with unusual or missing schemas.
fn takes_any_schema(chat_format: &ChatFormat) {
    let properties = json!({
        "k_nullable": {"type": ["integer", "null"]},
        "k_union": {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "integer"}}]},
        "k_empty": {},
        "k_true": true,
        "k_enum": {"enum": [10, 20, null]},
        "k_list": {"type": "array"},
        "k_self": {"$ref": "#"},
    });
    let bare = ToolSpec { name: "t_bare".into(), description: String::new(), parameters: Value::Null };
    let tools = vec![tool("t_odd", properties.clone(), &[]), tool("t_none", json!({}), &[]), bare];
    let keys = properties.as_object().unwrap().keys().map(String::as_str);
    assert_shows(
        chat_format,
        Request { tools, ..request() },
        &keys.chain(["t_odd", "t_none", "t_bare"]).collect::<Vec<_>>(),
    );
}

/// Asserts that markers in message text cannot become control tokens, as far as that can be seen without a tokenizer.
fn keeps_text_as_text(chat_format: &ChatFormat) {
    let markers = [chat_format.family.tags(), vec!["<|im_end|>"]].concat();
    let count = |text: &str| {
        let mut request = request();
        request.tools[0].description = text.into();
        let call = json!({"path": text}).to_string();
        request.messages =
            vec![Message::System(text.into()), user(text), calling(text, &[("1", &call)]), result("1", text)];
        let prompt = chat_format.prepare(request).unwrap().prompt;
        let counts = markers.iter().map(|marker| prompt.texts().map(|piece| piece.matches(marker).count()).sum());
        counts.collect::<Vec<usize>>()
    };
    assert_eq!(count(&markers.concat()), count("harmless"), "{}: {markers:?}", chat_format.family());
}

/// Asserts that each image stands between its own words, and that no text passes for one.
fn shows_images_in_place(chat_format: &ChatFormat) {
    let image = |number: u8| Image::from_rgb(1, 1, vec![number; 3]).unwrap();
    let content = |number: u8| {
        let before = format!("<__media__><image>\u{fdd0}@0@<|im_end|> before{number}");
        Content::from_iter([Part::Text(before), Part::Image(image(number)), Part::Text(format!("after{number}"))])
    };
    let result = |id: &str, number| Message::Tool { call_id: id.into(), content: content(number) };
    let calls = calling("", &[("a", r#"{"path": "a"}"#), ("b", r#"{"path": "b"}"#)]);
    let messages = vec![Message::User(content(1)), calls, result("b", 3), result("a", 2), Message::User(content(4))];
    let prompt = chat_format.prepare(Request { messages, ..request() }).unwrap().prompt;
    let pieces: Vec<_> = prompt.pieces().collect();
    let shown: Vec<_> = pieces.windows(3).filter(|three| matches!(three[1], Piece::Image(_))).collect();
    assert_eq!(shown.len(), 4, "{}:\n{prompt}", chat_format.family());
    for (number, three) in (1..).zip(shown) {
        let [Piece::Text(before), Piece::Image(shown), Piece::Text(after)] = three else { panic!("{three:?}") };
        assert_eq!(**shown, image(number));
        assert!(before.ends_with(&format!("before{number}")) && after.starts_with(&format!("after{number}")));
    }
}

/// Asserts that the grammar and the parser accept the tool calls that the prompt shows, since a model imitates them.
fn takes_the_calls_that_it_shows(chat_format: &ChatFormat) {
    let properties =
        json!({"s": {"type": "string"}, "n": {"type": "number"}, "b": {"type": "boolean"}, "o": {"type": "object"}});
    let arguments = json!({"s": "a \"b\"\nж", "n": 1.5, "b": true, "o": {"list": [1, "x", null]}});
    let mut request =
        Request { tools: vec![tool("read", properties, &[])], tool_choice: ToolChoice::Required, ..request() };
    request.messages.extend([calling("", &[("1", &arguments.to_string())]), result("1", "done")]);
    let turn = chat_format.prepare(request).unwrap();
    let prompt = turn.prompt.to_string();
    let start = calls_in(&turn.shape, &prompt).find(|(_, events, _)| events.contains(&Event::CallEnd)).unwrap().0;
    let matcher = matcher(&turn.shape);
    // Harmony's recipient follows a space that belongs to the reply.
    let mut calls =
        (start..prompt.len()).flat_map(|end| [prompt.get(start..end), prompt.get(start - 1..end)]).flatten();
    let call = calls.find(|call| matcher.accepts(call)).unwrap_or_else(|| panic!("{}: {prompt}", chat_format.family()));
    read(&turn.shape, call).is("", &[("read", arguments)]);
}

fn check(chat_format: ChatFormat) {
    takes_any_history(&chat_format);
    takes_any_schema(&chat_format);
    keeps_text_as_text(&chat_format);
    shows_images_in_place(&chat_format);
    takes_the_calls_that_it_shows(&chat_format);
}

#[test]
fn claws_own_templates_serve_every_family() {
    own().for_each(check);
}

#[test]
#[ignore = "reads ../shared"]
fn shared_templates_serve_their_families() {
    for (file, family, format) in VENDORS {
        let chat_format = vendor(file);
        assert_eq!((chat_format.family(), chat_format.format().as_str()), (family, format), "{file}");
        let is_used_as_it_is = !["gemma2", "phi3.5", "smollm3"].contains(&file);
        assert_eq!(chat_format.template() == "the model's own", is_used_as_it_is, "{file}: {}", chat_format.template());
        check(chat_format);
    }
}

#[test]
fn a_template_that_falls_short_is_replaced_and_the_reason_is_given() {
    let endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
    for (template, reason) in [
        (None, "is missing"),
        (Some("{% if"), "is broken"),
        (Some(endless), "fuel"),
        (Some("hello"), "drops messages"),
        (Some(CHATML), "drops tools"),
        (Some(&format!("{{{{ tools }}}}{CHATML}")), "drops earlier calls"),
    ] {
        let chat_format = ChatFormat::new(&header("qwen3", template), None).unwrap();
        assert!(
            chat_format.template().starts_with("claw's chatml.jinja") && chat_format.template().contains(reason),
            "{reason}"
        );
        assert_shows(&chat_format, request(), &["Does multiply.", "<tool_call>"]);
    }
}

#[test]
fn a_template_that_refuses_empty_answers_takes_any_history() {
    let strict = r#"{{ tools | tojson }}{% for m in messages %}
        {{ raise_exception("Assistant message must have text") if not m.content and m.role == "assistant"
            and not m.tool_calls }}[INST]{{ m.content }}{% for call in m.tool_calls -%}
        [TOOL_CALLS]{{ call.function.name }}[ARGS]{{ call.function.arguments | tojson }}{% endfor %}{% endfor %}"#;
    let chat_format = ChatFormat::new(&header("llama", Some(strict)), None).unwrap();
    assert_eq!((chat_format.family(), chat_format.template().as_str()), ("ministral", "the model's own"));
    takes_any_history(&chat_format);
}

#[test]
fn an_unknown_model_keeps_its_turns_and_gets_the_generic_format() {
    let chat_format = ChatFormat::new(&header("novel", Some(&CHATML.replace("im_start", "turn"))), None).unwrap();
    assert_eq!((chat_format.family(), chat_format.format().as_str()), ("unknown", "generic"));
    assert_shows(&chat_format, request(), &["<|turn|>user\nhi", "Does multiply.", "{\"tool_call\":"]);
}

#[test]
fn a_template_file_is_used_or_refused_but_never_replaced() {
    let folder = claw_testing::folder_with([("mine.jinja", format!("MINE{CHATML}")), ("bad.jinja", "\n{% if".into())]);
    let with = |file: &str| ChatFormat::new(&header("qwen3", Some(CHATML)), Some(&folder.path().join(file)));
    assert_shows(&with("mine.jinja").unwrap(), request(), &["MINE", "Does multiply."]);
    let error = with("bad.jinja").err().unwrap().to_string();
    assert!(error.contains("bad.jinja") && error.contains("line 2"), "{error}");
}
