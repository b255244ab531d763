//! The Linux sandbox. Namespaces limit what a command can see, and Landlock and seccomp add a second layer.

mod namespaces;
mod syscall;
mod view;
mod walls;

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::OnceLock;

use tokio::process::Command;

use super::Confinement;
use super::rules::{self, Rules};
use namespaces::Namespaces;
use walls::Walls;

/// Returns the confinement that this system supports. It is detected once, by starting a test command.
pub fn confinement() -> Confinement {
    static FOUND: OnceLock<Confinement> = OnceLock::new();
    let find = || match (try_namespaces(), walls::has_landlock()) {
        (Ok(()), true) => Confinement::Whole("namespaces, Landlock and seccomp"),
        (Ok(()), false) => Confinement::Whole("namespaces and seccomp"),
        (Err(cause), true) => Confinement::Partial(format!("this system refuses namespaces ({cause})")),
        (Err(cause), false) => {
            Confinement::None(format!("this system refuses namespaces ({cause}), and has no Landlock"))
        }
    };
    FOUND.get_or_init(find).clone()
}

pub fn wrapper(_: &Rules) -> Vec<OsString> {
    Vec::new()
}

pub fn offline_command(program: &OsStr) -> Command {
    Command::new(program)
}

/// Calls `spawn` so that the program cannot open sockets. A seccomp filter applies to one thread and its children, so a
/// short-lived thread installs the filter and starts the program.
pub fn start_offline<T: Send>(spawn: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    let runtime = tokio::runtime::Handle::current();
    let start = || {
        let _context = runtime.enter();
        seccompiler::apply_filter(&walls::refusals(&[])?).map_err(io::Error::other)?;
        spawn()
    };
    std::thread::scope(|threads| threads.spawn(start).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

pub fn confine(command: &mut std::process::Command, rules: &Rules, confinement: &Confinement) -> io::Result<()> {
    let has_namespaces = matches!(confinement, Confinement::Whole(_));
    let namespaces = has_namespaces.then(|| Namespaces::new(rules)).transpose()?;
    let walls = Walls::new(rules, has_namespaces)?;
    let enter = move || {
        namespaces.as_ref().map_or(Ok(()), Namespaces::enter)?;
        walls.raise()
    };
    // SAFETY: this runs between `fork` and `exec`, where another thread may have left a lock held. Everything it needs
    // is prepared in advance, so it only makes system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(enter) };
    Ok(())
}

fn try_namespaces() -> io::Result<()> {
    let folder = tempfile::Builder::new().prefix("claw-").tempdir()?;
    let private = rules::prepare(folder.path())?;
    let mut command = std::process::Command::new("/bin/sh");
    command.args(["-c", ":"]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    confine(
        &mut command,
        &Rules::of_system(&private.join(rules::TEMPORARY), &private),
        &Confinement::Whole("namespaces"),
    )?;
    let status = command.status()?;
    status.success().then_some(()).ok_or_else(|| io::Error::other(format!("a shell in them ended with {status}")))
}
