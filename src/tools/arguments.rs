//! Declaring a tool's arguments, and reading them from a call.

use serde_json::{Map, Value, json};

use super::ToolError;
use claw_chat::ToolSpec;

/// The type and name of one of a tool's arguments.
#[derive(Debug, Clone, Copy)]
pub enum Parameter {
    Text(&'static str),
    OptionalText(&'static str),
    Count(&'static str),
    OptionalCount(&'static str),
}

/// Builds a tool spec with a flat schema and an example call. Small models learn more from one example than from a
/// description of each argument.
pub fn spec(name: &str, summary: &str, example: &str, parameters: &[Parameter]) -> ToolSpec {
    let mut properties = Map::new();
    let mut required = Vec::new();
    for &parameter in parameters {
        let (name, kind) = match parameter {
            Parameter::Text(name) => {
                required.push(name);
                (name, "string")
            }
            Parameter::Count(name) => {
                required.push(name);
                (name, "integer")
            }
            Parameter::OptionalText(name) => (name, "string"),
            Parameter::OptionalCount(name) => (name, "integer"),
        };
        properties.insert(name.to_owned(), json!({ "type": kind }));
    }
    let mut parameters = json!({ "type": "object", "properties": properties });
    if !required.is_empty() {
        parameters["required"] = json!(required);
    }
    let description =
        if example.is_empty() { summary.to_owned() } else { format!("{summary} Example: {name}({example})") };
    ToolSpec { name: name.to_owned(), description, parameters }
}

pub fn text<'a>(arguments: &'a Value, name: &'static str) -> Result<&'a str, ToolError> {
    arguments[name].as_str().ok_or(ToolError::Argument { name, expected: "a string" })
}

pub fn optional_text<'a>(arguments: &'a Value, name: &'static str) -> Result<Option<&'a str>, ToolError> {
    if arguments[name].is_null() { Ok(None) } else { text(arguments, name).map(Some) }
}

/// Reads a required argument that is a whole number from 0 up.
pub fn count(arguments: &Value, name: &'static str) -> Result<usize, ToolError> {
    if arguments[name].is_null() {
        return Err(ToolError::Argument { name, expected: "a whole number" });
    }
    Ok(optional_count(arguments, name)?.unwrap_or(0) as usize)
}

/// Reads an optional argument that is a whole number from 1 up. Models write 0 to mean the default, so 0 counts as
/// omitted.
pub fn optional_count(arguments: &Value, name: &'static str) -> Result<Option<u64>, ToolError> {
    let number = match &arguments[name] {
        Value::Null => return Ok(None),
        Value::String(digits) => digits.trim().parse().ok(),
        other => other.as_f64(),
    };
    match number {
        Some(number) if number >= 0.0 && number.fract() == 0.0 => Ok(Some(number as u64).filter(|&count| count > 0)),
        _ => Err(ToolError::Argument { name, expected: "a whole number from 1 up" }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_may_come_as_digits_or_as_a_whole_float() {
        let count = |value| optional_count(&json!({ "n": value }), "n");
        for seven in [json!(7), json!(7.0), json!("7")] {
            assert_eq!(count(seven), Ok(Some(7)));
        }
        assert_eq!(count(json!(0)), Ok(None));
        assert_eq!(count(json!(null)), Ok(None));
        for wrong in [json!(-1), json!(1.5), json!("inf"), json!([1])] {
            assert_eq!(count(wrong).unwrap_err().to_string(), "Call again with n as a whole number from 1 up.");
        }
    }
}
