//! Builds the tool declarations for a template's `tools` variable.

use serde_json::{Map, Value, json};

use claw_chat::ToolSpec;

/// Maximum depth to which a recursive schema is expanded.
const MAX_DEPTH: usize = 6;
/// Maximum number of `$ref`s followed per tool, since references can multiply the size of a small schema.
const MAX_REFERENCES: usize = 64;
/// Keywords that are not copied into the description: the plain form has them already, or they tell a model nothing.
const SHOWN: [&str; 8] =
    ["type", "description", "properties", "required", "items", "title", "$ref", "additionalProperties"];

/// Builds a tool declaration in OpenAI's format. With `plain`, every parameter gets a single `type`, which some
/// templates assume.
pub fn declare(tool: &ToolSpec, plain: bool) -> Value {
    let mut parameters = tool.parameters.as_object().cloned().unwrap_or_default();
    parameters.entry("type").or_insert("object".into());
    parameters.entry("properties").or_insert(json!({}));
    let mut parameters = Value::from(parameters);
    if plain {
        parameters = Plain { root: &parameters, references: MAX_REFERENCES }.form(&parameters, 0);
    }
    json!({"type": "function", "function": {"name": tool.name, "description": tool.description, "parameters": parameters}})
}

struct Plain<'a> {
    root: &'a Value,
    references: usize,
}

impl Plain<'_> {
    fn form(&mut self, schema: &Value, depth: usize) -> Value {
        let mut keywords = schema.as_object().cloned().unwrap_or_default();
        let target = schema["$ref"].as_str().and_then(|reference| self.root.pointer(reference.strip_prefix('#')?));
        if let Some(Value::Object(target)) = target.filter(|_| self.references > 0) {
            self.references -= 1;
            keywords = target.clone().into_iter().chain(keywords).collect();
        }
        let schema = Value::from(keywords.clone());
        let mut plain = json!({"type": first_type(&schema).unwrap_or("any")});

        let mut rest: Map<_, _> = keywords.into_iter().filter(|(key, _)| !SHOWN.contains(&key.as_str())).collect();
        if schema["type"].is_array() {
            rest.insert("type".to_owned(), schema["type"].clone());
        }
        if schema["enum"].as_array().is_some_and(|values| values.iter().all(Value::is_string)) {
            plain["enum"] = rest.shift_remove("enum").unwrap_or_default();
        }
        let described = schema["description"].as_str().unwrap_or_default();
        let rest = if rest.is_empty() || depth == 0 { String::new() } else { Value::from(rest).to_string() };
        if !described.is_empty() || !rest.is_empty() {
            plain["description"] = format!("{described} {rest}").trim().into();
        }

        if let Some(properties) = schema["properties"].as_object().filter(|_| depth < MAX_DEPTH) {
            plain["properties"] =
                properties.iter().map(|(key, value)| (key.clone(), self.form(value, depth + 1))).collect();
            plain["required"] = schema["required"].as_array().cloned().unwrap_or_default().into();
        }
        if schema["items"].is_object() && depth < MAX_DEPTH {
            plain["items"] = self.form(&schema["items"], depth + 1);
        }
        plain
    }
}

fn first_type(schema: &Value) -> Option<&str> {
    let listed = schema["type"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let branches = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    let of_strings = schema["enum"][0].is_string().then_some("string");
    let mut types =
        schema["type"].as_str().into_iter().chain(listed).chain(branches.filter_map(|it| it["type"].as_str()));
    types.find(|name| *name != "null").or(of_strings)
}
