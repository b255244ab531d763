//! The rules for which paths a command can access: the system, toolchains, the workspace and a temporary folder.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Network;
use crate::Workspace;
use crate::workspace::{Access, Repository};
use claw_home::{ShellConfig, network};

/// Names of the subfolders of a sandbox's private folder.
pub const TEMPORARY: &str = "tmp";
pub const SHARED_MEMORY: &str = "shm";
pub const MOUNT_POINT: &str = "root";

const SYSTEM: &str = if cfg!(target_os = "macos") {
    "/usr /bin /sbin /etc /opt /nix /System /Library /Applications /var/db /var/select"
} else {
    "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /etc/resolv.conf /opt /sys /nix /gnu /snap /run/current-system \
    /home/linuxbrew/.linuxbrew /var/lib/dpkg /var/lib/rpm /var/lib/pacman /var/lib/texmf /var/cache/fontconfig"
};
/// System files with secrets. They are closed because a command that runs as root could read them.
const SYSTEM_SECRETS: &str = "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssl/private /etc/ssh/ssh_host_rsa_key \
    /etc/ssh/ssh_host_ecdsa_key /etc/ssh/ssh_host_ed25519_key /etc/wireguard /etc/NetworkManager/system-connections";
/// The parts of the home folder that builds and tests need.
const TOOLCHAINS: &str = ".cargo/bin .cargo/registry .cargo/git .cargo/config.toml .rustup .pyenv .rbenv .nvm .asdf .bun/bin \
    .sdkman go .local/bin .local/lib .local/share/uv/python .local/share/uv/tools .local/share/pipx .local/share/mise \
    .m2/repository miniconda3 miniforge3 .gitconfig .config/git/config .config/git/ignore .config/git/attributes";
const TOOLCHAIN_VARIABLES: [&str; 8] =
    ["RUSTUP_HOME", "GOROOT", "GOPATH", "JAVA_HOME", "PYENV_ROOT", "VIRTUAL_ENV", "CONDA_PREFIX", "NVM_DIR"];
const CARGO_PARTS: [&str; 4] = ["bin", "registry", "git", "config.toml"];
/// Maximum number of symlinks followed in one path. Linux has the same limit.
const MAX_LINKS: usize = 40;

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub struct Rules {
    /// Access by canonical path. A file gets the access of its nearest listed ancestor, and is closed if it has none.
    pub paths: BTreeMap<PathBuf, Access>,
    /// The symlinks that lead to those paths, each with its target.
    pub links: BTreeMap<PathBuf, PathBuf>,
    pub workspace: PathBuf,
    pub private_folder: PathBuf,
    pub network: bool,
    /// The private network to join, in place of a new one.
    pub shared_network: Option<Arc<Network>>,
    /// True if the command has a terminal of its own, which it may open as `/dev/tty`.
    pub has_terminal: bool,
}

impl Rules {
    pub fn new(workspace: &Workspace, config: &ShellConfig, private_folder: &Path) -> Self {
        let (root, boundary) = (workspace.root(), workspace.boundary());
        let mut rules = Self::of_system(root, private_folder);
        rules.network = config.network && !network::is_forbidden();
        rules.shared_network = workspace.terminals().network();
        boundary.home.iter().for_each(|home| rules.set(home, Access::Closed));
        rules.set(root, Access::Open);
        for (path, access) in boundary.restrictions() {
            let target = path.canonicalize().unwrap_or_default();
            // A symlink must neither open its target, nor close a toolchain or the workspace itself.
            if target == path || target.starts_with(root) && target != root {
                rules.set(&path, access);
            }
        }
        let widest: Vec<_> = boundary.home.iter().cloned().chain([root.to_owned(), std::env::temp_dir()]).collect();
        for path in toolchains(boundary.home.as_deref()) {
            let real = path.canonicalize().unwrap_or_default();
            let is_private = boundary.claws_home.as_ref().is_some_and(|home| real.starts_with(home));
            if !is_private && !widest.iter().any(|wide| wide.starts_with(&real)) {
                rules.widen(&path, Access::ReadOnly);
            }
        }
        let repository = Repository::of(workspace);
        if let Some(repository) = &repository {
            // Git would treat the files that it cannot see as deleted.
            rules.widen(&repository.top, Access::ReadOnly);
            rules.set(&repository.common_folder, Access::Open);
        }
        let home = boundary.home.clone().unwrap_or_default();
        let expanded = |path: &PathBuf| path.strip_prefix("~").map_or(path.clone(), |rest| home.join(rest));
        config.read.iter().for_each(|path| rules.widen(&expanded(path), Access::ReadOnly));
        config.write.iter().for_each(|path| rules.set(&expanded(path), Access::Open));
        repository.iter().flat_map(|it| it.control_files()).for_each(|path| rules.narrow(&path, Access::ReadOnly));
        rules
    }

