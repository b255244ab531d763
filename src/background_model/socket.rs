//! Where the host listens, and how it is started.
//!
//! The socket is in a private folder of the home, which the sandbox closes to the agent's commands. The host holds a
//! lock on that folder for as long as it lives. A run takes the lock and binds the socket before it starts the host,
//! and hands both over. So two runs cannot start two hosts, and nobody has to wait for one to listen.

use std::fs::{File, Permissions, TryLockError};
use std::io;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::process::Stdio;

use tokio::net::UnixStream;
use tokio::process::Command;

use super::COMMAND;
use super::protocol::Connection;
use claw_home::Home;

const FOLDER: &str = "background-model";

pub fn path(home: &Home) -> PathBuf {
    home.join(FOLDER).join("socket")
}

pub async fn connect(home: &Home) -> io::Result<Connection> {
    Connection::new(UnixStream::connect(path(home)).await?)
}

/// Starts a host. Returns false if there is one already, which may be starting or ending.
pub fn start_host(home: &Home) -> io::Result<bool> {
    let folder = home.join(FOLDER);
    claw_util::os::create_private_folder(&folder)?;
    std::fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
    let lock = File::open(&folder)?;
    match lock.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Ok(false),
        Err(TryLockError::Error(error)) => return Err(error),
    }
    // A host that was killed leaves its socket behind.
    drop(std::fs::remove_file(path(home)));
    let listener = UnixListener::bind(path(home))?;

    let mut command = Command::new(std::env::current_exe()?);
    command.arg("--home").arg(home.join("")).arg(COMMAND).current_dir("/");
    command.stdin(OwnedFd::from(listener)).stdout(lock).stderr(Stdio::null());
    detach(&mut command)?;
    command.spawn().map(|_| true)
}

/// Returns the listener that [`start_host`] has handed to this process.
pub fn inherited_listener() -> io::Result<tokio::net::UnixListener> {
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener.local_addr()?;
    listener.set_nonblocking(true)?;
    tokio::net::UnixListener::from_std(listener)
}

/// Makes the command leave the caller's terminal, and close the descriptors that claw has inherited. A shell or a build
/// tool may be waiting for the end of one of them.
fn detach(command: &mut Command) -> io::Result<()> {
    let names = std::fs::read_dir("/dev/fd")?.flatten().map(|entry| entry.file_name());
    let descriptors: Vec<RawFd> = names.filter_map(|name| name.to_str()?.parse().ok()).filter(|&fd| fd > 2).collect();
    let prepare = move || {
        for &descriptor in &descriptors {
            // SAFETY: the call takes only integers, and fails without effect if the descriptor is closed.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
        rustix::process::setsid().map(drop).map_err(io::Error::from)
    };
    // SAFETY: `prepare` only makes system calls that are allowed between fork and exec, and does not allocate.
    unsafe { command.pre_exec(prepare) };
    Ok(())
}
