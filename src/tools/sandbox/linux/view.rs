//! The command's view of the file system: a new root that contains only what the rules allow. It is planned in the claw
//! process and built inside the mount namespace.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::mount::{
    MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_bind_recursive, mount_change, unmount,
};
use rustix::process::{chdir, pivot_root};

use super::syscall::checked;
use super::walls::devices;
use crate::sandbox::rules::{self, Rules};
use crate::workspace::Access;

/// Paths of the real root and the new root while the view is being built.
const OLD: &CStr = c"/old";
const NEW: &CStr = c"/new";
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];
const SAFE: u64 = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV;

pub struct View {
    mount_point: CString,
    steps: Vec<Step>,
    workspace: CString,
}

/// What is mounted at a path in the view.
#[derive(Clone, PartialEq)]
enum Mount {
    /// A bind mount of this real path, with these mount attributes.
    Bind(PathBuf, u64),
    /// An empty folder, which contains at most the paths that lead to mounts below it.
    Empty,
    /// A file system of this type, with these options.
    Special(&'static CStr, &'static CStr),
}

enum Step {
    MakeFolder(CString),
    MakeFile(CString),
    MakeLink { path: CString, target: CString },
    Bind { source: CString, target: CString, attributes: u64 },
    Mount { kind: &'static CStr, options: &'static CStr, target: CString },
    MakeReadOnly(CString),
}

impl View {
    pub fn new(rules: &Rules) -> io::Result<Self> {
        let (mounts, mut steps) = (mounts(rules), Vec::new());
        let folders_to = |path: &Path| -> io::Result<Vec<Step>> {
            let folders: Vec<_> = path.ancestors().skip(1).collect();
            folders.into_iter().rev().map(|folder| under(NEW, folder).map(Step::MakeFolder)).collect()
        };
        for (path, mount) in &mounts {
            let target = under(NEW, path)?;
            let is_file = matches!(mount, Mount::Bind(source, _) if !source.is_dir());
            steps.extend(folders_to(path)?);
            steps.push(if is_file { Step::MakeFile(target.clone()) } else { Step::MakeFolder(target.clone()) });
            steps.push(match *mount {
                Mount::Bind(ref source, attributes) => Step::Bind { source: under(OLD, source)?, target, attributes },
                Mount::Empty => Step::Mount { kind: c"tmpfs", options: c"mode=755", target },
                Mount::Special(kind, options) => Step::Mount { kind, options, target },
            });
        }
        let links = rules.links.iter().map(|(path, target)| (path.as_path(), target.as_path()));
        let links = links.filter(|(path, _)| rules.access(path) == Access::Closed);
        for (path, target) in links.chain(DEVICE_LINKS.map(|(path, target)| (Path::new(path), Path::new(target)))) {
            steps.extend(folders_to(path)?);
            steps.push(Step::MakeLink { path: under(NEW, path)?, target: c_string(target)? });
        }
        for (path, _) in mounts.iter().filter(|(_, mount)| **mount == Mount::Empty) {
            steps.push(Step::MakeReadOnly(under(NEW, path)?));
        }
        let mount_point = c_string(&rules.private_folder.join(rules::MOUNT_POINT))?;
        Ok(Self { mount_point, steps, workspace: c_string(&rules.workspace)? })
    }

    pub fn build(&self) -> io::Result<()> {
        mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        mount(c"tmpfs", &self.mount_point, c"tmpfs", MountFlags::NOSUID, None)?;
        chdir(&self.mount_point)?;
        rustix::fs::mkdir(c"old", Mode::RWXU)?;
        pivot_root(c".", c"old")?;
        self.steps.iter().try_for_each(Step::take)?;
        chdir(NEW)?;
        // This stacks the old root on top of the new one, from where it is then unmounted.
        pivot_root(c".", c".")?;
        unmount(c".", UnmountFlags::DETACH)?;
        Ok(chdir(&self.workspace)?)
    }
}

