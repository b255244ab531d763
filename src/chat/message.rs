//! The messages of a conversation.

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
