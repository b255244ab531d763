//! A request in the JSON of OpenAI's chat completions, which is how other programs write conversations down.

use serde_json::Value;

use super::{Error, Message, Reply, Request, ToolCall, ToolChoice, ToolSpec};

impl Request {
    /// Reads `messages`, `tools`, `tool_choice` and `parallel_tool_calls`, and ignores other keys.
    pub(crate) fn from_json(body: &Value) -> Result<Self, Error> {
        let request = Self {
            messages: each(body, "messages", message)?,
            tools: each(body, "tools", tool)?,
            tool_choice: tool_choice(&body["tool_choice"])?,
            single_call: body["parallel_tool_calls"] == false,
            ..Self::default()
        };
        if request.messages.is_empty() { Err(invalid("messages must list at least one message")) } else { Ok(request) }
    }
}

fn invalid(reason: impl Into<String>) -> Error {
    Error::InvalidRequest(reason.into())
}

/// Reads the items of the list under `key`. An error gets the place of its item.
fn each<T>(object: &Value, key: &str, read: impl Fn(&Value) -> Result<T, Error>) -> Result<Vec<T>, Error> {
    let placed = |(index, item)| read(item).map_err(|error| invalid(format!("{key}[{index}].{error}")));
    match &object[key] {
        Value::Null => Ok(Vec::new()),
        Value::Array(items) => items.iter().enumerate().map(placed).collect(),
        _ => Err(invalid(format!("{key} must be a list"))),
    }
}

/// The text under `key`; empty where there is none.
fn text(object: &Value, key: &str) -> Result<String, Error> {
    match &object[key] {
        Value::Null => Ok(String::new()),
        Value::String(text) => Ok(text.clone()),
        _ => Err(invalid(format!("{key} must be a string"))),
    }
}

fn message(message: &Value) -> Result<Message, Error> {
    let content = match message["content"] {
        Value::Array(_) => each(message, "content", part)?.join("\n"),
        _ => text(message, "content")?,
    };
    Ok(match message["role"].as_str() {
        Some("system" | "developer") => Message::System(content),
        Some("user") => Message::User(content),
        Some("assistant") => Message::Assistant(Reply {
            reasoning: text(message, "reasoning_content")?,
            text: content,
            calls: each(message, "tool_calls", call)?,
        }),
        Some("tool" | "function") => Message::Tool { call_id: text(message, "tool_call_id")?, content },
        _ => return Err(invalid("role must be system, developer, user, assistant or tool")),
    })
}

fn part(part: &Value) -> Result<String, Error> {
    match part["type"].as_str() {
        Some(kind @ ("text" | "refusal")) => text(part, kind),
        _ => Err(invalid(format!("type is {}, but claw reads only text; leave this part out", part["type"]))),
    }
}

fn call(call: &Value) -> Result<ToolCall, Error> {
    let arguments = &call["function"]["arguments"];
    let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
    Ok(ToolCall { id: text(call, "id")?, name: text(&call["function"], "name")?, arguments })
}

fn tool(tool: &Value) -> Result<ToolSpec, Error> {
    let function =
        tool.get("function").ok_or_else(|| invalid("function is missing; claw has no other kind of tool"))?;
    let (name, description) = (text(function, "name")?, text(function, "description")?);
    Ok(ToolSpec { name, description, parameters: function["parameters"].clone() })
}

fn tool_choice(choice: &Value) -> Result<ToolChoice, Error> {
    match (choice.as_str(), choice["function"]["name"].as_str()) {
        _ if choice.is_null() => Ok(ToolChoice::Auto),
        (Some("auto"), _) => Ok(ToolChoice::Auto),
        (Some("required"), _) => Ok(ToolChoice::Required),
        (Some("none"), _) => Ok(ToolChoice::None),
        (_, Some(name)) => Ok(ToolChoice::Named(name.to_owned())),
        _ => Err(invalid("tool_choice must be auto, required, none or a function with its name")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn messages(message: Value) -> Result<Vec<Message>, String> {
        Request::from_json(&json!({"messages": [message]})).map(|it| it.messages).map_err(|error| error.to_string())
    }

    #[test]
    fn a3_content_is_the_same_in_every_form() {
        let plain = messages(json!({"role": "assistant", "content": ""})).unwrap();
        assert_eq!(messages(json!({"role": "assistant"})).unwrap(), plain);
        for content in [json!(null), json!([]), json!([{"type": "text", "text": ""}])] {
            assert_eq!(messages(json!({"role": "assistant", "content": content})).unwrap(), plain);
        }
        let parts = json!([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]);
        assert_eq!(messages(json!({"role": "developer", "content": parts})).unwrap(), [Message::System("a\nb".into())]);
    }

    #[test]
    fn a3_an_image_is_refused_with_its_place() {
        let error = messages(json!({"role": "user", "content": [{"type": "image_url"}]})).unwrap_err();
        assert!(error.starts_with("messages[0].content[0].type is \"image_url\""), "{error}");
    }
}
