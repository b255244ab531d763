//! The turns of a conversation.

/// One turn.
#[derive(Debug, Clone, PartialEq)]
pub enum Message {
    System(String),
    User(String),
    Assistant(Reply),
    /// What the call with this id returned.
    Tool {
        call_id: String,
        content: String,
    },
}

/// What a model said in one turn.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reply {
    pub reasoning: String,
    pub text: String,
    pub calls: Vec<ToolCall>,
}

/// A model's wish to run a tool.
#[derive(Debug, Clone, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// JSON text. In a history that comes from elsewhere it may be broken.
    pub arguments: String,
}
