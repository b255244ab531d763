//! Processes, private files and the console on Windows. A file inherits its read permissions from its folder, and a
//! file mode is reduced to the read-only flag.

use std::fs;
use std::io::{self, BufRead, PipeReader, Write};
use std::os::windows::fs::OpenOptionsExt;
pub use std::os::windows::fs::symlink_file as symlink;
use std::os::windows::io::OwnedHandle;
use std::path::Path;
use std::process::{ExitStatus, Stdio};

use tokio::process::{ChildStdout, Command};
use tokio::signal::windows::{ctrl_close, ctrl_shutdown};

use crate::FileLock;

const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
const FILE_SHARE_READ: u32 = 1;
const ERROR_SHARING_VIOLATION: i32 = 32;

pub fn create_private_file(path: &Path) -> io::Result<fs::File> {
    fs::File::create_new(path)
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

/// Does nothing, since on Windows the extension decides whether a file is executable.
pub fn make_executable(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Flushes a file, which requires write access. A file that cannot be written is skipped: it is a link to one that has
/// long been on disk.
pub fn sync(file: &Path) -> io::Result<()> {
    fs::File::options().write(true).open(file).map_or(Ok(()), |file| file.sync_all())
}

/// Takes no lock. One would keep readers out, and [`is_held`] only needs the file to be open for writing.
pub fn hold(_: &fs::File) -> io::Result<Option<FileLock>> {
    Ok(None)
}

pub fn is_held(file: &Path) -> io::Result<bool> {
    match fs::File::options().read(true).share_mode(FILE_SHARE_READ).open(file) {
        Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION) => Ok(true),
        outcome => outcome.map(|_| false),
    }
}

pub fn new_process_group(command: &mut Command) {
    command.creation_flags(CREATE_NEW_PROCESS_GROUP);
}

pub fn kill_group(leader: u32) {
    let mut command = std::process::Command::new("taskkill");
    drop(command.args(["/T", "/F", "/PID", &leader.to_string()]).stdout(Stdio::null()).stderr(Stdio::null()).status());
}

pub(super) fn guard_group(_: u32) -> Option<std::process::Child> {
    None
}

pub fn fatal_signal(_: ExitStatus) -> Option<i32> {
    None
}

pub fn asynchronous(pipe: PipeReader) -> io::Result<ChildStdout> {
    ChildStdout::from_std(OwnedHandle::from(pipe).into())
}

pub fn termination() -> io::Result<impl Future<Output = ()>> {
    let (mut close, mut shutdown) = (ctrl_close()?, ctrl_shutdown()?);
    Ok(async move {
        tokio::select! {
            _ = close.recv() => {}
            _ = shutdown.recv() => {}
        }
    })
}

pub async fn typed_line(prompt: &str) -> io::Result<Vec<u8>> {
    let mut keyboard = io::BufReader::new(fs::File::open("CONIN$")?);
    io::stderr().write_all(prompt.as_bytes())?;
    let mut line = Vec::new();
    tokio::task::spawn_blocking(move || keyboard.read_until(b'\n', &mut line).map(|_| line)).await?
}

/// Returns an empty string. Windows has no non-blocking console read, so typed lines stay for the next prompt.
pub fn typed_ahead() -> String {
    String::new()
}

pub fn limit_process(_bytes: u64, _time: std::time::Duration) {}

pub fn is_root() -> bool {
    false
}
