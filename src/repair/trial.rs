//! Runs code that the model has changed, and that nobody has approved yet, on a copy and in the sandbox.

use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail};
use tempfile::TempDir;

use claw_home::{Home, ShellConfig};
use claw_tools::{Sandbox, Workspace};
use claw_util::os;

const MAX_COPY_BYTES: u64 = 1 << 30;
const OUTPUT_BYTES: u64 = 1500;

pub struct Trial {
    folder: TempDir,
    sandbox: Sandbox,
}

impl Trial {
    /// Copies a folder, without what git ignores there.
    pub fn of(original: &Path, home: &Home) -> anyhow::Result<Self> {
        let (folder, mut bytes) = (tempfile::Builder::new().prefix("claw-").tempdir()?, 0);
        let mut walk = ignore::WalkBuilder::new(original);
        walk.hidden(false).parents(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
        for entry in walk.build() {
            let entry = entry?;
            let copy = folder.path().join(entry.path().strip_prefix(original)?);
            if entry.file_type().is_some_and(|kind| kind.is_dir()) {
                std::fs::create_dir_all(copy)?;
            } else if entry.path().is_file() {
                bytes += std::fs::copy(entry.path(), copy)?;
            }
            if bytes > MAX_COPY_BYTES {
                bail!("{} is over {} MiB, too large to copy", original.display(), MAX_COPY_BYTES >> 20);
            }
        }
        let sandbox = Sandbox::new(&Workspace::open(folder.path())?.excluding_home(home), ShellConfig::default());
        match sandbox.unavailable_reason() {
            Some(reason) => bail!("a change cannot be tried safely: {reason}"),
            None => Ok(Self { folder, sandbox }),
        }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().to_owned()
    }

    /// Replaces a file of the copy. An earlier run may have left a link there, which is not followed.
    pub fn write(&self, path: &str, text: &str) -> anyhow::Result<()> {
        Ok(Workspace::open(self.folder.path())?.editor().rewrite(path, |_| text.to_owned())?)
    }

    /// Runs a command, and returns the end of its output if it fails.
    pub async fn failure(&self, command: &str, limit: Duration) -> anyhow::Result<Option<String>> {
        let mut output = tempfile::tempfile()?;
        let (printed, errors) = (output.try_clone()?, output.try_clone()?);
        let mut child = self
            .sandbox
            .spawn(command, |it| os::new_process_group(it.stdin(Stdio::null()).stdout(printed).stderr(errors)))?;
        let _group = os::Group::led_by(child.id().context("the command has not started")?);
        let Ok(status) = tokio::time::timeout(limit, child.wait()).await else {
            return Ok(Some(format!("It took over {limit:?}.")));
        };
        let (status, mut end) = (status?, Vec::new());
        output.seek(SeekFrom::Start(output.metadata()?.len().saturating_sub(OUTPUT_BYTES)))?;
        output.take(OUTPUT_BYTES).read_to_end(&mut end)?;
        Ok((!status.success()).then(|| format!("{}\n({status})", String::from_utf8_lossy(&end).trim_end())))
    }
}
