//! Replaces lone UTF-16 surrogates in JSON with U+FFFD. JavaScript clients write one when they cut a text in the middle
//! of an emoji, and then send it again with every later request of the conversation.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde_json::Value;

const REPLACEMENT: &str = r"\ufffd";

/// Parses JSON that may have lone surrogates, in its strings or in the JSON text of a tool call's `arguments`.
pub fn parse(text: &str) -> serde_json::Result<Value> {
    let mut json = serde_json::from_str(&replace_escaped(text))?;
    replace_in_arguments(&mut json);
    Ok(json)
}

/// Replaces each surrogate that is encoded like a character, if that is all that keeps `bytes` from being UTF-8.
pub fn replace_encoded(bytes: &[u8]) -> Cow<'_, [u8]> {
    if str::from_utf8(bytes).is_ok() {
        return bytes.into();
    }
    let mut replaced = bytes.to_vec();
    for start in 0..bytes.len() {
        if let [0xED, 0xA0..=0xBF, 0x80..=0xBF, ..] = bytes[start..] {
            replaced[start..start + 3].copy_from_slice("\u{fffd}".as_bytes());
        }
    }
    if str::from_utf8(&replaced).is_ok() { replaced.into() } else { bytes.into() }
}

/// Replaces each escape of a surrogate that is not half of a pair. The length stays, and so do the positions in errors.
fn replace_escaped(json: &str) -> Cow<'_, str> {
    // Escaped backslashes and pairs are matched too, so that no match starts inside one.
    let escapes = regex!(
        r"(?x) \\\\
        | \\u[dD][89abAB][[:xdigit:]]{2} \\u[dD][c-fC-F][[:xdigit:]]{2}
        | \\u[dD][89a-fA-F][[:xdigit:]]{2}"
    );
    let mut replaced = Cow::Borrowed(json);
    for lone in escapes.find_iter(json).filter(|escape| escape.len() == REPLACEMENT.len()) {
        replaced.to_mut().replace_range(lone.range(), REPLACEMENT);
    }
    replaced
}

/// Mends each `arguments` that is a JSON object in a string. Otherwise the model would see that call without any.
fn replace_in_arguments(json: &mut Value) {
    if let Some(Value::String(arguments)) = json.get_mut("arguments")
        && arguments.trim_start().starts_with('{')
        && let Cow::Owned(replaced) = replace_escaped(arguments)
        && serde_json::from_str::<IgnoredAny>(&replaced).is_ok()
    {
        *arguments = replaced;
    }
    match json {
        Value::Array(items) => items.iter_mut().for_each(replace_in_arguments),
        Value::Object(fields) => fields.values_mut().for_each(replace_in_arguments),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_string_is_read_as_lossy_utf16() {
        let pieces: [(&str, &[u16]); 8] = [
            (r"\ud83c", &[0xD83C]),
            (r"\uDBFF", &[0xDBFF]),
            (r"\udf89", &[0xDF89]),
            (r"\uDC00", &[0xDC00]),
            (r"\ud7ff", &[0xD7FF]),
            (r"\\", &[0x5C]),
            ("ud83c", &[0x75, 0x64, 0x38, 0x33, 0x63]),
            ("🎉", &[0xD83C, 0xDF89]),
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (text, units): (String, Vec<_>) = (0..random.usize(0..7)).filter_map(|_| random.choice(pieces)).unzip();
            let expected = String::from_utf16_lossy(&units.concat());
            assert_eq!(parse(&format!(r#"{{"{text}": "{text}"}}"#)).unwrap(), json!({&expected: expected}), "{text}");
        }
    }

    #[test]
    fn arguments_change_only_if_they_are_a_json_object() {
        let parsed = |arguments| parse(&json!([{"arguments": arguments}]).to_string()).unwrap()[0]["arguments"].clone();
        assert_eq!(parsed(r#"{"a": "\ud83c"}"#), r#"{"a": "\ufffd"}"#);
        for text in [r#"{"a": "\\ud83c"}"#, r"printf \ud83c", r"{ printf \ud83c; }"] {
            assert_eq!(parsed(text), text);
        }
    }
}
