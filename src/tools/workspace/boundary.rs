//! Protected paths, which stay closed to both file tools and commands even if they lie inside the workspace.

use std::path::{Path, PathBuf};

/// Paths that hold keys, tokens, browser profiles or programs started at login, relative to the user's home folder.
const PRIVATE: &str = ".ssh .aws .azure .gnupg .kube .docker .netrc .git-credentials .npmrc .pypirc .pgpass \
    .password-store .mozilla .thunderbird .claw .cargo/credentials .cargo/credentials.toml .m2/settings.xml \
    .gradle/gradle.properties .cache/huggingface/token .local/share/keyrings .config/gcloud .config/gh \
    .config/git/credentials .config/rclone .config/google-chrome .config/chromium .config/BraveSoftware \
    .config/microsoft-edge .config/mozilla .config/autostart .config/systemd";
const PRIVATE_ON_MACOS: [&str; 7] = [
    "Library/Keychains",
    "Library/Cookies",
    "Library/Safari",
    "Library/LaunchAgents",
    "Library/Application Support/Google",
    "Library/Application Support/Firefox",
    "Library/Application Support/BraveSoftware",
];
/// Start-up files that a shell or git runs later, outside the sandbox.
const START_UP: &str = ".bashrc .bash_profile .bash_login .bash_logout .bash_aliases .profile .zshrc .zshenv .zprofile \
    .zlogin .zlogout .kshrc .cshrc .tcshrc .xprofile .xinitrc .xsession .xsessionrc .pam_environment .inputrc .gitconfig .vimrc .tmux.conf bin";
/// The one folder in the user's home that holds application data and whose name does not start with a dot.
const PROGRAMS_DATA: &str = if cfg!(target_os = "macos") {
    "Library"
} else if cfg!(windows) {
    "AppData"
} else {
    "snap"
};

/// What file tools and commands may do with a path, ordered from least to most permissive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Closed,
    ReadOnly,
    Open,
}

/// Decides which paths are closed or read-only for one workspace.
#[derive(Debug, Clone)]
pub struct Boundary {
    /// The user's home folder.
    pub home: Option<PathBuf>,
    /// The `CLAW_HOME` folder. It is protected because it holds the settings that decide what an agent may do.
    pub claws_home: Option<PathBuf>,
    /// True if the user's home folder is the workspace or lies inside it. In that case the hidden entries of the home
    /// folder are closed, except for start-up files, which are read-only.
    pub holds_home: bool,
    closed: Vec<PathBuf>,
    /// The paths in `closed` that lie inside or above the workspace. They are lowercased because macOS ignores letter
    /// case in paths.
    near: Vec<PathBuf>,
    /// Files in the workspace that are the symlink targets of start-up files.
    linked_start_up: Vec<PathBuf>,
}

impl Boundary {
    pub fn new(workspace: &Path, home: Option<PathBuf>, claws_home: Option<PathBuf>) -> Self {
        // A user without a home folder has `/` as their home, which is ignored here.
        let home = home.and_then(|home| home.canonicalize().ok()).filter(|home| home.parent().is_some());
        let names =
            PRIVATE.split_whitespace().chain(PRIVATE_ON_MACOS.into_iter().filter(|_| cfg!(target_os = "macos")));
        let private = names.filter_map(|name| Some(home.as_ref()?.join(name)));
        let system = ["/proc", "/sys", "/dev", "/run"].into_iter().filter(|_| workspace.parent().is_none());
        let mut closed: Vec<_> = private.chain(claws_home.clone()).chain(system.map(PathBuf::from)).collect();
        // A dotfile manager leaves a symlink at the usual path and keeps the files elsewhere, so targets are closed
        // too.
        let targets: Vec<_> = closed.iter().filter_map(|path| path.canonicalize().ok()).collect();
        closed.extend(targets);
        closed.sort();
        closed.dedup();
        let root = folded(workspace);
        let near = closed.iter().map(|path| folded(path)).filter(|it| it.starts_with(&root) || root.starts_with(it));
        let holds_home = home.as_ref().is_some_and(|home| home.starts_with(workspace));
        let links = START_UP.split_whitespace().filter_map(|name| Some(home.as_ref()?.join(name)));
        let targets = links.filter(|path| path.is_symlink()).filter_map(|path| path.canonicalize().ok());
        let linked_start_up = targets.filter(|it| it.starts_with(workspace) && it != workspace).collect();
        Self { near: near.collect(), linked_start_up, home, claws_home, holds_home, closed }
    }

    /// Returns the access allowed to `path`, which must be absolute, inside the workspace and free of symlinks.
    pub fn access(&self, path: &Path) -> Access {
        if self.linked_start_up.iter().any(|target| folded(path).starts_with(folded(target))) {
            return Access::ReadOnly;
        } else if self.near.is_empty() && !self.holds_home {
            return Access::Open;
        }
        let path = folded(path);
        let from_home =
            self.home.as_ref().filter(|_| self.holds_home).and_then(|it| path.strip_prefix(folded(it)).ok());
        let name = from_home.and_then(|rest| rest.iter().next()).unwrap_or_default().to_string_lossy();
        match () {
            () if self.near.iter().any(|closed| path.starts_with(closed)) => Access::Closed,
            () if START_UP.split_whitespace().any(|it| it == name) => Access::ReadOnly,
            () if name.starts_with('.') || name.eq_ignore_ascii_case(PROGRAMS_DATA) => Access::Closed,
            () => Access::Open,
        }
    }

    /// True if `folder`, which is itself open, may contain entries that are not.
    pub fn concerns(&self, folder: &Path) -> bool {
        let is_above = |closed: &PathBuf| closed.starts_with(folded(folder));
        self.near.iter().any(is_above) || self.holds_home && self.home.as_deref() == Some(folder)
    }

    /// Returns the existing paths that are closed or read-only, whether or not they are inside the workspace.
    pub fn restrictions(&self) -> Vec<(PathBuf, Access)> {
        let entries = self.home.iter().filter(|_| self.holds_home).flat_map(|home| home.read_dir()).flatten().flatten();
        let own = entries.map(|entry| (entry.path(), self.access(&entry.path()))).filter(|(_, it)| *it != Access::Open);
        let own = own.chain(self.linked_start_up.iter().map(|path| (path.clone(), Access::ReadOnly)));
        own.chain(self.closed.iter().filter(|path| path.exists()).map(|path| (path.clone(), Access::Closed))).collect()
    }

    /// Returns the protected paths in the home folder that a mount cannot cover: those that do not exist, and symlinks,
    /// each with its target.
    pub fn reserved(&self) -> Vec<(PathBuf, Option<PathBuf>)> {
        let names = START_UP.split_whitespace().chain([".ssh", ".config", ".local", ".claw"]);
        let paths = names.filter_map(|name| Some(self.home.as_ref().filter(|_| self.holds_home)?.join(name)));
        paths.filter(|path| path.is_symlink() || !path.exists()).map(|it| (it.clone(), it.read_link().ok())).collect()
    }
}

fn folded(path: &Path) -> PathBuf {
    path.as_os_str().to_ascii_lowercase().into()
}
