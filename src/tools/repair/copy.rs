//! A temporary copy of the workspace, in which a command runs as it would in the workspace itself.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use serde_json::json;
use tempfile::TempDir;

use crate::shell::ShellRun;
use crate::{FileVersion, Sandbox, Tool, ToolError, Workspace};

const MAX_BYTES: u64 = 1 << 30;
const MAX_ENTRIES: usize = 100_000;
/// Folders of installed packages. They are symlinked instead of copied, and are read-only.
const LINKED: [&str; 4] = ["node_modules", ".venv", "venv", "vendor"];
const LEFT_OUT: [&str; 7] = [".git", "target", "__pycache__", ".tox", ".mypy_cache", ".pytest_cache", ".ruff_cache"];
const FIRST_RUN_SECONDS: u64 = 600;
const OUTPUT_BYTES: usize = 60_000;
/// Shell setup for every run. Without `PYTHONPATH`, Python would import a package that is installed from the original
/// workspace instead of the copy.
const ENVIRONMENT: &str = r#"export PYTHONPATH="$PWD/src:$PWD" PYTEST_ADDOPTS="--tb=short $PYTEST_ADDOPTS""#;
/// Setting that makes pytest stop at the first test that failed before and still fails.
const QUICK: &str = "PYTEST_ADDOPTS='-x --last-failed --tb=no'";

pub struct WorkingCopy {
    _folder: TempDir,
    original: Workspace,
    /// Version of each original file when it was copied.
    versions: HashMap<String, Option<FileVersion>>,
    pub workspace: Workspace,
    pub command: String,
    shell: ShellRun,
    /// Timeout for a run. A repair can cause an infinite loop, so later runs get a few times as long as the first took.
    seconds: u64,
    /// Modification time of the last write. Build tools compare times in whole seconds, so each write gets a time at
    /// least one second later.
    clock: SystemTime,
    has_quick_run: bool,
}

#[derive(Clone)]
pub struct Run {
    pub passes: bool,
    pub is_not_started: bool,
    pub output: String,
}

impl WorkingCopy {
    pub fn of(original: &Workspace, sandbox: &Sandbox, command: String) -> Result<Self, ToolError> {
        let failed =
            |cause: io::Error| ToolError::Other(format!("The folder cannot be copied: {cause}. Use file_change."));
        let folder = tempfile::Builder::new().prefix("claw-repair-").tempdir().map_err(failed)?;
        let root = folder.path().join(original.root().file_name().unwrap_or("workspace".as_ref()));
        let versions = copy_tree(original, &root).map_err(failed)?;
        let workspace = Workspace::open(&root).map_err(|error| failed(io::Error::other(error)))?;
        let shell = ShellRun {
            sandbox: Arc::new(sandbox.for_copy(&workspace)),
            workspace: workspace.clone(),
            max_bytes: OUTPUT_BYTES,
        };
        let (original, seconds, clock) = (original.clone(), FIRST_RUN_SECONDS, SystemTime::now());
        Ok(Self {
            _folder: folder,
            original,
            versions,
            workspace,
            command,
            shell,
            seconds,
            clock,
            has_quick_run: false,
        })
    }

    pub async fn first_run(&mut self) -> Result<Run, ToolError> {
        let started = Instant::now();
        let run = self.run().await?;
        self.seconds = started.elapsed().as_secs() * 3 + 5;
        self.has_quick_run = self.workspace.root().join(".pytest_cache").is_dir();
        Ok(run)
    }

    pub async fn run(&self) -> Result<Run, ToolError> {
        self.run_after("").await
    }

    /// Runs the command, or returns `None` if a quick run of the failed tests already shows that it still fails.
    pub async fn run_if_promising(&self) -> Result<Option<Run>, ToolError> {
        if self.has_quick_run && !self.run_after(QUICK).await?.passes {
            return Ok(None);
        }
        self.run().await.map(Some)
    }

    pub fn text(&self, path: &str) -> Result<String, ToolError> {
        Ok(self.workspace.reader().read_text(path)?.body)
    }

    pub fn write(&mut self, path: &str, text: &str) -> Result<(), ToolError> {
        self.workspace.editor().rewrite(path, |_| text.to_owned())?;
        self.clock = self.clock.max(SystemTime::now()) + Duration::from_secs(1);
        let file = self.workspace.open_as_named(path)?.into_std();
        file.set_modified(self.clock).map_err(|cause| ToolError::io(path, &cause))
    }

    /// Fails if any of these files has changed in the original workspace since it was copied, which invalidates a
    /// repair.
    pub fn check_is_current<'a>(&self, mut paths: impl Iterator<Item = &'a String>) -> Result<(), ToolError> {
        let stale = paths.find(|&path| self.versions.get(path) != Some(&self.original.file_version(path)));
        stale.map_or(Ok(()), |path| Err(ToolError::Stale(path.clone())))
    }

    async fn run_after(&self, setting: &str) -> Result<Run, ToolError> {
        let script = format!("{setting}\n{ENVIRONMENT}\n{}", self.command);
        let output = match self.shell.plan(&json!({"command": script, "timeout": self.seconds}))?.run().await {
            Err(ToolError::TimedOut { output, .. }) => output.into(),
            outcome => outcome?,
        };
        let text = output.text.replace(&format!("{}/", self.workspace.key()), "");
        Ok(Run { passes: output.succeeded == Some(true), is_not_started: output.is_not_started, output: text })
    }
}

/// Copies the workspace to `root`, and returns each path's version. Files that git ignores are copied too, since tests
/// may need generated files.
fn copy_tree(original: &Workspace, root: &Path) -> io::Result<HashMap<String, Option<FileVersion>>> {
    let mut versions = HashMap::new();
    let mut bytes = 0;
    let mut folders = vec![std::path::PathBuf::new()];
    while let Some(folder) = folders.pop() {
        std::fs::create_dir(root.join(&folder))?;
        for entry in original.root().join(&folder).read_dir()?.flatten() {
            let (path, facts) = (folder.join(entry.file_name()), entry.metadata()?);
            let (name, key) =
                (entry.file_name().to_string_lossy().into_owned(), path.to_string_lossy().replace('\\', "/"));
            bytes += facts.len();
            versions.insert(key.clone(), original.file_version(&key));
            if bytes > MAX_BYTES || versions.len() > MAX_ENTRIES {
                return Err(io::Error::other(format!("it is over {} MiB or {MAX_ENTRIES} files", MAX_BYTES >> 20)));
            }
            match () {
                () if LEFT_OUT.contains(&name.as_str()) || original.paths().check_allowed(&key).is_err() => {}
                () if facts.is_symlink() => claw_util::os::symlink(entry.path().read_link()?, root.join(&path))?,
                () if facts.is_dir() && LINKED.contains(&name.as_str()) => {
                    claw_util::os::symlink(entry.path(), root.join(&path))?
                }
                () if facts.is_dir() => folders.push(path),
                () if facts.is_file() => drop(std::fs::copy(entry.path(), root.join(&path))?),
                () => {}
            }
        }
    }
    Ok(versions)
}
