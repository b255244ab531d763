//! The sandbox, in which the kernel limits what a command can access.

mod allowlist;
mod exchange;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "seatbelt.rs")]
#[cfg_attr(not(any(target_os = "linux", target_os = "macos")), path = "none.rs")]
mod kernel;
pub mod launch;
#[cfg_attr(target_os = "linux", path = "linux/network.rs")]
#[cfg_attr(not(target_os = "linux"), path = "no_network.rs")]
mod network;
mod pty;
#[cfg_attr(not(target_os = "linux"), path = "no_reads.rs")]
mod reads;
mod rules;
#[cfg(test)]
mod tests;
mod windows;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use portable_pty::MasterPty;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::workspace::Repository;

pub use exchange::{Finished, exchange};
pub use network::Network;
pub use reads::ReadWatch;
use rules::Rules;

use super::workspace::Access;
use super::{Program, Workspace};
use claw_home::ShellConfig;

/// Environment variables that are passed on to other programs. Any other variable may hold a secret.
const VARIABLES: &str = "PATH HOME USER LOGNAME LANG LANGUAGE LC_ALL LC_CTYPE TZ CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN \
    GOPATH GOROOT JAVA_HOME PYENV_ROOT VIRTUAL_ENV CONDA_PREFIX NVM_DIR";
/// The further variables without which Windows programs cannot find their system, their user or a temporary folder.
const WINDOWS_VARIABLES: &str = "SYSTEMROOT SYSTEMDRIVE WINDIR COMSPEC PATHEXT PROGRAMFILES PROGRAMFILES(X86) \
    PROGRAMDATA PROCESSOR_ARCHITECTURE APPDATA LOCALAPPDATA USERPROFILE USERNAME HOMEDRIVE HOMEPATH TEMP TMP";
