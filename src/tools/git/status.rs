//! What has changed in the workspace since the last commit.

use std::io::Read;

use super::command::Git;
use super::diff::{self, FileDiff};
use crate::ToolError;
use claw_content::encoding::decode_text;

/// How much is read of a file that git does not track yet.
const MAX_NEW_FILE_BYTES: u64 = 1 << 20;
const UNCHANGED: u8 = b' ';
const UNTRACKED: u8 = b'?';

pub struct Status {
    pub branch: String,
    pub entries: Vec<Entry>,
}

/// A changed path, with git's letters for its change in the index and in the working tree.
pub struct Entry {
    pub path: String,
    index: u8,
    tree: u8,
}

impl Entry {
    pub fn is_staged(&self) -> bool {
        !matches!(self.index, UNCHANGED | UNTRACKED)
    }

    pub fn is_unstaged(&self) -> bool {
        self.tree != UNCHANGED
    }

    pub fn is_untracked(&self) -> bool {
        self.tree == UNTRACKED
    }

    pub fn is_conflict(&self) -> bool {
        matches!([self.index, self.tree], [b'U', _] | [_, b'U'] | [b'A', b'A'] | [b'D', b'D'])
    }

    pub fn is_deleted(&self) -> bool {
        self.index == b'D' || self.tree == b'D'
    }

    pub fn line(&self) -> String {
        let change = match self.index {
            _ if self.is_conflict() => return format!("conflict: {}", self.path),
            _ if self.is_deleted() => "deleted",
            b'A' | UNTRACKED => "new",
            _ => "changed",
        };
        let stage = match (self.is_staged(), self.is_unstaged()) {
            (true, true) => ", partly staged",
            (true, false) => ", staged",
            (false, _) => "",
        };
        format!("{change}{stage}: {}", self.path)
    }
}

impl Git {
    /// Returns the changes at or below `path`, with paths that are relative to the workspace.
    pub async fn status(&self, path: &str) -> Result<Status, ToolError> {
        let prefix = self.read(&["rev-parse", "--show-prefix"]).await?;
        let options = ["status", "--porcelain", "-z", "--branch", "--no-renames", "--ignore-submodules=dirty", "-uall"];
        let listed = self.read(&[&options[..], &["--", path]].concat()).await?;
        let entry = |line: &str| {
            let path = line.get(3..)?.strip_prefix(prefix.trim_end_matches('\n'))?.to_owned();
            Some(Entry { path, index: line.as_bytes()[0], tree: line.as_bytes()[1] })
        };
        let mut lines = listed.split('\0');
        let branch = lines.next().unwrap_or_default().trim_start_matches("## ").to_owned();
        let entries = lines.filter_map(entry).filter(|entry| !self.workspace.hides(&entry.path)).collect();
        Ok(Status { branch, entries })
    }

    /// Runs a command that prints a patch, such as `diff`, for the files at or below `path`.
    pub async fn patch(&self, command: &str, arguments: &[&str], path: &str) -> Result<Vec<FileDiff>, ToolError> {
        let patch = self.read(&[&[command], &diff::OPTIONS[..], arguments, &["--", path]].concat()).await?;
        Ok(FileDiff::split(&patch).into_iter().filter(|file| !self.workspace.hides(&file.path)).collect())
    }

    /// Returns what is not staged at or below `path`, with the new files among `entries`.
    pub async fn unstaged(&self, path: &str, entries: &[Entry]) -> Result<Vec<FileDiff>, ToolError> {
        let mut files = self.patch("diff", &[], path).await?;
        files.extend(entries.iter().filter(|entry| entry.is_untracked()).map(|entry| self.new_file(&entry.path)));
        Ok(files)
    }

    fn new_file(&self, path: &str) -> FileDiff {
        let read = || {
            // Git stores a link as a link, and its target may be a secret file.
            self.workspace.dir().symlink_metadata(path).ok().filter(|facts| facts.is_file())?;
            let mut bytes = Vec::new();
            self.workspace.open_unseen(path).ok()?.take(MAX_NEW_FILE_BYTES).read_to_end(&mut bytes).ok()?;
            decode_text(&bytes).ok()
        };
        let lines: String = read().iter().flat_map(|text| text.lines()).flat_map(|line| ["\n+", line]).collect();
        FileDiff { path: path.to_owned(), text: format!("(new file){lines}") }
    }
}
