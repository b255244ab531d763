//! Landlock rules for files and signals, and seccomp filters for sockets and kernel keyrings. Both work with or without
//! namespaces.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope, path_beneath_rules,
};
use rustix::fs::{Mode, OFlags};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::syscall::checked;
use crate::sandbox::rules::{self, Rules};
use crate::workspace::Access;

/// The oldest usable Landlock ABI (Linux 5.19). Earlier ones forbid moving a file to another folder.
const OLDEST: ABI = ABI::V2;
/// The Landlock ABI that has every feature used here (Linux 6.12).
const NEWEST: ABI = ABI::V6;
/// The devices that a command may use. Others, such as disks and terminals, would let it bypass every rule.
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
const RULE_PATH_BENEATH: libc::c_int = 1;

/// A Landlock ruleset and seccomp filters, prepared before `fork` so that applying them does not allocate.
pub struct Walls {
    /// The Landlock ruleset, or `None` on a kernel without Landlock.
    ruleset: Option<OwnedFd>,
    /// Rules for the file systems that exist only in the mount namespace.
    later_rules: Vec<(&'static CStr, BitFlags<AccessFs>)>,
    filters: Vec<BpfProgram>,
}

/// The kernel's `landlock_path_beneath_attr`.
#[repr(C, packed)]
struct PathBeneath {
    allowed_access: u64,
    parent_fd: i32,
}

pub fn devices(rules: &Rules) -> impl Iterator<Item = &'static str> {
    DEVICES.into_iter().chain(rules.has_terminal.then_some("/dev/tty"))
}

pub fn has_landlock() -> bool {
    strict().handle_access(AccessFs::from_all(OLDEST)).and_then(Ruleset::create).is_ok()
}

impl Walls {
    pub fn new(rules: &Rules, has_namespaces: bool) -> io::Result<Self> {
        let ruleset = has_landlock().then(|| ruleset(rules, has_namespaces)).transpose().map_err(io::Error::other)?;
        let terminals = AccessFs::ReadFile | AccessFs::WriteFile;
        let has_ioctl = strict().handle_access(AccessFs::IoctlDev).is_ok();
        let later_rules = vec![
            (c"/", AccessFs::ReadDir.into()),
            (c"/proc", AccessFs::ReadFile.into()),
            (c"/dev/pts", if has_ioctl { terminals | AccessFs::IoctlDev } else { terminals }),
        ];
        let mut families = Vec::new();
        if rules.network || has_namespaces {
            families.extend([libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]);
        }
        // The view hides the machine's Unix sockets that have a path, but abstract sockets belong to its network
        // namespace.
        if has_namespaces && (!rules.network || strict().scope(Scope::AbstractUnixSocket).is_ok()) {
            families.push(libc::AF_UNIX);
        }
        let mut filters = vec![refusals(&families)?];
        if !has_namespaces {
            // The command is killed through its process group, so calls that would leave the group succeed without
            // effect.
            filters.push(filter([(libc::SYS_setsid, Vec::new()), (libc::SYS_setpgid, Vec::new())], 0)?);
        }
        Ok(Self {
            ruleset: ruleset.flatten(),
            later_rules: if has_namespaces { later_rules } else { Vec::new() },
            filters,
        })
    }

    /// Applies the ruleset and the filters to the calling thread, and drops its capabilities.
    pub fn raise(&self) -> io::Result<()> {
        rustix::thread::set_no_new_privs(true)?;
        if let Some(ruleset) = &self.ruleset {
            for (path, access) in &self.later_rules {
                let folder = rustix::fs::open(*path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
                let rule = PathBeneath { allowed_access: access.bits(), parent_fd: folder.as_raw_fd() };
                // SAFETY: the rule has the layout that this rule type requires. The `landlock` crate's own call is
                // avoided because it allocates.
                checked(unsafe {
                    libc::syscall(
                        libc::SYS_landlock_add_rule,
                        ruleset.as_raw_fd(),
                        RULE_PATH_BENEATH,
                        &raw const rule,
                        0,
                    )
                })?;
            }
            // SAFETY: the call takes only integers.
            checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) })?;
        }
        drop_capabilities()?;
        self.filters.iter().try_for_each(|it| seccompiler::apply_filter(it).map_err(|_| io::Error::last_os_error()))
    }
}