impl Step {
    /// Performs the step. Errors in creating a path are ignored, since it may already exist. If it does not, the mount
    /// on it fails.
    fn take(&self) -> io::Result<()> {
        match self {
            Self::MakeFolder(path) => _ = rustix::fs::mkdir(path, Mode::from_raw_mode(0o755)),
            Self::MakeFile(path) => drop(rustix::fs::open(path, OFlags::CREATE | OFlags::EXCL, Mode::empty())),
            Self::MakeLink { path, target } => _ = rustix::fs::symlink(target, path),
            Self::Bind { source, target, attributes } => {
                mount_bind_recursive(source, target)?;
                set_attributes(target, *attributes, libc::AT_RECURSIVE)?;
            }
            Self::Mount { kind, options, target } => {
                mount(*kind, target, *kind, MountFlags::NOSUID | MountFlags::NOEXEC, *options)?;
            }
            Self::MakeReadOnly(path) => set_attributes(path, libc::MOUNT_ATTR_RDONLY, 0)?,
        }
        Ok(())
    }
}

/// Returns the mounts that the rules require. They are sorted by path, so each comes after those above it.
fn mounts(rules: &Rules) -> BTreeMap<PathBuf, Mount> {
    let private = |name: &str| Mount::Bind(rules.private_folder.join(name), SAFE);
    let mut mounts = BTreeMap::from([
        ("/".into(), Mount::Empty),
        ("/tmp".into(), private(rules::TEMPORARY)),
        ("/dev/shm".into(), private(rules::SHARED_MEMORY)),
        ("/dev/pts".into(), Mount::Special(c"devpts", c"newinstance,ptmxmode=0666")),
        ("/proc".into(), Mount::Special(c"proc", c"hidepid=ptraceable")),
    ]);
    mounts.extend(devices(rules).map(|device| (device.into(), Mount::Bind(device.into(), libc::MOUNT_ATTR_NOSUID))));
    let sockets = sockets().into_iter().map(|path| (path, Access::Closed));
    for (path, access) in rules.paths.clone().into_iter().chain(sockets) {
        let above = path.parent().map_or(Access::Closed, |folder| rules.access(folder));
        let mount = match access {
            Access::Closed if above == Access::Closed => continue,
            Access::Closed if path.is_dir() => Mount::Empty,
            // The mount disallows devices, so this `/dev/null` cannot even be opened.
            Access::Closed => Mount::Bind("/dev/null".into(), SAFE | libc::MOUNT_ATTR_RDONLY),
            Access::ReadOnly => Mount::Bind(path.clone(), SAFE | libc::MOUNT_ATTR_RDONLY),
            Access::Open => Mount::Bind(path.clone(), SAFE),
        };
        for folder in path.ancestors().skip(1) {
            let pinned = match rules.access(folder) {
                // Ancestors become mount points, which cannot be renamed. A rename would move the protected path out
                // from under its rule.
                Access::Open if access != Access::Open && path.is_dir() => Mount::Bind(folder.to_owned(), SAFE),
                // A write next to the workspace has to fail instead of landing in the private /tmp.
                Access::Closed if folder.parent() == Some(Path::new("/tmp")) => Mount::Empty,
                _ => continue,
            };
            mounts.entry(folder.to_owned()).or_insert(pinned);
        }
        mounts.insert(path, mount);
    }
    mounts
}

/// Returns the paths of the Unix sockets that programs outside the sandbox listen on. A socket such as Docker's would
/// let a command run anything.
fn sockets() -> Vec<PathBuf> {
    let table = String::from_utf8_lossy(&std::fs::read("/proc/net/unix").unwrap_or_default()).into_owned();
    table.lines().filter_map(|line| Path::new(&line[line.find(" /")? + 1..]).canonicalize().ok()).collect()
}

fn set_attributes(path: &CStr, attributes: u64, flags: libc::c_int) -> io::Result<()> {
    let request = libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let size = size_of_val(&request);
    // SAFETY: the path and the request outlive the call, which gets the request's size.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, libc::AT_FDCWD, path.as_ptr(), flags, &raw const request, size)
    };
    checked(result).map(drop)
}

fn under(root: &CStr, path: &Path) -> io::Result<CString> {
    Ok(CString::new([root.to_bytes(), path.as_os_str().as_bytes()].concat())?)
}

fn c_string(path: &Path) -> io::Result<CString> {
    under(c"", path)
}
