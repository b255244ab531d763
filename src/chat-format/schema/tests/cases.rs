//! Tests of the schemas that users send, and of what their grammars must accept and reject.

use super::*;
use crate::gbnf::Expr;

/// A tool's schema, with its grammar in every notation and whether that grammar is exact.
struct Tool {
    schema: Schema,
    grammars: [(Matcher, bool); 4],
}

impl Tool {
    fn new(parameters: Value) -> Self {
        let schema = Schema::arguments(&parameters).unwrap();
        let grammars = NOTATIONS.map(|notation| grammar(&schema, notation).unwrap());
        Self { schema, grammars: grammars.map(|(gbnf, exact)| (Matcher::new(&gbnf), exact)) }
    }

    /// Builds a tool with one required argument, `x`, that has this schema.
    fn of(schema: Value) -> Self {
        Self::new(json!({"type": "object", "properties": {"x": schema}, "required": ["x"]}))
    }

    fn exact(&self) -> [bool; 4] {
        self.grammars.each_ref().map(|(_, exact)| *exact)
    }

    fn admitted(&self, arguments: &Value) -> [bool; 4] {
        std::array::from_fn(|index| self.grammars[index].0.accepts(&texts::write(arguments, NOTATIONS[index])))
    }

    #[track_caller]
    fn takes(&self, arguments: Value) -> &Self {
        assert_eq!(self.admitted(&arguments), [true; 4], "{arguments}");
        for notation in NOTATIONS {
            let read = texts::read(&texts::write(&arguments, notation), &self.schema, notation);
            assert_eq!(serde_json::from_str::<Value>(&read).unwrap(), arguments, "{notation:?}");
            assert_eq!(self.schema.check(&read), Ok(()));
        }
        self
    }

    #[track_caller]
    fn bars(&self, arguments: Value) -> &Self {
        assert_eq!(self.admitted(&arguments), [false; 4], "{arguments}");
        assert!(self.schema.check(&arguments.to_string()).is_err(), "{arguments}");
        self
    }

    #[track_caller]
    fn catches_afterwards(&self, arguments: Value) -> &Self {
        assert_eq!(self.exact(), [false; 4]);
        assert!(self.schema.check(&arguments.to_string()).is_err(), "{arguments}");
        self
    }
}

fn integers(keys: impl IntoIterator<Item = impl ToString>) -> Value {
    keys.into_iter().map(|key| (key.to_string(), json!({"type": "integer"}))).collect()
}

fn ones(keys: impl IntoIterator<Item = impl ToString>) -> Value {
    keys.into_iter().map(|key| (key.to_string(), json!(1))).collect()
}

fn refusal(schema: Value) -> String {
    Schema::new(&schema).and_then(|schema| grammar(&schema, Notation::Json)).unwrap_err().to_string()
}

#[test]
fn an_ordinary_tool_is_exact_in_every_notation() {
    let tool = Tool::new(json!({
        "type": "object",
        "properties": {
            "path": {"type": "string", "minLength": 1},
            "limit": {"type": "integer", "minimum": 1, "maximum": 18446744073709551615u64},
            "mode": {"enum": ["fast", "slow"]},
            "ratio": {"type": "number", "exclusiveMinimum": 0, "maximum": 1},
            "force": {"type": "boolean"},
            "source": {"anyOf": [{"type": "string", "format": "uri"}, {"type": "null"}]},
        },
        "required": ["path"],
    }));
    assert_eq!(tool.exact(), [true; 4]);
    tool.takes(json!({"ratio": 2.5e-7, "force": true, "source": "http://[::1]:80/a?b#c", "path": "a", "limit": 7}));
    tool.bars(json!({"path": ""})).bars(json!({"path": "a", "other": 1})).bars(json!({"path": "a", "ratio": 0}));
    assert!(NOTATIONS.into_iter().all(|notation| explore(&tool.schema, notation, 40, &"the tool") > 30));
}

#[test]
fn keys_come_in_any_order_once_and_with_the_required_ones() {
    let tool = Tool::new(json!({"properties": integers(["a", "b", "c"]), "required": ["a"]}));
    tool.takes(ones(["c", "a"])).takes(ones(["b", "c", "a"])).bars(ones(["b", "c"]));
    for repeated in [r#"{"a":1,"a":1}"#, r#"{"b":1,"a":1,"b":1}"#] {
        assert!(!tool.grammars[0].0.accepts(repeated));
        assert!(tool.schema.check(repeated).unwrap_err().contains("appears twice"));
    }
}

