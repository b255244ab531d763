//! Converts between these types and the JSON of OpenAI's Chat Completions API, the format in which other programs
//! exchange conversations.

use serde_json::{Value, json};

use super::{Error, Field, Message, Reply, Request, ToolCall, ToolChoice, ToolSpec};

impl Request {
    /// Reads `messages` and the tools, and ignores other keys.
    pub fn from_json(body: &Field) -> Result<Self, Error> {
        let request = Self { messages: body.get("messages").each(Message::from_json)?, ..Self::with_tools(body)? };
        if request.messages.is_empty() {
            return Err(body.get("messages").fault("must list at least one message"));
        }
        Ok(request)
    }

    /// Reads `tools`, `tool_choice` and `parallel_tool_calls`, in the form of either Chat Completions or the Responses
    /// API.
    pub fn with_tools(body: &Field) -> Result<Self, Error> {
        let mut tools = body.get("tools").each(tool)?;
        let mut choice = body.get("tool_choice");
        if choice.value["type"] == "allowed_tools" {
            let allowed = choice.get("allowed_tools").or(choice);
            let names = allowed.get("tools").each(|tool| function(tool).get("name").text())?;
            let names: std::collections::HashSet<_> = names.into_iter().collect();
            tools.retain(|tool| names.contains(&tool.name));
            choice = allowed.get("mode");
        }
        let single_call = body.get("parallel_tool_calls").optional()? == Some(false);
        Ok(Self { tools, tool_choice: tool_choice(&choice)?, single_call, ..Self::default() })
    }
}

impl Message {
    pub fn from_json(message: Field) -> Result<Self, Error> {
        message.without(&["images", "audio", "function_call"])?;
        let content = message.get("content").content()?;
        Ok(match message.get("role").required()? {
            "system" | "developer" => Message::System(content),
            "user" => Message::User(content),
            "assistant" => Message::Assistant(Reply {
                reasoning: message.get("reasoning_content").or(message.get("thinking")).text()?,
                text: content,
                calls: message.get("tool_calls").each(call)?,
            }),
            "tool" | "function" => {
                Message::Tool { call_id: message.get("tool_call_id").or(message.get("tool_name")).text()?, content }
            }
            _ => return Err(message.get("role").fault("must be system, developer, user, assistant or tool")),
        })
    }
}

impl Reply {
    pub fn to_json(&self) -> Value {
        let mut message = json!({"role": "assistant", "content": self.text});
        if !self.reasoning.is_empty() {
            message["reasoning_content"] = json!(self.reasoning);
        }
        if !self.calls.is_empty() {
            message["tool_calls"] = self.calls.iter().map(ToolCall::to_json).collect();
        }
        message
    }
}

impl ToolCall {
    pub fn to_json(&self) -> Value {
        json!({"id": self.id, "type": "function", "function": {"name": self.name, "arguments": self.arguments}})
    }
}

fn call(call: Field) -> Result<ToolCall, Error> {
    let function = call.object("function")?;
    let arguments = function.get("arguments").value;
    let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
    Ok(ToolCall { id: call.get("id").text()?, name: function.get("name").required()?, arguments })
}

/// Returns a tool's function definition. Chat Completions nests it under `function`, and the Responses API does not.
fn function(tool: Field) -> Field {
    tool.get("function").or(tool)
}

fn tool(tool: Field) -> Result<ToolSpec, Error> {
    if let Some(kind) = tool.get("type").optional::<&str>()?.filter(|&kind| kind != "function") {
        return Err(tool.get("type").fault(format!("is {kind:?}, but claw has only functions; leave this tool out")));
    }
    let function = function(tool);
    let (name, description) = (function.get("name").required()?, function.get("description").text()?);
    Ok(ToolSpec { name, description, parameters: function.get("parameters").value.clone() })
}

fn tool_choice(choice: &Field) -> Result<ToolChoice, Error> {
    match (choice.value.as_str(), function(choice.clone()).get("name").optional()?) {
        _ if !choice.is_given() => Ok(ToolChoice::Auto),
        (Some("auto"), _) => Ok(ToolChoice::Auto),
        (Some("required"), _) => Ok(ToolChoice::Required),
        (Some("none"), _) => Ok(ToolChoice::None),
        (_, Some(name)) => Ok(ToolChoice::Named(name)),
        _ => Err(choice.fault("must be auto, required, none or a function with its name")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(message: Value) -> Result<Vec<Message>, String> {
        let request = Request::from_json(&Field::root(&json!({"messages": [message]})));
        request.map(|request| request.messages).map_err(|error| error.to_string())
    }

    #[test]
    fn content_is_the_same_in_every_form() {
        let plain = messages(json!({"role": "assistant", "content": ""})).unwrap();
        assert_eq!(messages(json!({"role": "assistant"})).unwrap(), plain);
        for content in [json!(null), json!([]), json!([{"type": "text", "text": ""}])] {
            assert_eq!(messages(json!({"role": "assistant", "content": content})).unwrap(), plain);
        }
        let parts = json!([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]);
        assert_eq!(messages(json!({"role": "developer", "content": parts})).unwrap(), [Message::System("a\nb".into())]);
    }

    #[test]
    fn an_image_is_refused_with_its_place() {
        let error = messages(json!({"role": "user", "content": [{"type": "image_url"}]})).unwrap_err();
        assert!(error.starts_with("messages[0].content[0].type is \"image_url\""), "{error}");
    }
}
