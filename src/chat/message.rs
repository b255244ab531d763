//! The messages of a conversation.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Content, Error, Field, Part};

/// One message in a conversation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Message {
    System(String),
    User(Content),
    Assistant(Reply),
    /// The result of the tool call with this id.
    Tool {
        call_id: String,
        content: Content,
    },
}

/// An assistant message: the model's reasoning, text and tool calls.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub reasoning: String,
    pub text: String,
    pub calls: Vec<ToolCall>,
}

/// A model's request to run a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// The arguments as JSON text, which may be invalid in a history that comes from another program.
    pub arguments: String,
}

impl Message {
    pub fn user(content: impl Into<Content>) -> Self {
        Self::User(content.into())
    }

    /// Returns the content of a user's message or a tool's result, which are the messages that can have images.
    pub fn content(&self) -> Option<&Content> {
        if let Self::User(content) | Self::Tool { content, .. } = self { Some(content) } else { None }
    }

    pub fn content_mut(&mut self) -> Option<&mut Content> {
        if let Self::User(content) | Self::Tool { content, .. } = self { Some(content) } else { None }
    }

    /// Reads a message of Chat Completions or of ollama.
    pub fn from_json(message: Field) -> Result<Self, Error> {
        let images = message.get("images").each(|image| image.image().map(Part::Image))?;
        let content = Content::from_json(&message.get("content"), Part::from_json)?;
        Self::with_content(&message, images.into_iter().chain(content).collect())
    }

    /// Reads all of a message but its content, which the caller has read.
    pub fn with_content(message: &Field, content: Content) -> Result<Self, Error> {
        message.without(&["audio", "function_call"])?;
        let text = || match content.has_images() {
            true => Err(message.fault("has an image, which only a user's message or a tool's result can have")),
            false => Ok(content.to_string()),
        };
        Ok(match message.get("role").required()? {
            "system" | "developer" => Message::System(text()?),
            "user" => Message::User(content),
            "assistant" => Message::Assistant(Reply {
                reasoning: message.get("reasoning_content").or(message.get("thinking")).text()?,
                text: text()?,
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
