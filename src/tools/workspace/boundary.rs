//! The places that stay closed to file tools and commands alike, even where they lie inside the workspace.

use std::path::{Path, PathBuf};

/// Keys, tokens and browser profiles, and what starts programs at login, by their paths from the home folder.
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
/// What a shell or git runs later, outside the sandbox.
const START_UP: &str = ".bashrc .bash_profile .bash_login .bash_logout .bash_aliases .profile .zshrc .zshenv .zprofile \
    .zlogin .zlogout .kshrc .cshrc .tcshrc .xprofile .xinitrc .xsession .xsessionrc .pam_environment .inputrc .gitconfig .vimrc .tmux.conf bin";
/// The folder in the home where programs keep their data, and that has no dot.
const PROGRAMS_DATA: &str = if cfg!(target_os = "macos") {
    "Library"
} else if cfg!(windows) {
    "AppData"
} else {
    "snap"
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Closed,
    ReadOnly,
    Open,
}

#[derive(Debug, Clone)]
pub struct Boundary {
    /// The user's home folder.
    pub home: Option<PathBuf>,
    /// It holds the settings that decide what an agent may do.
    pub claws_home: Option<PathBuf>,
    /// The home folder is the workspace, or lies in it. Then all of its hidden entries are closed.
    pub holds_home: bool,
    closed: Vec<PathBuf>,
    /// Those of `closed` that bear on the workspace, in lower case: macOS finds a path in any case.
    near: Vec<PathBuf>,
    /// The files in the workspace that start-up files are links to.
    linked_start_up: Vec<PathBuf>,
}

impl Boundary {
    pub fn new(workspace: &Path, home: Option<PathBuf>, claws_home: Option<PathBuf>) -> Self {
        // A user without a home folder has the root as one.
        let home = home.and_then(|home| home.canonicalize().ok()).filter(|home| home.parent().is_some());
        let names =
            PRIVATE.split_whitespace().chain(PRIVATE_ON_MACOS.into_iter().filter(|_| cfg!(target_os = "macos")));
        let private = names.filter_map(|name| Some(home.as_ref()?.join(name)));
        let system = ["/proc", "/sys", "/dev", "/run"].into_iter().filter(|_| workspace.parent().is_none());
        let mut closed: Vec<_> = private.chain(claws_home.clone()).chain(system.map(PathBuf::from)).collect();
        // A dotfile manager leaves a link at the usual place, and the files elsewhere.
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

    /// For an absolute path in the workspace, without symlinks.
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

    /// Whether an open folder can have entries that are not.
    pub fn concerns(&self, folder: &Path) -> bool {
        let is_above = |closed: &PathBuf| closed.starts_with(folded(folder));
        self.near.iter().any(is_above) || self.holds_home && self.home.as_deref() == Some(folder)
    }

    /// The existing paths that are not open, inside the workspace or not.
    pub fn restrictions(&self) -> Vec<(PathBuf, Access)> {
        let entries = self.home.iter().filter(|_| self.holds_home).flat_map(|home| home.read_dir()).flatten().flatten();
        let own = entries.map(|entry| (entry.path(), self.access(&entry.path()))).filter(|(_, it)| *it != Access::Open);
        let own = own.chain(self.linked_start_up.iter().map(|path| (path.clone(), Access::ReadOnly)));
        own.chain(self.closed.iter().filter(|path| path.exists()).map(|path| (path.clone(), Access::Closed))).collect()
    }

    /// The paths in the home folder that no mount can protect: those that are not there, and links with their targets.
    pub fn reserved(&self) -> Vec<(PathBuf, Option<PathBuf>)> {
        let names = START_UP.split_whitespace().chain([".ssh", ".config", ".local", ".claw"]);
        let paths = names.filter_map(|name| Some(self.home.as_ref().filter(|_| self.holds_home)?.join(name)));
        paths.filter(|path| path.is_symlink() || !path.exists()).map(|it| (it.clone(), it.read_link().ok())).collect()
    }
}

fn folded(path: &Path) -> PathBuf {
    path.as_os_str().to_ascii_lowercase().into()
}