    /// Returns the base rules that every command gets.
    pub fn of_system(workspace: &Path, private_folder: &Path) -> Self {
        let (workspace, private_folder) = (workspace.to_owned(), private_folder.to_owned());
        let mut rules = Self {
            paths: BTreeMap::new(),
            links: BTreeMap::new(),
            workspace,
            private_folder,
            network: false,
            shared_network: None,
            has_terminal: false,
        };
        SYSTEM.split_whitespace().for_each(|path| rules.widen(path.as_ref(), Access::ReadOnly));
        SYSTEM_SECRETS.split_whitespace().for_each(|path| rules.set(path.as_ref(), Access::Closed));
        rules.set(&rules.private_folder.join(TEMPORARY), Access::Open);
        rules
    }

    pub fn can_read(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|real| self.access(&real) != Access::Closed)
    }

    /// Returns the access allowed to `path`, which must be free of symlinks.
    pub fn access(&self, path: &Path) -> Access {
        path.ancestors().find_map(|above| self.paths.get(above).copied()).unwrap_or(Access::Closed)
    }

    pub fn close(&mut self, path: &Path) {
        self.set(path, Access::Closed);
    }

    fn set(&mut self, path: &Path, access: Access) {
        if let Some(real) = self.resolve(path) {
            self.paths.insert(real, access);
        }
    }

    fn widen(&mut self, path: &Path, access: Access) {
        if let Some(real) = self.resolve(path).filter(|real| self.access(real) < access) {
            self.paths.insert(real, access);
        }
    }

    fn narrow(&mut self, real: &Path, access: Access) {
        if self.access(real) > access {
            self.paths.insert(real.to_owned(), access);
        }
    }

    /// Returns the canonical path, or `None` if it does not exist. Symlinks on the way are added to `links`.
    fn resolve(&mut self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok()?;
        let mut path = std::path::absolute(path).ok()?;
        for _ in 0..MAX_LINKS {
            let Some(link) = path.ancestors().filter(|above| above.is_symlink()).last() else { break };
            let (folder, target) = (link.parent()?.canonicalize().ok()?, link.read_link().ok()?);
            self.links.insert(folder.join(link.file_name()?), target.clone());
            path = folder.join(target).join(path.strip_prefix(link).ok()?).components().collect();
        }
        Some(real)
    }
}

/// Creates the subfolders of a sandbox's private folder, and returns the folder's canonical path.
pub fn prepare(private_folder: &Path) -> io::Result<PathBuf> {
    for name in [TEMPORARY, SHARED_MEMORY, MOUNT_POINT] {
        std::fs::create_dir_all(private_folder.join(name))?;
    }
    private_folder.canonicalize()
}

/// Returns the toolchain paths: the usual locations, those named by environment variables, and the installations that
/// `PATH` points into.
fn toolchains(home: Option<&Path>) -> Vec<PathBuf> {
    let variable = |name: &str| std::env::var_os(name).map(PathBuf::from);
    let mut paths: Vec<_> = TOOLCHAINS.split_whitespace().filter_map(|name| Some(home?.join(name))).collect();
    paths.extend(TOOLCHAIN_VARIABLES.into_iter().filter_map(variable));
    paths.extend(variable("CARGO_HOME").into_iter().flat_map(|cargo| CARGO_PARTS.map(|name| cargo.join(name))));
    for folder in std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()) {
        let is_installation = |above: &&Path| {
            !above.ends_with(".local") && ["lib", "libexec"].iter().any(|name| above.join(name).is_dir())
        };
        let is_programs = folder.ends_with("bin") || folder.ends_with("shims");
        paths.extend(folder.parent().filter(|_| is_programs).filter(is_installation).map(Path::to_owned));
        paths.push(folder);
    }
    paths.retain(|path| path.is_absolute());
    paths
}
