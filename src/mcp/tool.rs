//! A server's tool as one of claw's tools.

use std::sync::Arc;

use rmcp::model::{CallToolRequestParams, CallToolResult, ContentBlock};
use serde_json::{Value, json};

use crate::supervisor::{CallFailure, Supervisor};
use claw_chat::ToolSpec;
use claw_home::keys;
use claw_tools::{Action, Effect, Preview, Program, Tool, ToolError};

pub(crate) struct McpTool {
    pub server: Arc<Supervisor>,
    /// The fingerprint of the server's entry, to which an "always" is bound.
    pub program: String,
    pub their_name: String,
    pub spec: ToolSpec,
    pub effect: Effect,
    /// True if `claw mcp` serves the tool, so that its results are trusted like those of a built-in tool.
    pub is_claws: bool,
    pub max_bytes: usize,
}

impl Tool for McpTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn effect(&self) -> Effect {
        self.effect
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let request = CallToolRequestParams::new(self.their_name.clone())
            .with_arguments(arguments.as_object().cloned().unwrap_or_default());
        let program = Some(self.program.clone());
        let preview = Preview::Call { name: self.spec.name.clone(), arguments: arguments.to_string(), program };
        let (server, max_bytes) = (self.server.clone(), self.max_bytes);
        let mut action = Action::new((self.effect != Effect::Read).then_some(preview), async move {
            match server.call_tool(request).await {
                Ok(result) if result.is_error == Some(true) => Err(ToolError::Other(text_of(&result, max_bytes))),
                Ok(result) => Ok(text_of(&result, max_bytes)),
                Err(CallFailure { fault, may_have_run }) => {
                    let warning =
                        if may_have_run { "The call may have run, so check before you repeat it. " } else { "" };
                    let (name, fault) = (&server.name, fault.explain(&server.name));
                    Err(ToolError::Other(format!("The server {name} failed: {fault}\n{warning}Tell the user.")))
                }
            }
        });
        action.source = (!self.is_claws).then(|| self.server.name.clone());
        Ok(if self.effect == Effect::Read { action } else { action.running(Program::Trusted) })
    }
}

fn text_of(result: &CallToolResult, max_bytes: usize) -> String {
    let part = |block: &ContentBlock| {
        let block = json!(block);
        let text = [&block["text"], &block["resource"]["text"], &block["uri"]].into_iter().find_map(Value::as_str);
        text.map_or_else(|| format!("({} left out)", block["type"].as_str().unwrap_or_default()), str::to_owned)
    };
    let text = keys::masked(&result.content.iter().map(part).collect::<Vec<_>>().join("\n"));
    match &result.structured_content {
        _ if text.len() > max_bytes => {
            format!("{}\n(the start of {} bytes)", &text[..text.floor_char_boundary(max_bytes)], text.len())
        }
        Some(json) if text.is_empty() => {
            text_of(&CallToolResult::success(vec![ContentBlock::text(json.to_string())]), max_bytes)
        }
        None if text.is_empty() => "(no output)".to_owned(),
        _ => text,
    }
}
