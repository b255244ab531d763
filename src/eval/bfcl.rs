//! Runs cases from the Berkeley Function Calling Leaderboard (BFCL). Each is one request with its expected tool calls.

use std::path::Path;
use std::time::Instant;

use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::audit::Audit;
use super::check::Fault;
use super::{EvalError, Trial};
use claw_chat::{Error, Field, Model, Request, ToolCall, Transcript};
use claw_home::read_text;

const MAX_TOKENS: usize = 512;

pub struct Case {
    pub id: String,
    request: Request,
    expected: Vec<Expected>,
}

#[derive(Deserialize)]
struct Expected {
    name: String,
    /// The accepted values of each argument. An empty string in the list means that the argument may be omitted.
    arguments: Map<String, Value>,
}

pub fn read(file: &Path) -> Result<Vec<Case>, EvalError> {
    let case = |line: &str| -> Result<Case, Box<dyn std::error::Error>> {
        let json = serde_json::from_str(line)?;
        let root = Field::root(&json);
        Ok(Case {
            id: root.get("id").required()?,
            request: Request::from_json(&root)?,
            expected: root.get("expected").required()?,
        })
    };
    let text = read_text(file)?;
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    lines
        .map(|(number, line)| {
            case(line)
                .map_err(|error| EvalError::Data { file: file.to_owned(), fault: format!("line {number}: {error}") })
        })
        .collect()
}

impl Case {
    pub async fn run(&self, model: &dyn Model, think: bool) -> Result<Trial, EvalError> {
        let mut request = Request { think, max_tokens: (!think).then_some(MAX_TOKENS), ..self.request.clone() };
        request.sampling.temperature = (!think).then_some(0.0);
        let (audit, started, mut heard, mut faults) =
            (Audit::of(model), Instant::now(), Transcript::default(), Vec::new());
        let mut events = audit.chat(request);
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => heard.add(&event),
                Err(error @ Error::Failed(_)) => return Err(error.into()),
                Err(error) => faults.push(Fault::Ending(format!("an error: {error}"))),
            }
        }
        faults.extend(Some(audit.invalid_calls()).filter(|&count| count > 0).map(Fault::InvalidCalls));
        faults.extend((!all_match(&heard.reply.calls, &self.expected)).then_some(Fault::Calls));
        let calls: String =
            heard.reply.calls.iter().map(|call| format!("> {} {}\n", call.name, call.arguments)).collect();
        let expected: String = self
            .expected
            .iter()
            .map(|it| format!("expected: {} {}\n", it.name, Value::from(it.arguments.clone())))
            .collect();
        Ok(Trial {
            task: format!("bfcl/{}", self.id),
            kind: self.id.trim_end_matches(|sign: char| sign.is_ascii_digit() || sign == '_').to_owned(),
            faults,
            steps: heard.reply.calls.len(),
            usage: heard.usage,
            seconds: started.elapsed().as_secs_f64(),
            transcript: format!("{}\n{calls}{expected}", heard.reply.text),
            ..Trial::default()
        })
    }
}

/// True if the calls match the expected ones in any order, with none missing or extra.
fn all_match(calls: &[ToolCall], expected: &[Expected]) -> bool {
    let mut left: Vec<_> =
        calls.iter().map(|call| (&call.name, serde_json::from_str(&call.arguments).unwrap_or_default())).collect();
    let each_is_made = expected.iter().all(|expected| {
        let found = left
            .iter()
            .position(|(name, given)| **name == expected.name && has_right_values(given, &expected.arguments));
        found.map(|index| left.remove(index)).is_some()
    });
    each_is_made && left.is_empty()
}

fn has_right_values(given: &Map<String, Value>, expected: &Map<String, Value>) -> bool {
    given.keys().all(|key| expected.contains_key(key))
        && expected.iter().all(|(key, right)| {
            let mut right = right.as_array().into_iter().flatten();
            right.any(|right| given.get(key).map_or(right == "", |value| is_same(value, right)))
        })
}

/// Compares two values. As in BFCL's own checker, strings ignore case, spaces and some punctuation.
fn is_same(given: &Value, right: &Value) -> bool {
    let bare =
        |text: &str| text.replace([' ', ',', '.', '/', '-', '_', '*', '^'], "").replace('\'', "\"").to_lowercase();
    match (given, right) {
        (Value::String(given), Value::String(right)) => bare(given) == bare(right),
        (Value::Number(given), Value::Number(right)) => given.as_f64() == right.as_f64(),
        (Value::Array(given), Value::Array(right)) => {
            given.len() == right.len() && given.iter().zip(right).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(given), Value::Object(right)) => has_right_values(given, right),
        _ => given == right,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn calls_match_in_any_order_with_nothing_missing_or_added() {
        let expected = json!([
            {"name": "f", "arguments": {"city": ["New York"], "unit": ["", "km"]}},
            {"name": "f", "arguments": {"range": [{"min": [1.0]}]}},
        ]);
        let expected: Vec<Expected> = serde_json::from_value(expected).unwrap();
        let matches = |arguments: &[&str]| {
            let call =
                |arguments: &&str| ToolCall { id: String::new(), name: "f".into(), arguments: (*arguments).into() };
            all_match(&arguments.iter().map(call).collect::<Vec<_>>(), &expected)
        };
        let (city, range) = (r#"{"city": "new-york"}"#, r#"{"range": {"min": 1}}"#);
        assert!(matches(&[range, city]));
        for wrong in [
            &[city][..],
            &[city, range, city],
            &[r#"{"city": "New York", "unit": "mi"}"#, range],
            &[r#"{"unit": "km"}"#, range],
        ] {
            assert!(!matches(wrong), "{wrong:?}");
        }
    }

    #[test]
    #[ignore = "reads ../shared"]
    fn shared_cases_are_read_and_only_the_irrelevant_ones_pass_without_a_call() {
        let cases = read(&claw_testing::shared("bfcl/dev.jsonl")).unwrap();
        assert!(
            cases.len() == 200
                && cases.iter().all(|case| all_match(&[], &case.expected) == case.id.starts_with("irrelevance"))
        );
    }
}
