//! The `file_list` tool, which lists the files under a folder.

use serde_json::Value;

use super::arguments::{self, Parameter::OptionalText};
use super::{Action, Effect, Found, Tool, ToolError, Workspace};
use crate::workspace::listing;
use claw_chat::ToolSpec;

pub struct FileList {
    pub workspace: Workspace,
    pub max_bytes: usize,
}

impl Tool for FileList {
    fn spec(&self) -> ToolSpec {
        arguments::spec("file_list", "List files.", "path='docs'", &[OptionalText("path")])
    }

    fn effect(&self) -> Effect {
        Effect::Read
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let path = arguments::optional_text(arguments, "path")?.unwrap_or(".");
        let (workspace, max_bytes) = (self.workspace.clone(), self.max_bytes);
        match workspace.paths().resolve(path)? {
            Found::Folder(folder) => {
                // A walk skips what it cannot read, which would make an unreadable folder look empty.
                workspace.dir().read_dir(&folder).map_err(|cause| ToolError::io(&folder, &cause))?;
                Ok(Action::blocking(None, move |_| Ok(listing(&workspace, &folder, max_bytes))))
            }
            Found::File(path) => Err(ToolError::Other(format!("{path} is a file. Use file_read."))),
            Found::SameNameElsewhere(path) | Found::Missing(path) => Err(workspace.missing(path)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::Scratch;

    #[test]
    fn paths_are_listed_from_the_root_so_that_they_can_be_copied() {
        let scratch = Scratch::with(&[("a.txt", ""), ("docs/b.md", ""), ("docs/old/c.png", "\0")]);
        assert_eq!(scratch.call("file_list", json!({})), "a.txt\ndocs/b.md\ndocs/old/c.png");
        assert_eq!(scratch.call("file_list", json!({ "path": "./docs/" })), "docs/b.md\ndocs/old/c.png");
        assert_eq!(scratch.call("file_list", json!({ "path": "a.txt" })), "error: a.txt is a file. Use file_read.");
        assert_eq!(scratch.call("file_list", json!({ "path": "doc" })), "error: doc does not exist. Similar: docs");
    }
}
