//! The git tools that change the index, the history or the working tree. None of them pushes or rewrites a commit.

use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};

use super::command::Git;
use super::diff::summary;
use super::selection::Selection;
use super::{command_line, revision};
use crate::arguments::{self, Parameter::*};
use crate::{Action, Context, Effect, Output, Preview, Tool, ToolError};
use claw_chat::ToolSpec;

const MAX_MESSAGE_BYTES: usize = 20_000;
const MESSAGE_TOKENS: usize = 60;

#[derive(Clone, Copy, PartialEq)]
pub enum GitVerb {
    Stage,
    Commit,
    /// A commit whose message the model writes from the diff.
    DescribedCommit,
    Branch,
    Restore,
}

pub struct GitChange {
    pub git: Git,
    pub max_bytes: usize,
    pub verb: GitVerb,
}

impl Tool for GitChange {
    fn spec(&self) -> ToolSpec {
        let (name, summary, parameters): (_, _, &[_]) = match self.verb {
            GitVerb::Stage => ("git_stage", "Stage the changes in a file or folder.", &[Text("path")]),
            GitVerb::Commit => ("git_commit", "Commit what is staged, or else every change.", &[Text("message")]),
            GitVerb::DescribedCommit => {
                ("git_commit_changes", "Commit the user's changes. It stages them and writes the message.", &[])
            }
            GitVerb::Branch => ("git_branch", "Switch to a branch, and create it if it is new.", &[Text("name")]),
            GitVerb::Restore => ("git_restore", "Discard a file's changes since the last commit.", &[Text("path")]),
        };
        arguments::spec(name, summary, "", parameters)
    }

    fn effect(&self) -> Effect {
        Effect::Run
    }

    fn plan_with<'a>(
        &'a self,
        arguments: &'a Value,
        context: Context<'a>,
    ) -> LocalBoxFuture<'a, Result<Action, ToolError>> {
        Box::pin(async move {
            self.git.check_repository()?;
            let action = match self.verb {
                GitVerb::Stage => self.plan_stage(&self.git.path_in(arguments)?).await?,
                GitVerb::Commit => {
                    self.plan_commit(self.git.select_for_commit().await?, arguments::text(arguments, "message")?)?
                }
                GitVerb::DescribedCommit => {
                    let selection = self.git.select_for_commit().await?;
                    let message = self.write_message(&selection, context).await?;
                    self.plan_commit(selection, &message)?
                }
                GitVerb::Branch => self.plan_branch(revision(arguments, "name")?).await?,
                GitVerb::Restore => self.plan_restore(self.git.path_in(arguments)?).await?,
            };
            Ok(action.running(self.git.sandbox.program()))
        })
    }
}

impl GitChange {
    async fn plan_stage(&self, path: &str) -> Result<Action, ToolError> {
        let (git, selection) = (self.git.clone(), self.git.select_unstaged(path).await?);
        Ok(Action::reporting(Some(Preview::Command(selection.commands().join(" && "))), async move {
            selection.stage(&git).await?;
            Ok(preparatory(reporting(format!("Staged {:.500}.", selection.to_stage.join(", ")), &selection)))
        }))
    }

    fn plan_commit(&self, selection: Selection, message: &str) -> Result<Action, ToolError> {
        let (git, message) = (self.git.clone(), message.trim().to_owned());
        if message.is_empty() || message.len() > MAX_MESSAGE_BYTES || message.contains('\0') {
            return Err(ToolError::Argument { name: "message", expected: "a line that says what the changes do" });
        }
        let commands = [selection.commands(), vec![command_line(["git", "commit", "-m", &message])]].concat();
        Ok(Action::reporting(Some(Preview::Command(commands.join(" && "))), async move {
            // The approval may have taken long, and a commit takes whatever is staged by now.
            let now = git.select_for_commit().await?;
            if now.commands() != selection.commands() || now.files != selection.files {
                return Err(ToolError::Other(
                    "The files changed in the meantime, so nothing was committed.".to_owned(),
                ));
            }
            selection.stage(&git).await?;
            git.change(&["commit", "--quiet", "--file=-"], &message).await?;
            let commit = git.read(&["log", "-1", "--format=%h: %s"]).await?;
            let paths = Vec::from_iter(selection.files.iter().map(|file| file.path.as_str())).join(", ");
            let left =
                git.status(".").await?.entries.into_iter().filter(|entry| !selection.secrets.contains(&entry.path));
            let left = left.map(|entry| entry.path).reduce(|all, path| all + ", " + &path);
            let left = left.map(|paths| format!("\nNot committed: {paths:.200}")).unwrap_or_default();
            Ok(reporting(format!("Committed {:.200}\nFiles: {paths:.300}{left}", commit.trim()), &selection))
        }))
    }

    async fn write_message(&self, selection: &Selection, mut context: Context<'_>) -> Result<String, ToolError> {
        let diff = summary(&selection.files, &self.git.workspace, self.max_bytes);
        let prompt = context.prompt("git-message.md", "", json!({"diff": claw_prompts::fenced(&diff)}))?;
        let line = context.model.line(vec![prompt], MESSAGE_TOKENS).await?;
        let line = line.ok_or_else(|| ToolError::tell_user("The model has written no commit message.".to_owned()))?;
        Ok(line.trim().to_owned())
    }

    async fn plan_branch(&self, name: String) -> Result<Action, ToolError> {
        let git = self.git.clone();
        git.read(&["check-ref-format", "--branch", &name]).await?;
        let known =
            git.read(&["for-each-ref", &format!("refs/heads/{name}"), &format!("refs/remotes/*/{name}")]).await?;
        let option = if known.is_empty() { "--create" } else { "--guess" };
        Ok(Action::new(Some(Preview::Command(command_line(["git", "switch", option, &name]))), async move {
            git.change(&["switch", option, &name], "").await?;
            Ok(format!("The branch is now {name}."))
        }))
    }

    async fn plan_restore(&self, path: String) -> Result<Action, ToolError> {
        let (git, files) = (self.git.clone(), self.git.patch("diff", &["-R", "HEAD"], &path).await?);
        if files.is_empty() {
            return Err(ToolError::Other(format!("{path} has no changes to a committed file.")));
        }
        let diff = files.iter().map(|file| format!("--- a/{0}\n+++ b/{0}\n{1}\n", file.path, file.text)).collect();
        Ok(Action::reporting(Some(Preview::Diff { path: path.clone(), diff }), async move {
            git.change(&["restore", "--source=HEAD", "--staged", "--worktree", "--", &path], "").await?;
            Ok(preparatory(format!("{path} is as it was last committed.").into()))
        }))
    }
}

fn reporting(text: String, selection: &Selection) -> Output {
    let text = selection.note().into_iter().fold(text, |text, note| format!("{text}\n{note}"));
    Output::from(text).noting(selection.note())
}

/// Marks a result as that of a command, which the agent's review does not take for a commit.
fn preparatory(output: Output) -> Output {
    Output { succeeded: Some(true), ..output }
}
