//! A scratch workspace for the tools' tests.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

use super::{Action, Output, Registry, Sandbox, ToolError, Workspace};
pub use claw_testing::seeded;

pub const MAX_RESULT_BYTES: usize = 2000;

/// A workspace inside a temporary folder, so that `..` also belongs to the test.
pub struct Scratch {
    outside: Arc<TempDir>,
    pub workspace: Workspace,
}

impl Scratch {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let outside = TempDir::new().unwrap();
        let root = outside.path().join("workspace");
        std::fs::create_dir(&root).unwrap();
        let scratch = Self { workspace: Workspace::open(&root).unwrap(), outside: Arc::new(outside) };
        for (path, text) in files {
            scratch.put(path, text);
        }
        scratch
    }

    /// Opens another workspace in the same temporary folder.
    pub fn at(&self, path: &str) -> Self {
        Self { workspace: Workspace::open(&self.path(path)).unwrap(), outside: self.outside.clone() }
    }

    pub fn journaled(mut self) -> Self {
        let home = claw_home::Home::at(self.outside.path().join("claw"));
        self.workspace = self.workspace.journaled(&home, home.database().as_ref());
        self
    }

    pub fn registry(&self) -> Registry {
        Registry::standard(&self.workspace, Sandbox::new(&self.workspace, Default::default()), MAX_RESULT_BYTES)
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.workspace.root().join(path)
    }

    pub fn put(&self, path: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::fs::write(self.path(path), bytes).unwrap();
    }

    pub fn link(&self, path: &str, target: impl Into<PathBuf>) {
        std::os::unix::fs::symlink(target.into(), self.path(path)).unwrap();
    }

    pub fn pipe(&self, path: &str) {
        assert!(std::process::Command::new("mkfifo").arg(self.path(path)).status().unwrap().success());
    }

    pub fn bytes(&self, path: &str) -> Vec<u8> {
        std::fs::read(self.path(path)).unwrap()
    }

    pub fn plan(&self, tool: &str, arguments: Value) -> Result<Action, ToolError> {
        self.registry().get(tool).unwrap().plan(&arguments)
    }

    /// Calls a tool and returns what the model would read: the result, or `error: ` and the message.
    pub fn call(&self, tool: &str, arguments: Value) -> String {
        let text =
            self.plan(tool, arguments).and_then(run).map_or_else(|error| format!("error: {error}"), |it| it.text);
        assert!(text.len() <= MAX_RESULT_BYTES, "{tool} gave {} bytes", text.len());
        text
    }
}

pub fn run(action: Action) -> Result<Output, ToolError> {
    block_on(action.run())
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

/// Encodes `text` as UTF-16 with a byte order mark. `to_bytes` is `u16::to_le_bytes` or `u16::to_be_bytes`.
pub fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
}
