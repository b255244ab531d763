//! Writes and reads values in each notation, independently of the wire formats' own parsers.

use regex::{Captures, Regex};

use super::*;

const QUOTE: &str = "<|\"|>";

pub fn write(value: &Value, notation: Notation) -> String {
    let list = |items: Vec<String>| items.join(",");
    match (notation, value) {
        (Notation::Gemma, Value::String(text)) => format!("{QUOTE}{text}{QUOTE}"),
        (Notation::Gemma, Value::Array(items)) => {
            format!("[{}]", list(items.iter().map(|item| write(item, notation)).collect()))
        }
        (Notation::Gemma, Value::Object(members)) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by_key(|(key, _)| key.to_lowercase());
            format!(
                "{{{}}}",
                list(members.iter().map(|(key, value)| format!("{key}:{}", write(value, notation))).collect())
            )
        }
        (Notation::Python, Value::Object(members)) => {
            let is_bare = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
            let key = |key: &str| if is_bare(key) { key.to_owned() } else { json!(key).to_string() };
            format!("({})", list(members.iter().map(|(name, value)| format!("{}={value}", key(name))).collect()))
        }
        (Notation::Tagged { before_key, before_value, after_value }, Value::Object(members)) => {
            let raw = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
            members
                .iter()
                .map(|(key, value)| [before_key, key, before_value, &raw(value), after_value].concat())
                .collect()
        }
        _ => value.to_string(),
    }
}

/// Converts `text` from `notation` to JSON text, keeping any duplicate keys.
pub fn read(text: &str, schema: &Schema, notation: Notation) -> String {
    match notation {
        Notation::Json => text.to_owned(),
        Notation::Gemma => {
            static TOKEN: std::sync::LazyLock<Regex> = std::sync::LazyLock::new(|| {
                Regex::new(r#"(?s)<\|"\|>(?<text>.*?)<\|"\|>|(?<before>[{,])(?<key>[^:,{}\[\]<]+):|None"#).unwrap()
            });
            let translate = |found: &Captures| match (found.name("text"), found.name("key")) {
                (Some(text), _) => json!(text.as_str()).to_string(),
                (_, Some(key)) => format!("{}{}:", &found["before"], json!(key.as_str())),
                _ => "null".to_owned(),
            };
            TOKEN.replace_all(text, translate).into_owned()
        }
        Notation::Python => {
            static TOKEN: std::sync::LazyLock<Regex> = std::sync::LazyLock::new(|| {
                Regex::new(r#""(?:[^"\\]|\\.)*"|(?<key>[\w-]+)=|[()=]|True|False|None"#).unwrap()
            });
            let translate = |found: &Captures| match (found.name("key"), &found[0]) {
                (Some(key), _) => format!("{}:", json!(key.as_str())),
                (_, "(") => "{".to_owned(),
                (_, ")") => "}".to_owned(),
                (_, "=") => ":".to_owned(),
                (_, "None") => "null".to_owned(),
                (_, word @ ("True" | "False")) => word.to_lowercase(),
                (_, string) => string.to_owned(),
            };
            TOKEN.replace_all(text, translate).into_owned()
        }
        Notation::Tagged { before_key, before_value, after_value } => {
            let (mut rest, mut members) = (text, Vec::new());
            while !rest.is_empty() {
                let (key, after_key) = rest.strip_prefix(before_key).unwrap().split_once(before_value).unwrap();
                let (raw, after) = after_key.split_once(after_value).unwrap();
                let value = if schema.is_text(key) { json!(raw) } else { schema.read_argument(key, raw) };
                members.push(format!("{}:{value}", json!(key)));
                rest = after;
            }
            format!("{{{}}}", members.join(","))
        }
    }
}
