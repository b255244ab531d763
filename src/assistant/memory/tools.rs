//! The `memory_write` and `memory_search` tools.

use std::sync::Arc;

use serde_json::Value;

use super::{Memory, MemoryError};
use claw_chat::ToolSpec;
use claw_tools::arguments::{Parameter, optional_text, spec, text};
use claw_tools::{Action, Effect, Group, Preview, Registry, Tool, ToolError};

const RESULTS: usize = 5;

struct Write(Arc<Memory>);
struct Search(Arc<Memory>);

pub fn register(memory: &Arc<Memory>, registry: &mut Registry) {
    registry.register_in(Group::MEMORY, Write(Arc::clone(memory)));
    registry.register_in(Group::MEMORY, Search(Arc::clone(memory)));
}

impl Tool for Write {
    fn spec(&self) -> ToolSpec {
        let example = r#"text="The user's sister is called Noor.", key="sister's name""#;
        let summary =
            "Remember something for later conversations, as a whole sentence. It replaces the fact with the same key.";
        spec("memory_write", summary, example, &[Parameter::Text("text"), Parameter::OptionalText("key")])
    }

    fn effect(&self) -> Effect {
        Effect::Store
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let (note, key) = (text(arguments, "text")?.to_owned(), optional_text(arguments, "key")?.map(str::to_owned));
        let (preview, memory) = (Preview::call("memory_write", arguments), self.0.clone());
        Ok(Action::new(Some(preview), async move {
            match memory.write(key.as_deref(), &note) {
                Ok(Some(old)) => Ok(format!("Remembered, in place of: {old}")),
                Ok(None) => Ok("Remembered.".to_owned()),
                Err(MemoryError::Length) => Err(ToolError::Argument { name: "text", expected: "one or two sentences" }),
                Err(error) => Err(ToolError::Other(format!("That is not remembered: {error}. Tell the user."))),
            }
        }))
    }
}

impl Tool for Search {
    fn spec(&self) -> ToolSpec {
        let summary = "Search what the user has told you in earlier conversations.";
        spec("memory_search", summary, r#"query="sister""#, &[Parameter::Text("query")])
    }

    fn effect(&self) -> Effect {
        Effect::Read
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let (query, memory) = (text(arguments, "query")?.to_owned(), self.0.clone());
        Ok(Action::new(None, async move {
            let found = memory.search(&query, RESULTS).await;
            let found =
                found.map_err(|error| ToolError::Other(format!("The search failed: {error}. Tell the user.")))?;
            let lines: Vec<_> = found.notes.iter().map(|note| format!("- {note}")).collect();
            Ok(if lines.is_empty() { "No note matches.".to_owned() } else { lines.join("\n") })
        }))
    }
}
