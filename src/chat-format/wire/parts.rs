//! Parsers for the parts of a tool call that several formats share.

use serde_json::Value;

use super::{Notation, Stream};

/// Parses `{"name": "NAME", "KEY": {...}}`, where KEY is `arguments_key`. The caller reads the format's closing text.
pub async fn json_call(stream: &Stream, arguments_key: &str) -> Option<()> {
    stream.expect_each(&["{", "\"name\"", ":", "\""]).await?;
    stream.open_call(&stream.field("\"").await?)?;
    stream.expect_each(&[",", "\"", arguments_key, "\"", ":"]).await?;
    json_arguments(stream).await?;
    // The closing text carries no information, so the model need not generate it if no other call may follow.
    if stream.shape.single_call {
        stream.close_call();
    }
    stream.expect("}").await
}

/// Parses one JSON object and streams it as the call's arguments.
pub async fn json_arguments(stream: &Stream) -> Option<()> {
    stream.space().await;
    stream.sees("{").await.then_some(())?;
    json_text(stream).await
}

/// Streams the JSON object, array or string that comes next into the call's arguments.
pub async fn json_text(stream: &Stream) -> Option<()> {
    let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
    let closes = |character: char| {
        match character {
            _ if escaped => escaped = false,
            '\\' if in_string => escaped = true,
            '"' => in_string = !in_string,
            '{' | '[' if !in_string => depth += 1,
            '}' | ']' if !in_string => depth -= 1,
            _ => {}
        }
        depth == 0 && !in_string
    };
    stream.through(closes, |json| stream.write_arguments(json)).await
}

/// The text around each argument, in a format that tags them one by one.
#[derive(Clone, Copy)]
pub struct Tags {
    pub before_key: &'static str,
    pub before_value: &'static str,
    pub after_value: &'static str,
}

impl From<Tags> for Notation {
    fn from(Tags { before_key, before_value, after_value }: Tags) -> Self {
        Self::Tagged { before_key, before_value, after_value }
    }
}

/// Opens a call to `name` and emits its tagged arguments as a JSON object. The tool's schema decides whether `42` is a
/// number or a string. `wrapper` is a pair of delimiters that a value may stand between.
pub async fn tagged_arguments(stream: &Stream, name: &str, tags: Tags, wrapper: Option<(&str, &str)>) -> Option<()> {
    let schema = stream.open_call(name)?;
    stream.write_arguments("{");
    let mut separator = "";
    while stream.eat(tags.before_key).await {
        let key = stream.field(tags.before_value).await?;
        stream.write_arguments(&format!("{separator}{}: ", Value::from(key.as_str())));
        let mut ends = vec![tags.after_value.to_owned()];
        if let Some((open, close)) = wrapper
            && stream.sees(open).await
        {
            stream.skip(open);
            ends.push(format!("{close}{}", tags.after_value));
        }
        if schema.is_text(&key) {
            raw_string(stream, &ends).await?;
        } else {
            let mut raw = String::new();
            let end = stream.until(&ends, |text| raw.push_str(text)).await?;
            stream.skip(&ends[end]);
            stream.write_arguments(&schema.read_argument(&key, &raw).to_string());
        }
        separator = ", ";
    }
    stream.write_arguments("}");
    Some(())
}

/// Reads unescaped text up to the first of `ends`, and emits it as a JSON string.
pub async fn raw_string(stream: &Stream, ends: &[impl AsRef<str>]) -> Option<()> {
    let escape = |text: &str| {
        let quoted = Value::from(text).to_string();
        stream.write_arguments(&quoted[1..quoted.len() - 1]);
    };
    stream.write_arguments("\"");
    let end = stream.until(ends, escape).await?;
    stream.skip(ends[end].as_ref());
    stream.write_arguments("\"");
    Some(())
}
