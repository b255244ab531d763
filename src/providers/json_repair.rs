//! Repairs malformed JSON from a model that no grammar constrains. It invents nothing, so truncated or missing content
//! remains an error.

use serde_json::Value;

use claw_chat_format::without_fence;

/// Maximum number of opening brackets passed to json5, which parses recursively and has no depth limit of its own.
const MAX_BRACKETS: usize = 100;

/// Returns `text` as valid JSON, or `None` if it cannot be repaired. It handles code fences, single quotes, unquoted
/// keys, comments, trailing commas, and values that are quoted once too often for `schema`.
///
/// A number is never converted to a string, since `3.10` would become `"3.1"`. The model is asked again instead.
pub fn mended(text: &str, schema: &Value) -> Option<String> {
    loose(without_fence(text.trim())).map(|value| fitted(value, schema).to_string())
}

fn loose(text: &str) -> Option<Value> {
    let relaxed = || {
        let strings = regex!(r#"(?is)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\b(?-i:True|False|None)\b"#);
        let text = strings.replace_all(text, |found: &regex::Captures| match &found[0] {
            "None" => "null".to_owned(),
            word @ ("True" | "False") => word.to_lowercase(),
            string => string.replace('\n', "\\n").replace('\r', "\\r"),
        });
        (text.matches(['{', '[']).count() <= MAX_BRACKETS).then(|| json5::from_str(&text).ok())?
    };
    serde_json::from_str(text).ok().or_else(relaxed)
}

fn fitted(value: Value, schema: &Value) -> Value {
    match (value, schema["type"].as_str()) {
        (Value::String(text), Some("integer" | "number" | "boolean" | "array" | "object")) => {
            loose(&text).filter(|it| !it.is_string()).map_or(text.into(), |inner| fitted(inner, schema))
        }
        (Value::Array(items), _) => items.into_iter().map(|item| fitted(item, &schema["items"])).collect(),
        (Value::Object(members), _) => {
            let is_required =
                |key: &str| schema["required"].as_array().is_some_and(|all| all.iter().any(|it| it == key));
            let given = members.into_iter().filter(|(key, value)| !value.is_null() || is_required(key));
            given.map(|(key, value)| (key.clone(), fitted(value, &schema["properties"][key]))).collect()
        }
        (value, _) => value,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn loose_json_is_mended_and_unfinished_json_is_not() {
        let types = json!({"n": {"type": "integer"}, "s": {"type": "string"}, "b": {"type": "boolean"}});
        let mend = |text| mended(text, &json!({"type": "object", "properties": types}));
        for text in [
            "```json\n{n: 1, 's': 'True\nx', b: True,}\n```",
            r#"{"n": "1", "s": "True\nx", "b": "true", "other": null}"#,
            r#""{\"n\": 1, \"s\": \"True\\nx\", \"b\": true}""#,
        ] {
            assert_eq!(mend(text).unwrap(), r#"{"n":1,"s":"True\nx","b":true}"#, "{text}");
        }
        let deep = "[".repeat(100_000);
        assert_eq!([mend(r#"{"s": "half"#), mend(&deep)], [None, None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]
        #[test]
        fn a_string_survives_whatever_it_holds(text in "[a'\"\\\\\n{}/*,]{0,9}(None)?\\PC{0,4}") {
            let loose = format!("{{s: {},}}", json!(text));
            prop_assert_eq!(mended(&loose, &Value::Null), Some(json!({"s": text}).to_string()));
        }
    }
}