/// Builds a seccomp filter that denies the kernel's keyrings, and sockets of any family not in `families`.
pub fn refusals(families: &[libc::c_int]) -> io::Result<BpfProgram> {
    let is_other =
        |&family: &libc::c_int| SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, family as u64);
    let conditions = families.iter().map(is_other).collect::<Result<Vec<_>, _>>().map_err(io::Error::other)?;
    let rule = (!conditions.is_empty()).then(|| SeccompRule::new(conditions)).transpose().map_err(io::Error::other)?;
    // io_uring can open a socket too.
    let always = [libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key];
    let calls = always.map(|call| (call, Vec::new())).into_iter().chain([(libc::SYS_socket, Vec::from_iter(rule))]);
    filter(calls, libc::EACCES)
}

fn filter(calls: impl IntoIterator<Item = (i64, Vec<SeccompRule>)>, error: libc::c_int) -> io::Result<BpfProgram> {
    let build = || {
        let (calls, action) = (calls.into_iter().collect(), SeccompAction::Errno(error.cast_unsigned()));
        SeccompFilter::new(calls, SeccompAction::Allow, action, std::env::consts::ARCH.try_into()?)?.try_into()
    };
    build().map_err(|error: seccompiler::BackendError| io::Error::other(error))
}

fn ruleset(rules: &Rules, has_namespaces: bool) -> Result<Option<OwnedFd>, RulesetError> {
    // Landlock cannot exclude part of an allowed folder, so without mounts the paths around that part are allowed.
    let closed = rules.paths.iter().filter(|(_, access)| **access == Access::Closed && !has_namespaces);
    let closed: Vec<_> = closed.map(|(path, _)| path.as_path()).collect();
    let with = |wanted| {
        let paths = rules.paths.iter().filter(move |(_, access)| **access == wanted);
        paths.flat_map(|(path, _)| around(path, &closed))
    };
    let readable = with(Access::ReadOnly).chain((!has_namespaces).then(|| "/proc".into()));
    let shared_memory = rules.private_folder.join(rules::SHARED_MEMORY);
    let writable = with(Access::Open).chain(devices(rules).map(PathBuf::from)).chain([shared_memory]);
    let to_write = AccessFs::from_all(NEWEST) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    let ruleset =
        Ruleset::default().handle_access(AccessFs::from_all(NEWEST))?.scope(Scope::from_all(NEWEST))?.create()?;
    let ruleset = ruleset.add_rules(path_beneath_rules(readable, AccessFs::from_read(NEWEST)))?;
    Ok(ruleset.add_rules(path_beneath_rules(writable, to_write))?.into())
}

/// Returns the fewest paths that cover all of `path` except the `closed` paths. Symlinks are skipped, since access to a
/// target depends on the target's own path.
fn around(path: &Path, closed: &[&Path]) -> Vec<PathBuf> {
    if closed.contains(&path) {
        Vec::new()
    } else if closed.iter().any(|closed| closed.starts_with(path)) {
        let entries = path.read_dir().into_iter().flatten().flatten();
        let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_file()));
        entries.flat_map(|entry| around(&entry.path(), closed)).collect()
    } else {
        vec![path.to_owned()]
    }
}

/// Drops all capabilities except those that let root work in a folder that it does not own. With the others, root could
/// undo the mounts.
fn drop_capabilities() -> io::Result<()> {
    let kept =
        capabilities(None)?.permitted & (CapabilitySet::CHOWN | CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER);
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    Ok(set_capabilities(None, sets)?)
}

fn strict() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}
