//! The git tools that only read, and so need no approval.

use serde_json::Value;

use super::command::Git;
use super::diff::{first_lines, summary};
use super::status::Entry;
use crate::arguments::{self, Parameter::*};
use crate::{Action, Effect, Tool, ToolError};
use claw_chat::ToolSpec;

const LOG_COMMITS: u64 = 15;
const MAX_LOG_COMMITS: u64 = 1000;
const BLAME_LINES: u64 = 60;

#[derive(Clone, Copy)]
pub enum GitQuery {
    Status,
    Diff,
    Log,
    Show,
    Blame,
}

#[derive(Clone)]
pub struct GitRead {
    pub git: Git,
    pub max_bytes: usize,
    pub query: GitQuery,
}

impl Tool for GitRead {
    fn spec(&self) -> ToolSpec {
        let path = OptionalText("path");
        let (name, summary, parameters): (_, _, &[_]) = match self.query {
            GitQuery::Status => ("git_status", "Name the branch, and the files that are not committed.", &[]),
            GitQuery::Diff => ("git_diff", "Show the changes that are not committed.", &[path]),
            GitQuery::Log => ("git_log", "List the latest commits.", &[path, OptionalCount("count")]),
            GitQuery::Show => ("git_show", "Show one commit and its changes.", &[Text("revision"), path]),
            GitQuery::Blame => {
                ("git_blame", "Show who last changed each line.", &[Text("path"), OptionalCount("start_line")])
            }
        };
        arguments::spec(name, summary, "", parameters)
    }

    fn effect(&self) -> Effect {
        Effect::Read
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        self.git.check_repository()?;
        let (tool, path) = (self.clone(), self.git.path_in(arguments)?);
        Ok(match self.query {
            GitQuery::Status => Action::new(None, async move { tool.status(&path).await }),
            GitQuery::Diff => Action::new(None, async move { tool.diff(&path).await }),
            GitQuery::Log => {
                let count = arguments::optional_count(arguments, "count")?.unwrap_or(LOG_COMMITS).min(MAX_LOG_COMMITS);
                Action::new(None, async move { tool.log(&path, count).await })
            }
            GitQuery::Show => {
                let revision = super::revision(arguments, "revision")?;
                Action::new(None, async move { tool.show(&revision, &path).await })
            }
            GitQuery::Blame => {
                self.git.workspace.open_as_named(&path)?;
                let start = arguments::optional_count(arguments, "start_line")?.unwrap_or(1);
                Action::new(None, async move { tool.blame(&path, start).await })
            }
        })
    }
}

impl GitRead {
    async fn status(&self, path: &str) -> Result<String, ToolError> {
        let status = self.git.status(path).await?;
        let lines = status.entries.iter().map(Entry::line).reduce(|all, line| all + "\n" + &line);
        let lines = lines.unwrap_or_else(|| "Everything is committed.".to_owned());
        Ok(first_lines(&format!("Branch: {}\n{lines}", status.branch), self.max_bytes))
    }

    async fn diff(&self, path: &str) -> Result<String, ToolError> {
        let mut files = self.git.patch("diff", &["--cached"], path).await?;
        files.extend(self.git.unstaged(path, &self.git.status(path).await?.entries).await?);
        Ok(if files.is_empty() {
            "No changes.".to_owned()
        } else {
            summary(&files, &self.git.workspace, self.max_bytes)
        })
    }

    async fn log(&self, path: &str, count: u64) -> Result<String, ToolError> {
        let count = format!("--max-count={count}");
        let log = self.git.read(&["log", "--format=%h %as %an: %s", &count, "--", path]).await?;
        Ok(if log.is_empty() { format!("No commit has changed {path}.") } else { first_lines(&log, self.max_bytes) })
    }

    async fn show(&self, revision: &str, path: &str) -> Result<String, ToolError> {
        let commit = format!("{revision}^{{commit}}");
        let heading = self.git.read(&["log", "-1", "--format=%h %as %an%n%B", &commit, "--"]).await?;
        let heading = first_lines(&heading, self.max_bytes / 3);
        let files = self.git.patch("show", &["--format=", "--first-parent", &commit], path).await?;
        Ok(format!("{heading}\n\n{}", summary(&files, &self.git.workspace, self.max_bytes - heading.len())))
    }

    async fn blame(&self, path: &str, start: u64) -> Result<String, ToolError> {
        let range = format!("{start},+{BLAME_LINES}");
        let lines = self.git.read(&["blame", "--no-textconv", "--date=short", "-L", &range, "--", path]).await?;
        Ok(first_lines(&lines, self.max_bytes))
    }
}
