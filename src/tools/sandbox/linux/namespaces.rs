//! Enters new user, mount, PID, IPC and network namespaces, between `fork` and `exec`.
//!
//! This results in three processes. The one that claw started stays outside the PID namespace, and exits with the
//! command's status. The second is PID 1 of the namespace, so the kernel kills all the others when it exits. The third
//! becomes the command.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};
use rustix::process::{DumpableBehavior, Pid, Signal, WaitOptions};

use super::syscall::checked;
use super::view::View;
use crate::sandbox::Network;
use crate::sandbox::rules::Rules;

pub struct Namespaces {
    view: View,
    user_map: String,
    group_map: String,
    has_network: bool,
    shared_network: Option<Arc<Network>>,
}

impl Namespaces {
    pub fn new(rules: &Rules) -> io::Result<Self> {
        let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        Ok(Self {
            view: View::new(rules)?,
            user_map: format!("{user} {user} 1"),
            group_map: format!("{group} {group} 1"),
            has_network: rules.network,
            shared_network: rules.shared_network.clone(),
        })
    }

    /// Enters the namespaces and forks twice. Returns only in the process that will become the command, or on an error.
    pub fn enter(&self) -> io::Result<()> {
        self.unshare()?;
        let (reader, writer) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)?;
        if let Some(first) = fork()? {
            relay_status(first, &reader);
        }
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        self.view.build()?;
        if !self.has_network {
            raise_loopback()?;
        }
        // This process is a copy of claw and holds its keys. Making it non-dumpable hides it and its memory from the
        // command.
        rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        if let Some(command) = fork()? {
            reap_until(command, &writer);
        }
        Ok(())
    }

    fn unshare(&self) -> io::Result<()> {
        // SAFETY: no flag here changes the file descriptor table, on which Rust's I/O safety depends.
        let unshare = |flags| checked(unsafe { libc::unshare(flags) }.into());
        let flags = libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC;
        if let Some(network) = &self.shared_network {
            network.join()?;
            return unshare(flags).map(drop);
        }
        let flags = flags | if self.has_network { 0 } else { libc::CLONE_NEWNET };
        // Root avoids a user namespace if it can, because inside one it could not work on other users' files.
        if rustix::process::geteuid().is_root() && unshare(flags).is_ok() {
            return Ok(());
        }
        unshare(flags | libc::CLONE_NEWUSER)?;
        write(c"/proc/self/setgroups", "deny")?;
        write(c"/proc/self/uid_map", &self.user_map)?;
        write(c"/proc/self/gid_map", &self.group_map)
    }
}

/// Forks, and returns the child's id in the parent and `None` in the child.
fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the caller is itself the only thread of a forked process.
    Ok(Pid::from_raw(checked(unsafe { libc::fork() }.into())? as i32))
}

/// Waits for the process `first`, then exits with the command's exit code or signal, which is read from the pipe.
fn relay_status(first: Pid, pipe: &OwnedFd) -> ! {
    close_all_but(pipe);
    while matches!(rustix::process::waitpid(Some(first), WaitOptions::empty()), Err(rustix::io::Errno::INTR)) {}
    let mut status = [0; 4];
    let is_known = rustix::io::read(pipe, &mut status) == Ok(4);
    let status = i32::from_ne_bytes(status);
    if is_known && libc::WIFSIGNALED(status) {
        // The command's crash must not leave a core file with claw's memory.
        let _ = rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
        // SAFETY: the default signal action runs no Rust code, and this process does nothing further.
        unsafe {
            libc::signal(libc::WTERMSIG(status), libc::SIG_DFL);
            libc::kill(libc::getpid(), libc::WTERMSIG(status));
        }
    }
    exit(if is_known && libc::WIFEXITED(status) { libc::WEXITSTATUS(status) } else { 1 })
}

/// Reaps orphans, as PID 1 must, until the command ends. Then writes the command's status to the pipe and exits.
fn reap_until(command: Pid, pipe: &OwnedFd) -> ! {
    close_all_but(pipe);
    loop {
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(Some((child, status))) if child == command => {
                let _ = rustix::io::write(pipe, &status.as_raw().to_ne_bytes());
                exit(0)
            }
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(_) => exit(1),
        }
    }
}

/// Closes every file descriptor except `kept`. This is needed because claw waits for its pipes to close, and its file
/// locks last as long as any copy of their descriptors is open.
fn close_all_but(kept: &OwnedFd) {
    let kept = kept.as_raw_fd().cast_unsigned();
    // SAFETY: the caller never returns, so no owner of these descriptors uses them again.
    unsafe {
        libc::syscall(libc::SYS_close_range, 0, kept - 1, 0);
        libc::syscall(libc::SYS_close_range, kept + 1, u32::MAX, 0);
    }
}

fn exit(code: i32) -> ! {
    // SAFETY: unlike `exit`, `_exit` runs none of the handlers that this process has inherited from claw.
    unsafe { libc::_exit(code) }
}

/// Brings up the loopback interface of the command's own network namespace, since tests often start a server and
/// connect to it.
fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(rustix::net::AddressFamily::INET, rustix::net::SocketType::DGRAM, None)?;
    let mut request = libc::ifreq {
        ifr_name: [0; libc::IFNAMSIZ],
        ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as libc::c_short },
    };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
    // SAFETY: this request takes a pointer to an `ifreq`, and reads only its name and its flags.
    checked(unsafe { libc::syscall(libc::SYS_ioctl, socket.as_raw_fd(), libc::SIOCSIFFLAGS, &raw const request) })
        .map(drop)
}

fn write(path: &CStr, text: &str) -> io::Result<()> {
    let file = rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    Ok(rustix::io::write(file, text.as_bytes()).map(drop)?)
}
