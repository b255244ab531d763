//! Connects a command to a pseudo-terminal.

use std::io;

use portable_pty::MasterPty;
use tokio::process::Command;

#[cfg(unix)]
// SAFETY: a command's standard input is open from before its `pre_exec` hooks until it ends.
const STDIN: std::os::fd::BorrowedFd = unsafe { std::os::fd::BorrowedFd::borrow_raw(0) };

/// Makes the terminal the command's standard streams, and starts the command in a session and process group of its own.
#[cfg(unix)]
pub fn connect(command: &mut Command, terminal: &dyn MasterPty) -> io::Result<()> {
    use rustix::fs::{Mode, OFlags};

    let path = terminal.tty_name().ok_or_else(|| io::Error::other("the terminal has no name"))?;
    let device = rustix::fs::open(path, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
    command.stdin(device.try_clone()?).stdout(device.try_clone()?).stderr(device).env("TERM", "xterm");
    // SAFETY: between `fork` and `exec`, this only makes a system call.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    Ok(())
}

/// Makes the terminal the command's controlling terminal, so that it gets Ctrl-C and can open `/dev/tty`. This has to
/// follow the confinement, which may fork.
#[cfg(unix)]
pub fn take_control(command: &mut Command) {
    let take = || {
        // A claw that was started in the background ignores these, and the command would too.
        for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP] {
            // SAFETY: the default action runs no code of this process.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        // This fails if there was no fork, and the process leads its session already.
        let _ = rustix::process::setsid();
        Ok(rustix::process::ioctl_tiocsctty(STDIN)?)
    };
    // SAFETY: between `fork` and `exec`, this only makes system calls.
    unsafe { command.pre_exec(take) };
}

#[cfg(not(unix))]
pub fn connect(_: &mut Command, _: &dyn MasterPty) -> io::Result<()> {
    Err(io::Error::other("terminal sessions need Linux or macOS"))
}

#[cfg(not(unix))]
pub fn take_control(_: &mut Command) {}
