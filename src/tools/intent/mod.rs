//! `file_ask` and `file_change`, which take an intent in words.
//!
//! The model names the file and what it wants. Code picks the text that matters, puts one plain prompt to the same
//! model, and checks what comes back.

mod ask;
mod change;
mod excerpt;
mod rewrite;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};

pub use ask::FileAsk;
pub use change::FileChange;

use super::ToolError;
use crate::prompts::PlainModel;

/// What a tool needs to put a prompt of its own to the model.
pub struct Context<'a> {
    pub model: PlainModel<'a>,
    /// The user's own words, since a call may have lost a detail of them.
    pub request: &'a str,
    /// Text that came with the request.
    pub input: Option<&'a str>,
    pub language: Option<&'a str>,
    pub scope: Scope,
}

/// How much of a file a request needs.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// A few lines, which a search can find.
    Lines,
    Whole,
    /// All of it, for a figure that has to be calculated.
    Sum,
}

/// Of a long request or input, a tool's prompt has only the start.
const MAX_REQUEST_BYTES: usize = 2000;

impl Context<'_> {
    /// Fills a prompt. It gets the user's words too, unless `said` is those already.
    fn prompt(&self, name: &str, said: &str, mut values: Value) -> Result<String, ToolError> {
        let parts = [Some(self.request).filter(|request| request.trim() != said.trim()), self.input];
        let parts = parts.into_iter().flatten().map(|part| &part[..part.floor_char_boundary(MAX_REQUEST_BYTES)]);
        values["request"] = json!(parts.collect::<Vec<_>>().join("\n"));
        values["language"] = json!(self.language);
        self.model.prompts.fill(name, &values).map_err(|fault| ToolError::Other(format!("Tell the user that {fault}.")))
    }
}

/// The tools whose work this one does. An agent needs the rights to all of them.
pub fn exact_tools_behind(tool: &str) -> &'static [&'static str] {
    match tool {
        "file_ask" => &["file_read"],
        "file_change" => &["file_read", "file_edit", "file_write"],
        _ => &[],
    }
}

fn without_model() -> ToolError {
    ToolError::Other("This tool works only inside claw's own agent. Use file_read and file_edit.".to_owned())
}

impl From<crate::chat::Error> for ToolError {
    fn from(error: crate::chat::Error) -> Self {
        Self::Other(format!("The file could not be worked on: {error}. Tell the user."))
    }
}