#[test]
fn required_keys_past_the_eighth_come_in_the_order_that_the_model_saw() {
    let keys = || ('a'..='l').rev();
    let tool = Tool::new(json!({"properties": integers(keys()), "required": keys().collect::<Vec<_>>()}));
    assert_eq!(tool.exact(), [true; 4]);
    tool.takes(ones(keys())).takes(ones("efghijkldcba".chars())).bars(ones(keys().take(11)));
}

#[test]
fn among_many_optional_keys_a_repeat_is_left_to_the_check() {
    let tool = Tool::new(json!({"properties": integers(0..40), "required": ["7"]}));
    tool.takes(ones([39, 7, 2])).bars(ones([39, 2])).bars(ones([7, 40]));
    assert_eq!(tool.exact(), [false; 4]);
    assert!(tool.schema.check(r#"{"7":1,"2":1,"\u0032":1}"#).is_err());
}

#[test]
fn a_tool_without_parameters_takes_no_keys() {
    for parameters in [json!(null), json!({}), json!({"type": "object", "properties": {}})] {
        let tool = Tool::new(parameters);
        assert_eq!(tool.takes(json!({})).bars(json!({"a": 1})).exact(), [true; 4]);
        assert!(tool.schema.check("[]").is_err());
    }
    assert!(Schema::arguments(&json!({"type": "string"})).unwrap_err().to_string().contains("\"object\""));
}

#[test]
fn other_keys_are_admitted_where_the_schema_says_so() {
    Tool::new(json!({"type": "object"})).takes(json!({"any": [1], "text": "a"}));
    Tool::of(json!({"type": "object", "properties": {}})).takes(json!({"x": {"any": 1}}));
    Tool::new(json!({"properties": integers(["a"]), "additionalProperties": {"type": "boolean"}}))
        .takes(json!({"a": 1, "ab": true}))
        .bars(json!({"a": true}))
        .bars(json!({"b": 1}));
    Tool::new(json!({"patternProperties": integers(["^n"]), "additionalProperties": false}))
        .takes(ones(["n1", "no"]))
        .bars(ones(["on"]));
}

#[test]
fn an_object_made_of_parts_admits_the_keys_of_all_of_them() {
    Tool::new(json!({
        "allOf": [{"$ref": "#/$defs/base"}, {"properties": integers(["b"])}],
        "$defs": {"base": {"properties": integers(["a"]), "required": ["a"]}},
    }))
    .takes(ones(["b", "a"]))
    .bars(ones(["b"]))
    .bars(ones(["a", "c"]));
    Tool::new(json!({"properties": integers(["a", "b"]), "oneOf": [{"required": ["a"]}, {"required": ["b"]}]}))
        .takes(ones(["b"]))
        .bars(ones(["a", "b"]))
        .bars(json!({}));
}

#[test]
fn closing_the_branches_of_a_choice_makes_no_invalid_call_valid() {
    Tool::new(json!({"oneOf": [{"properties": integers(["a"])}, {"properties": integers(["b"])}]}))
        .catches_afterwards(ones(["a"]));
}

#[test]
fn a_tagged_union_is_exact() {
    let branch = |tag: &str, key: &str| json!({"type": "object", "properties": {"kind": {"const": tag}, key: {"type": "integer"}}, "required": ["kind"]});
    let tool = Tool::new(json!({
        "properties": {"x": {"oneOf": [{"$ref": "#/$defs/cat"}, {"$ref": "#/$defs/dog"}]}},
        "$defs": {"cat": branch("cat", "lives"), "dog": branch("dog", "tricks")},
    }));
    tool.takes(json!({"x": {"lives": 9, "kind": "cat"}})).bars(json!({"x": {"lives": 9, "kind": "dog"}}));
    assert_eq!(tool.exact(), [true; 4]);
}

#[test]
fn a_recursive_union_does_not_multiply_the_matchers_stacks() {
    let node = json!({"$ref": "#/$defs/node"});
    let branch = |op: &str| json!({"type": "object", "properties": {"left": node, "op": {"const": op}}, "required": ["left", "op"]});
    let choices = json!([branch("+"), branch("-"), branch("*"), {"type": "integer"}]);
    let tool = Tool::new(json!({"properties": {"x": node}, "$defs": {"node": {"anyOf": choices}}}));
    // With one stack per branch, this would need 3^40 stacks.
    tool.takes(json!({"x": (0..40).fold(json!(1), |left, _| json!({"left": left, "op": "*"}))}));
}

#[test]
fn a_hundred_tools_share_one_grammar_and_stay_exact() {
    let mut rules = Rules::default();
    let keys = |tool: usize| (0..6).map(move |key| format!("k{tool}_{key}"));
    let mut compile = |parameters: Value| Schema::arguments(&parameters)?.compile(&mut rules, &Notation::Gemma);
    assert!(compile(json!({"properties": {"x": {"const": "<|\"|>"}}})).is_err());
    let tools: Vec<Compiled> =
        (0..100).map(|tool| compile(json!({"properties": integers(keys(tool))})).unwrap()).collect();
    assert!(tools.iter().all(|tool| tool.exact));
    rules.define("root", Expr::one_of(tools.into_iter().map(|tool| tool.expr)));
    assert!(Matcher::new(&rules.to_string()).accepts("{k99_5:1,k99_0:2}"));
}

#[test]
fn bounds_beyond_what_llama_cpp_counts_are_left_to_the_check() {
    Tool::of(json!({"type": "string", "maxLength": 50_000}))
        .takes(json!({"x": "a".repeat(3000)}))
        .catches_afterwards(json!({"x": "a".repeat(50_001)}));
    Tool::of(json!({"type": "array", "items": {"type": "null"}, "minItems": 5000}))
        .takes(json!({"x": vec![(); 5000]}))
        .catches_afterwards(json!({"x": [null]}));
}

#[test]
fn lengths_count_characters() {
    Tool::of(json!({"type": "string", "minLength": 2, "maxLength": 3}))
        .takes(json!({"x": "🙂\nж"}))
        .bars(json!({"x": "🙂"}))
        .bars(json!({"x": "abcd"}));
}

#[test]
fn patterns_are_enforced_where_an_automaton_can() {
    let pattern = |pattern: &str| Tool::of(json!({"type": "string", "pattern": pattern}));
    pattern("[a-f]").takes(json!({"x": "xx\"cx"})).bars(json!({"x": "xyz"}));
    pattern(r"^\w{3}-\d{2}$").takes(json!({"x": "a_1-22"})).bars(json!({"x": "a_1-2"}));
    pattern("^(?!tmp).+$").takes(json!({"x": "tm"})).bars(json!({"x": "tmp1"}));
    pattern(r"^(.)\1$").takes(json!({"x": "aa"})).catches_afterwards(json!({"x": "ab"}));
    assert!(pattern("^é.$").grammars[0].0.accepts(r#"{"x":"\u00E9\ud83d\ude42"}"#));
}

#[test]
fn formats_are_enforced() {
    let formats = [
        ("date", "2024-02-29", "2023-02-29"),
        ("date-time", "2000-02-29T23:59:59.5+05:30", "2000-01-01 00:00:00"),
        ("time", "08:30:00Z", "24:00:00Z"),
        ("duration", "P1DT2H", "P"),
        ("uuid", "123e4567-e89b-12d3-a456-426614174000", "123"),
        ("ipv4", "10.0.0.255", "10.0.0.256"),
        ("ipv6", "fe80::1", "fe80"),
        ("email", "a.b+c@example.org", "a@"),
        ("hostname", "a-b.example", "-a"),
        ("uri", "https://a@example.org:1/%20?q#f", "example.org"),
        ("uri-reference", "../a?b", "a b"),
        ("json-pointer", "/a~1b", "a"),
        ("relative-json-pointer", "1/a", "/a"),
    ];
    for (format, good, bad) in formats {
        let tool = Tool::of(json!({"type": "string", "format": format}));
        tool.takes(json!({"x": good})).bars(json!({"x": bad}));
        assert!(explore(&tool.schema, Notation::Json, 150, &format) > 100);
    }
    assert_eq!(Tool::of(json!({"type": "string", "format": "colour"})).exact(), [true; 4]);
    Tool::of(json!({"type": "string", "format": "regex"})).catches_afterwards(json!({"x": "("}));
}

#[test]
fn tuples_and_small_sets_are_enforced() {
    Tool::of(json!({"type": "array", "items": [{"type": "integer"}, {"const": "a"}], "additionalItems": false}))
        .takes(json!({"x": [1, "a"]}))
        .bars(json!({"x": [1, 1]}))
        .bars(json!({"x": [1, "a", 1]}));
    Tool::of(json!({"type": "array", "items": {"enum": [1, 2, 3]}, "uniqueItems": true}))
        .takes(json!({"x": [3, 1]}))
        .bars(json!({"x": [3, 1, 3]}));
    Tool::of(json!({"type": "array", "items": {"type": "integer"}, "uniqueItems": true}))
        .catches_afterwards(json!({"x": [1, 1]}));
}

#[test]
fn references_resolve_in_either_order_recursively_and_into_a_branch() {
    Tool::new(json!({
        "type": "object",
        "properties": {
            "early": {"$ref": "#/properties/late/anyOf/0"},
            "late": {"anyOf": [{"$ref": "#/$defs/count"}, {"type": "null"}]},
            "child": {"$ref": "#"},
        },
        "$defs": {"count": {"type": "integer"}},
    }))
    .takes(json!({"early": 1, "late": null, "child": {"child": {"early": 2}}}))
    .bars(json!({"child": {"child": {"early": null}}}));
    let cycle = json!({"anyOf": [{"$ref": "#/properties/x"}, {"type": "integer"}]});
    assert!(Tool::of(cycle).admitted(&json!({"x": 1})) == [true; 4]);
}

#[test]
fn a_dangling_or_remote_reference_is_named() {
    let message = refusal(json!({"properties": {"a": {"$ref": "#/$defs/gone"}}}));
    assert!(message.contains("#/properties/a points to #/$defs/gone"), "{message}");
    for target in ["https://schemas.invalid/a.json#/b", "a.json"] {
        let message = refusal(json!({"items": {"$ref": target}}));
        assert!(message.contains(&format!("#/items points to {target}, and claw fetches no")), "{message}");
    }
}

#[test]
fn a_schema_is_read_in_the_draft_that_its_keywords_belong_to() {
    Tool::of(json!({"type": "integer", "minimum": 0, "exclusiveMinimum": true}))
        .takes(json!({"x": 1}))
        .bars(json!({"x": 0}));
    for draft in ["http://json-schema.org/draft-04/schema#", "https://schemas.invalid/own"] {
        Tool::new(json!({"$schema": draft, "properties": integers(["a"]), "required": []})).takes(ones(["a"]));
    }
    let part = json!({"$id": "part.json", "type": "array", "items": {"$ref": "#/$defs/count"}});
    Tool::new(json!({"properties": {"x": part}, "$defs": integers(["count"])})).takes(json!({"x": [1]}));
}

#[test]
fn a_schema_with_no_normal_form_keeps_its_types() {
    let object = json!({"properties": integers(["a"]), "dependencies": {}, "unevaluatedProperties": false});
    Tool::new(object).takes(ones(["a"])).bars(json!({"a": true})).catches_afterwards(ones(["b"]));
}

#[test]
fn odd_keys_and_values_arrive_exactly() {
    let keys = ["город", "a_b", "a-b", "say \"x\""];
    let mut properties = integers(keys);
    properties["size"] = json!({"enum": ["größer", "小", "🙂"]});
    let tool = Tool::new(json!({"properties": properties, "required": keys}));
    for size in ["größer", "小", "🙂"] {
        let mut arguments = ones(keys);
        arguments["size"] = json!(size);
        tool.takes(arguments);
    }
    tool.bars(ones(&keys[1..]));
    assert!(Tool::new(json!({"properties": integers(["dc:id"])})).grammars[1].0.accepts("{<|\"|>dc:id<|\"|>:1}"));
}

#[test]
fn a_long_enum_admits_its_values_only() {
    let zones: Vec<String> = (0..3000).map(|zone| format!("zone/{zone}")).collect();
    let tool = Tool::of(json!({"enum": zones}));
    tool.takes(json!({"x": "zone/2"})).takes(json!({"x": "zone/2999"})).bars(json!({"x": "zone/3000"}));
}

#[test]
fn unions_and_untyped_values_work_in_every_notation() {
    Tool::of(json!({"type": ["integer", "null"]}))
        .takes(json!({"x": null}))
        .takes(json!({"x": 3}))
        .bars(json!({"x": "a"}));
    Tool::of(json!({"enum": [10, 20, null]})).takes(json!({"x": 20})).takes(json!({"x": null})).bars(json!({"x": 2}));
    for anything in [json!({}), json!(true)] {
        Tool::of(anything).takes(json!({"x": {"a": [1.5, "b", null]}})).takes(json!({"x": "text"})).bars(json!({}));
    }
}

#[test]
fn a_constant_is_the_only_text() {
    let (gbnf, exact) = grammar(&Schema::new(&json!({"const": "zq-71"})).unwrap(), Notation::Json).unwrap();
    assert_eq!((Matcher::new(&gbnf).sample(0, 20).as_deref(), exact), (Some("\"zq-71\""), true));
}

#[test]
fn a_tagged_value_is_read_as_the_type_that_its_schema_wants() {
    let schema = Schema::arguments(&json!({"properties": {
        "count": {"type": "integer"},
        "text": {"type": "string"},
        "flag": {"type": ["boolean", "null"]},
        "either": {"type": ["string", "integer"], "minimum": 10},
    }}))
    .unwrap();
    let readings = [
        ("count", "42", json!(42)),
        ("count", "many", json!("many")),
        ("text", "42", json!("42")),
        ("text", "None", json!("None")),
        ("flag", "True", json!(true)),
        ("flag", "None", json!(null)),
        ("either", "42", json!(42)),
        ("either", "5", json!("5")),
        ("either", " 42", json!(" 42")),
        ("either", "\"42\"", json!("\"42\"")),
    ];
    for (key, raw, value) in readings {
        assert_eq!(schema.read_argument(key, raw), value, "{key} from {raw}");
    }
    assert_eq!(["text", "either", "count", "unknown"].map(|key| schema.is_text(key)), [true, false, false, false]);
    assert!(Matcher::new(&grammar(&schema, XML).unwrap().0).accepts("<parameter=flag>\nFalse\n</parameter>\n"));
}

#[test]
fn text_is_carried_byte_for_byte_or_not_at_all() {
    let tool = Tool::of(json!({"type": "string"}));
    tool.takes(json!({"x": "\t  say \"hi\" </tool_call> }\n\n"}));
    // Together with the start of the closing tag, this ending would close the value early.
    assert_eq!(tool.admitted(&json!({"x": "a\n</parameter>"})), [true, true, false, true]);
    let schema = Schema::arguments(&json!({"properties": {"x": {"enum": ["a", "</arg_value>"]}}})).unwrap();
    assert!(grammar(&schema, GLM).unwrap_err().to_string().contains("cannot carry \"</arg_value>\""));
    assert_eq!(Tool::of(json!({"type": "array", "items": {"type": "string"}})).exact(), [true, true, true, false]);
}

#[test]
fn a_schema_that_nothing_satisfies_is_refused_with_its_place() {
    let nested = |schema: Value| json!({"type": "object", "properties": {"a/b": schema}, "required": ["a/b"]});
    let faults = [
        (json!({"minLength": 5, "maxLength": 2}), "#/properties/a~1b: minLength 5 is above maxLength 2"),
        (json!({"type": "string", "enum": [1]}), "#/properties/a~1b: its keywords rule each other out"),
        (json!({"type": "string", "pattern": "a", "format": "date"}), "the required key \"a/b\""),
        (json!({"type": "text"}), "not valid at #/properties/a~1b/type"),
        (json!({"pattern": "("}), "not valid at #/properties/a~1b"),
    ];
    for (schema, expected) in faults {
        let message = refusal(nested(schema));
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn nesting_is_compiled_up_to_the_limit_and_refused_beyond_it() {
    let nest = |levels| {
        (0..levels)
            .fold(json!({"type": "null"}), |inner, _| Value::from_iter([("type", json!("array")), ("items", inner)]))
    };
    let schema = Schema::new(&nest(error::MAX_NESTING - 1)).unwrap();
    for notation in [Notation::Json, Notation::Gemma] {
        assert!(Matcher::new(&grammar(&schema, notation).unwrap().0).accepts("[[[]],[]]"));
    }
    let mut deep = nest(10_000);
    for refused in [Schema::new(&deep), Schema::arguments(&deep)] {
        assert!(refused.unwrap_err().to_string().contains("levels deep at #/items/items"));
    }
    // Take the value apart in a loop, because dropping it whole would overflow the stack.
    while let Some(inner) = deep.get_mut("items") {
        deep = inner.take();
    }
}

#[test]
fn a_long_chain_of_references_is_left_to_the_check() {
    let link =
        |index: usize| json!({"type": "object", "properties": {"next": {"$ref": format!("#/$defs/{}", index + 1)}}});
    let mut links: Value = (0..1000).map(|index| (index.to_string(), link(index))).collect();
    links["1000"] = json!({"type": "null"});
    let tool = Tool::new(json!({"$ref": "#/$defs/0", "$defs": links}));
    tool.takes(json!({"next": {"next": {}}})).catches_afterwards(json!({"next": 1}));
}

#[test]
fn the_checks_message_is_short_and_names_the_place() {
    let schema = Schema::new(&json!({"properties": {"a": {"maxLength": 3}}})).unwrap();
    let message = schema.check(&json!({"a": "x".repeat(9000)}).to_string()).unwrap_err();
    assert_eq!(message, "at /a: the value is longer than 3 characters");
    assert!(schema.check(&"[".repeat(10_000)).unwrap_err().starts_with("not valid JSON"));
}

#[test]
fn a_schema_can_be_shared_between_threads() {
    let schema = std::sync::Arc::new(Schema::new(&json!({"type": "null"})).unwrap());
    assert_eq!(std::thread::spawn(move || schema.check("null")).join().unwrap(), Ok(()));
}
