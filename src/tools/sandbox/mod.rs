//! What a command may touch, as the kernel enforces it.

mod allowlist;
#[cfg_attr(target_os = "linux", path = "landlock.rs")]
#[cfg_attr(target_os = "macos", path = "seatbelt.rs")]
#[cfg_attr(not(any(target_os = "linux", target_os = "macos")), path = "none.rs")]
mod kernel;
pub mod launch;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::Workspace;
use crate::home::{ShellConfig, network};

/// Everything else may hold a secret.
const VARIABLES: &str = "PATH HOME USER LOGNAME LANG LANGUAGE LC_ALL LC_CTYPE TZ CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN \
    GOPATH GOROOT JAVA_HOME PYENV_ROOT VIRTUAL_ENV CONDA_PREFIX NVM_DIR SYSTEMROOT";
/// The parts of the home folder that builds and tests need. The rest of it is closed.
const TOOLCHAINS: &str = ".cargo/bin .cargo/registry .cargo/git .cargo/config.toml .rustup .pyenv .rbenv .nvm .asdf .bun/bin \
    .sdkman go .local/bin .local/lib .local/share/uv/python .local/share/mise .m2/repository miniconda3 miniforge3 \
    .gitconfig .config/git/config .config/git/ignore .config/git/attributes";

pub struct Sandbox {
    workspace: PathBuf,
    config: ShellConfig,
    home: Option<PathBuf>,
    claws_home: Option<PathBuf>,
    /// Why there is none.
    lack: Option<String>,
    temporary: OnceLock<io::Result<TempDir>>,
}

/// Paths without symlinks. What is in none of the lists can be read.
#[cfg_attr(windows, expect(dead_code))]
pub struct Rules {
    closed: Vec<PathBuf>,
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    network: bool,
}

impl Sandbox {
    pub fn new(workspace: &Workspace, config: ShellConfig) -> Self {
        Self::with_home(workspace, config, std::env::home_dir())
    }

    fn with_home(workspace: &Workspace, config: ShellConfig, home: Option<PathBuf>) -> Self {
        // A user without a home folder has the root as one.
        let home = home.and_then(|home| home.canonicalize().ok()).filter(|home| home.parent().is_some());
        let (root, claws_home) = (workspace.root(), workspace.claws_home().map(Path::to_owned));
        // Landlock cannot carve a hole out of a folder that it allows.
        let lack = if home.as_ref().is_some_and(|home| home.starts_with(root)) {
            Some("this folder holds your home folder".to_owned())
        } else if claws_home.as_ref().is_some_and(|home| home.starts_with(root) || root.starts_with(home)) {
            Some("this folder and CLAW_HOME overlap".to_owned())
        } else {
            kernel::check().err()
        };
        Self { workspace: root.to_owned(), config, home, claws_home, lack, temporary: OnceLock::new() }
    }

    /// The same for a copy of the workspace. Commands can still read the original, to which the copy has links.
    pub(super) fn for_copy(&self, copy: &Workspace) -> Self {
        let mut config = self.config.clone();
        config.read.push(self.workspace.clone());
        let (home, claws_home, lack) = (self.home.clone(), self.claws_home.clone(), self.lack.clone());
        Self { workspace: copy.root().to_owned(), config, home, claws_home, lack, temporary: OnceLock::new() }
    }

    /// Why commands cannot be confined here.
    pub fn lack(&self) -> Option<&str> {
        self.lack.as_deref()
    }

    /// Whether an approval of everything may cover this command.
    pub fn vouches_for(&self, command: &str) -> bool {
        self.lack.is_none() || allowlist::has(command, &self.config.allow)
    }

    /// Starts `sh -c script`, once `arrange` has given it its streams.
    pub fn spawn(&self, script: &str, arrange: impl FnOnce(&mut Command)) -> io::Result<Child> {
        let temporary = self.temporary.get_or_init(|| tempfile::Builder::new().prefix("claw-").tempdir());
        let temporary =
            temporary.as_ref().map_err(|error| io::Error::other(format!("no temporary folder ({error})")))?;
        let rules = self.lack.is_none().then(|| self.rules(temporary.path()));
        let mut words = rules.as_ref().map(kernel::wrapper).unwrap_or_default();
        words.extend(["sh", "-c", "--", script].map(OsString::from));

        let mut command = if rules.is_some() { Command::new(&words[0]) } else { launch::command(&words[0]) };
        let names = VARIABLES.split_whitespace().chain(self.config.env.iter().map(String::as_str));
        command.args(&words[1..]).current_dir(&self.workspace).env_clear().env("TERM", "dumb");
        command.envs(["TMPDIR", "XDG_CACHE_HOME"].map(|name| (name, temporary.path())));
        command.envs(names.filter_map(|name| Some((name, std::env::var_os(name)?))));
        arrange(&mut command);
        match rules {
            Some(rules) => kernel::spawn(command, &rules),
            None => launch::start(move || command.spawn()),
        }
    }

    fn rules(&self, temporary: &Path) -> Rules {
        let home = self.home.clone().unwrap_or_default();
        let real =
            |path: &PathBuf| path.strip_prefix("~").map_or(path.clone(), |rest| home.join(rest)).canonicalize().ok();
        let closed: Vec<_> = self.home.iter().chain(&self.claws_home).cloned().collect();
        let toolchains = TOOLCHAINS.split_whitespace().filter_map(|name| home.join(name).canonicalize().ok());
        let toolchains = toolchains.filter(|path| !closed.iter().any(|closed| closed.starts_with(path)));
        let own = [self.workspace.clone(), temporary.to_owned()];
        Rules {
            readable: toolchains.chain(self.config.read.iter().filter_map(real)).collect(),
            writable: own.iter().chain(&self.config.write).filter_map(real).collect(),
            closed,
            network: self.config.network && !network::is_forbidden(),
        }
    }
}
