//! Chooses the changes to stage or commit, and leaves secrets out.

use std::collections::BTreeSet;

use super::command::Git;
use super::diff::FileDiff;
use crate::ToolError;
use claw_home::keys;

const MAX_FILES: usize = 5000;

pub struct Selection {
    pub files: Vec<FileDiff>,
    /// The paths that have to be staged first.
    pub to_stage: Vec<String>,
    /// The paths that are left out because they hold secrets, and those of them that are staged.
    pub secrets: Vec<String>,
    pub to_unstage: Vec<String>,
}

impl Git {
    /// Selects the changes at or below `path` that are not staged yet.
    pub async fn select_unstaged(&self, path: &str) -> Result<Selection, ToolError> {
        self.select(path, false).await
    }

    /// Selects what is staged or, if nothing is, every change.
    pub async fn select_for_commit(&self) -> Result<Selection, ToolError> {
        let status = self.status(".").await?;
        if let Some(entry) = status.entries.iter().find(|entry| entry.is_conflict()) {
            return Err(ToolError::tell_user(format!(
                "{} has a conflict, which has to be resolved first.",
                entry.path
            )));
        }
        let staged = status.entries.iter().filter(|entry| entry.is_staged()).count();
        let everywhere = self.read(&["diff", "--cached", "--name-only", "--no-renames", "--no-relative", "-z"]).await?;
        if everywhere.matches('\0').count() > staged {
            return Err(ToolError::tell_user(
                "Files outside this folder are staged, and would be committed too.".into(),
            ));
        }
        self.select(".", staged > 0).await
    }

    async fn select(&self, path: &str, is_staged: bool) -> Result<Selection, ToolError> {
        let mut entries = self.status(path).await?.entries;
        entries.retain(|entry| if is_staged { entry.is_staged() } else { entry.is_unstaged() });
        if entries.len() > MAX_FILES {
            return Err(ToolError::tell_user(format!(
                "Over {MAX_FILES} files have changed; .gitignore may lack a folder."
            )));
        }
        let mut files = if is_staged {
            self.patch("diff", &["--cached"], path).await?
        } else {
            self.unstaged(path, &entries).await?
        };
        let has_key = |file: &&FileDiff| keys::likely(&Vec::from_iter(file.added()).join("\n")).next().is_some();
        let with_keys: BTreeSet<_> = files.iter().filter(has_key).map(|file| file.path.clone()).collect();
        let (secrets, others): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| {
            with_keys.contains(&entry.path)
                || self.workspace.secrets().holds_secrets(&entry.path) && !entry.is_deleted()
        });
        let [secrets, others] = [secrets, others].map(|entries| Vec::from_iter(entries.into_iter().map(|it| it.path)));
        files.retain(|file| !secrets.contains(&file.path));
        match (&others[..], &secrets[..]) {
            ([], []) => Err(ToolError::tell_user("There are no changes to take.".to_owned())),
            ([], _) => {
                Err(ToolError::tell_user(format!("Only files with secrets have changed: {:.300}.", secrets.join(", "))))
            }
            _ if is_staged => Ok(Selection { files, to_stage: Vec::new(), to_unstage: secrets.clone(), secrets }),
            _ => Ok(Selection { files, to_stage: others, to_unstage: Vec::new(), secrets }),
        }
    }
}

impl Selection {
    /// Returns the commands that [`Self::stage`] amounts to.
    pub fn commands(&self) -> Vec<String> {
        let steps = self.steps().map(|(verb, paths)| {
            super::command_line(["git", verb, "--"].into_iter().chain(paths.iter().map(String::as_str)))
        });
        steps.collect()
    }

    /// Makes the index hold the selection.
    pub async fn stage(&self, git: &Git) -> Result<(), ToolError> {
        for (verb, paths) in self.steps() {
            git.change(&[verb, "--pathspec-from-file=-", "--pathspec-file-nul"], &paths.join("\0")).await?;
        }
        Ok(())
    }

    /// Returns the line that tells the user what was left out.
    pub fn note(&self) -> Option<String> {
        (!self.secrets.is_empty()).then(|| format!("Left out, because of secrets: {:.300}", self.secrets.join(", ")))
    }

    fn steps(&self) -> impl Iterator<Item = (&'static str, &Vec<String>)> {
        [("reset", &self.to_unstage), ("add", &self.to_stage)].into_iter().filter(|(_, paths)| !paths.is_empty())
    }
}
