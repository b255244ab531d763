//! Gives a program its input and collects its output, within limits of time and size.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;

use claw_util::os;

pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// Writes `input` to a program that leads its process group and has three pipes, and reads up to `max_bytes` of each
/// output. Returns `None` if that takes longer than `limit`. Any process that the program starts is killed when it ends.
pub async fn exchange(mut child: Child, input: &str, max_bytes: u64, limit: Duration) -> io::Result<Option<Finished>> {
    let group = child.id().map(os::Group::led_by);
    let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
    let ((mut stdin, stdout), stderr) = pipes.ok_or_else(|| io::Error::other("it has no pipes"))?;
    // A write error is ignored, since the program does not have to read its input.
    let write = async move { drop(stdin.write_all(input.as_bytes()).await) };
    let wait = async move { (child.wait().await, drop(group)).0 };
    let work = async { tokio::join!(wait, write, text_of(stdout, max_bytes), text_of(stderr, max_bytes)) };
    let Ok((status, (), stdout, stderr)) = tokio::time::timeout(limit, work).await else { return Ok(None) };
    Ok(Some(Finished { status: status?, stdout, stderr }))
}

async fn text_of(pipe: impl AsyncRead + Unpin, max_bytes: u64) -> String {
    let mut bytes = Vec::new();
    drop(pipe.take(max_bytes).read_to_end(&mut bytes).await);
    String::from_utf8_lossy(&bytes).into_owned()
}