/// Variables that disable editors, pagers and prompts, since nobody is there to operate them. They also keep
/// `git status` from rewriting the index.
const UNATTENDED: [(&str, &str); 11] = [
    ("TERM", "dumb"),
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("PAGER", "cat"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("PIP_NO_INPUT", "1"),
    ("DEBIAN_FRONTEND", "noninteractive"),
];
/// Variables that are set to the command's own temporary folder.
const TEMPORARY: [&str; 3] = ["TMPDIR", "XDG_CACHE_HOME", "npm_config_cache"];

/// The temporary folder of a sandbox, which lasts as long as any command that uses it.
pub type PrivateFolder = Arc<TempDir>;

pub struct Sandbox {
    workspace: Workspace,
    config: ShellConfig,
    confinement: Confinement,
    temporary: OnceLock<io::Result<PrivateFolder>>,
}

/// How well the kernel can confine a command on this system.
#[derive(Debug, Clone, PartialEq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub enum Confinement {
    /// Commands are fully confined, by the named mechanisms.
    Whole(&'static str),
    /// Only Landlock and seccomp are available, for the given reason.
    Partial(String),
    /// Commands cannot be confined, for the given reason.
    None(String),
}

impl Sandbox {
    pub fn new(workspace: &Workspace, config: ShellConfig) -> Self {
        let confinement = match workspace.root() {
            root if root.parent().is_none() => Confinement::None("this folder is the whole file system".to_owned()),
            root if workspace.boundary().access(root) == Access::Closed => {
                Confinement::None("this folder is one that commands are kept out of".to_owned())
            }
            _ => kernel::confinement(),
        };
        Self { workspace: workspace.clone(), config, confinement, temporary: OnceLock::new() }
    }

    /// Returns a sandbox for a copy of the workspace. Commands can still read the original, to which the copy has
    /// links.
    pub(super) fn for_copy(&self, copy: &Workspace) -> Self {
        let mut config = self.config.clone();
        config.read.push(self.workspace.root().to_owned());
        let workspace = copy.clone().within_boundary_of(&self.workspace);
        Self { workspace, config, confinement: self.confinement.clone(), temporary: OnceLock::new() }
    }

    pub fn confinement(&self) -> &Confinement {
        &self.confinement
    }

    /// Returns why commands need the user's approval on this system, or `None` if the sandbox is sufficient.
    pub fn unavailable_reason(&self) -> Option<String> {
        match &self.confinement {
            Confinement::Partial(reason) if !self.config.landlock_only => {
                Some(format!("commands are only partly confined, because {reason}"))
            }
            Confinement::None(reason) => Some(format!("there is no sandbox for commands, because {reason}")),
            Confinement::Whole(_) | Confinement::Partial(_) => None,
        }
    }

    /// True if a blanket approval such as `--yes` may cover this command.
    pub fn can_auto_approve(&self, command: &str) -> bool {
        self.unavailable_reason().is_none() || allowlist::has(command, &self.config.allow)
    }

    /// Describes a command in this sandbox for the journal, which needs to know the paths that it cannot write.
    pub fn program(&self) -> Program {
        let repository = Repository::of(&self.workspace).filter(|_| matches!(self.confinement, Confinement::Whole(_)));
        Program::Command { read_only: repository.map(|it| it.control_files()).unwrap_or_default() }
    }

    /// Starts a script in bash, or in `sh` if bash is unavailable. `arrange` sets up the standard streams first.
    pub fn spawn(&self, script: &str, arrange: impl FnOnce(&mut Command)) -> io::Result<Child> {
        let (mut command, rules) = self.command(script)?;
        arrange(&mut command);
        self.start(command, rules, |_| {})
    }

    /// Like [`Self::spawn`], on a pseudo-terminal. The output of such a program cannot be withheld afterwards, so it
    /// cannot open the secret files that the model may not see.
    pub(crate) fn spawn_on_terminal(&self, script: &str, terminal: &dyn MasterPty) -> io::Result<Child> {
        let (mut command, mut rules) = self.command(script)?;
        if let Some(rules) = &mut rules {
            rules.has_terminal = true;
            self.workspace
                .secrets()
                .find_secrets()
                .iter()
                .for_each(|path| rules.close(&self.workspace.root().join(path)));
        }
        pty::connect(&mut command, terminal)?;
        self.start(command, rules, pty::take_control)
    }

    /// Confines the command and starts it. The hooks that `finish` adds run inside the confinement.
    fn start(&self, mut command: Command, rules: Option<Rules>, finish: fn(&mut Command)) -> io::Result<Child> {
        rules.iter().try_for_each(|rules| kernel::confine(command.as_std_mut(), rules, &self.confinement))?;
        finish(&mut command);
        if rules.is_some() { command.spawn() } else { launch::start(move || command.spawn()) }
    }

    fn command(&self, script: &str) -> io::Result<(Command, Option<Rules>)> {
        let private = rules::prepare(self.private_folder()?.path())?;
        let is_confined = !matches!(self.confinement, Confinement::None(_));
        let rules = is_confined.then(|| Rules::new(&self.workspace, &self.config, &private));
        // On Windows, the bash on the `PATH` may be WSL's, which runs in another system.
        let is_usable = |bash: &PathBuf| !cfg!(windows) && rules.as_ref().is_none_or(|it| it.can_read(bash));
        let shell = which::which_global("bash").ok().filter(is_usable).map_or_else(launch::shell, Ok)?;
        let mut words = rules.as_ref().map(kernel::wrapper).unwrap_or_default();
        words.extend([shell.into(), "-c".into(), "--".into(), script.into(), "bash".into()]);

        let mut command = if is_confined { Command::new(&words[0]) } else { launch::command(&words[0]) };
        command.args(&words[1..]).current_dir(self.workspace.root()).env_clear().envs(UNATTENDED);
        command.envs(TEMPORARY.map(|name| (name, private.join(rules::TEMPORARY))));
        command.envs(variables(&self.config.env));
        Ok((command, rules))
    }

    pub(crate) fn private_folder(&self) -> io::Result<PrivateFolder> {
        let made = self.temporary.get_or_init(|| tempfile::Builder::new().prefix("claw-").tempdir().map(Arc::new));
        made.as_ref().cloned().map_err(|error| io::Error::other(format!("no temporary folder ({error})")))
    }
}

/// Returns the environment variables to pass to another program: the standard set, and those named in `further`.
pub fn variables(further: &[String]) -> impl Iterator<Item = (&str, OsString)> {
    let windows = WINDOWS_VARIABLES.split_whitespace().filter(|_| cfg!(windows));
    let names = VARIABLES.split_whitespace().chain(windows).chain(further.iter().map(String::as_str));
    names.filter_map(|name| Some((name, std::env::var_os(name)?)))
}

/// Renames anything that a command created at a reserved path, and restores the symlink that was there, if any. Returns
/// a notice for each such path.
pub fn set_aside(reserved: &[(PathBuf, Option<PathBuf>)]) -> Vec<String> {
    let restore = |(path, target): &(PathBuf, Option<PathBuf>)| {
        if path.read_link().ok() == *target && (target.is_some() || !path.exists()) {
            return None;
        }
        let mut name = path.as_os_str().to_owned();
        name.push(format!(".refused-{:04x}", fastrand::u16(..)));
        drop(std::fs::rename(path, name));
        #[cfg(unix)]
        target.iter().for_each(|target| drop(std::os::unix::fs::symlink(target, path)));
        Some(format!("{} is refused, since it would run outside the sandbox.", path.file_name()?.display()))
    };
    reserved.iter().filter_map(restore).collect()
}
