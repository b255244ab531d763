//! The `git_*` tools.

mod changing;
mod command;
mod diff;
mod reading;
mod selection;
mod status;
#[cfg(test)]
mod tests;

use serde_json::Value;

use super::{Found, Group, Registry, ToolError, arguments};
use changing::{GitChange, GitVerb};
pub use command::Git;
use reading::{GitQuery, GitRead};

pub fn register(git: &Git, max_bytes: usize, registry: &mut Registry) {
    for query in [GitQuery::Status, GitQuery::Diff, GitQuery::Log, GitQuery::Show, GitQuery::Blame] {
        registry.register_in(Group::HISTORY, GitRead { git: git.clone(), max_bytes, query });
    }
    for verb in [GitVerb::Stage, GitVerb::Commit, GitVerb::Branch, GitVerb::Restore] {
        registry.register_in(Group::GIT, GitChange { git: git.clone(), max_bytes, verb });
    }
    registry.register_in(Group::COMMIT, GitChange { git: git.clone(), max_bytes, verb: GitVerb::DescribedCommit });
}

impl Git {
    /// Returns the resolved `path` of a call, or `.` if it has none. It need not exist, since it may have been deleted.
    fn path_in(&self, arguments: &Value) -> Result<String, ToolError> {
        let path = arguments::optional_text(arguments, "path")?.filter(|path| !path.is_empty()).unwrap_or(".");
        let (Found::File(path) | Found::Folder(path) | Found::SameNameElsewhere(path) | Found::Missing(path)) =
            self.workspace.paths().resolve(path)?;
        Ok(path)
    }
}

/// Reads an argument that names a commit or a branch. It can be neither an option, nor a file in a commit.
fn revision(arguments: &Value, name: &'static str) -> Result<String, ToolError> {
    let text = arguments::text(arguments, name)?.trim();
    let is_valid = text.len() <= 200 && regex!(r"^[\w@][\w@/.+#~^{}-]*$").is_match(text) && !text.contains("..");
    is_valid
        .then(|| text.to_owned())
        .ok_or(ToolError::Argument { name, expected: "a name such as main, without spaces" })
}

/// Joins words as a person would type them, for a preview.
fn command_line<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    Vec::from_iter(words.into_iter().map(|word| shlex::try_quote(word).unwrap_or(word.into()))).join(" ")
}
