//! Adds the Python behaviour that chat templates expect and that minijinja lacks or implements differently.

use std::fmt::Write;

use minijinja::value::{Kwargs, ValueKind, from_args};
use minijinja::{Environment, Error, ErrorKind, State, Value};
use serde_json::Value as Json;

const MAX_INDENT: usize = 64;

pub fn install(environment: &mut Environment<'static>) {
    environment.set_unknown_method_callback(method);
    environment.add_filter("tojson", tojson);
    environment.add_function("raise_exception", |message: String| Err::<(), _>(invalid(message)));
    let has_items = |value: &Value| matches!(value.kind(), ValueKind::String | ValueKind::Seq | ValueKind::Map);
    environment.add_test("sequence", move |value: &Value| has_items(value) || value.kind() == ValueKind::Iterable);
    environment.add_test("iterable", move |value: &Value| {
        has_items(value) || matches!(value.kind(), ValueKind::Iterable | ValueKind::Undefined)
    });
}

pub fn invalid(message: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}

fn method(state: &mut State, value: &Value, name: &str, arguments: &[Value]) -> Result<Value, Error> {
    let Some(text) = value.as_str() else {
        return minijinja_contrib::pycompat::unknown_method_callback(state, value, name, arguments);
    };
    let argument = || from_args::<(&str,)>(arguments).map(|(argument,)| argument);
    Ok(match name {
        "removeprefix" => text.strip_prefix(argument()?).unwrap_or(text).into(),
        "removesuffix" => text.strip_suffix(argument()?).unwrap_or(text).into(),
        "index" => text[..text.find(argument()?).ok_or_else(|| invalid("substring not found"))?].chars().count().into(),
        "partition" => {
            let separator = argument()?;
            Value::from_iter(text.split_once(separator).map_or([text, "", ""], |(head, tail)| [head, separator, tail]))
        }
        "rsplit" => {
            let (separator, splits): (&str, Option<usize>) = from_args(arguments)?;
            let parts: Vec<_> = text.rsplitn(splits.map_or(usize::MAX, |n| n.saturating_add(1)), separator).collect();
            parts.into_iter().rev().collect()
        }
        _ => return minijinja_contrib::pycompat::unknown_method_callback(state, value, name, arguments),
    })
}

/// Implements the `tojson` filter like Python's `json.dumps`, with the defaults that transformers gives it.
fn tojson(value: &Value, options: Kwargs) -> Result<String, Error> {
    let indent = options.get::<Option<usize>>("indent")?.map(|width| width.min(MAX_INDENT));
    let (comma, colon) = match options.get::<Option<Vec<String>>>("separators")?.as_deref() {
        Some([comma, colon]) => (comma.clone(), colon.clone()),
        _ => (if indent.is_some() { "," } else { ", " }.to_owned(), ": ".to_owned()),
    };
    let mut json = serde_json::to_value(value).map_err(invalid)?;
    if options.get::<Option<bool>>("sort_keys")? == Some(true) {
        json.sort_all_objects();
    }
    let mut dump = Dump { text: String::new(), indent, comma, colon };
    dump.value(&json, 0);
    if options.get::<Option<bool>>("ensure_ascii")? != Some(true) {
        return Ok(dump.text);
    }
    Ok(dump.text.encode_utf16().fold(String::new(), |mut ascii, unit| {
        match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => ascii.push(byte.into()),
            _ => drop(write!(ascii, "\\u{unit:04x}")),
        }
        ascii
    }))
}

/// Writes `value` as the `tojson` filter does by default.
pub fn dumps(value: &Json) -> String {
    let mut dump = Dump { text: String::new(), indent: None, comma: ", ".to_owned(), colon: ": ".to_owned() };
    dump.value(value, 0);
    dump.text
}

struct Dump {
    text: String,
    indent: Option<usize>,
    comma: String,
    colon: String,
}

impl Dump {
    fn value(&mut self, value: &Json, depth: usize) {
        match value {
            Json::Array(items) if !items.is_empty() => {
                self.items(['[', ']'], items.iter().map(|item| (None, item)), depth)
            }
            Json::Object(entries) if !entries.is_empty() => {
                self.items(['{', '}'], entries.iter().map(|(key, item)| (Some(key.as_str()), item)), depth);
            }
            Json::Number(number) if number.is_f64() => self.text.push_str(&float(number.as_f64().unwrap_or_default())),
            plain => self.text.push_str(&plain.to_string()),
        }
    }

    fn items<'a>(
        &mut self,
        brackets: [char; 2],
        items: impl Iterator<Item = (Option<&'a str>, &'a Json)>,
        depth: usize,
    ) {
        self.text.push(brackets[0]);
        for (index, (key, item)) in items.enumerate() {
            self.text.push_str(if index > 0 { &self.comma } else { "" });
            self.new_line(depth + 1);
            self.text.extend(key.map(|key| format!("{}{}", Json::from(key), self.colon)));
            self.value(item, depth + 1);
        }
        self.new_line(depth);
        self.text.push(brackets[1]);
    }

    fn new_line(&mut self, depth: usize) {
        self.text.extend(self.indent.map(|width| format!("\n{}", " ".repeat(width * depth))));
    }
}

/// Formats a float as Python does. Both languages switch to exponents at the same magnitudes, but Python signs the
/// exponent and pads it to two digits.
fn float(number: f64) -> String {
    let text = format!("{number:?}");
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text,
    }
}
