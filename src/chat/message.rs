//! The messages of a conversation.

use serde_json::{Value, json};

use super::Field;
use super::error::Error;

/// One message in a conversation.
#[derive(Debug, Clone, PartialEq)]
pub enum Message {
    System(String),
    User(String),
    Assistant(Reply),
    /// The result of the tool call with this id.
    Tool {
        call_id: String,
        content: String,
    },
}

/// An assistant message: the model's reasoning, text and tool calls.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reply {
    pub reasoning: String,
    pub text: String,
    pub calls: Vec<ToolCall>,
}

/// A model's request to run a tool.
#[derive(Debug, Clone, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// The arguments as JSON text, which may be invalid in a history that comes from another program.
    pub arguments: String,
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
