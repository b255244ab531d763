//! The threads on which requests are parsed, rendered and tokenised, away from the model's thread.
//!
//! Work on a small input starts at once, on a thread of its own. Large inputs queue for two threads that give way to
//! everything else, so that however many arrive, they take little memory and hardly slow a reply down.

use std::sync::LazyLock;

use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::oneshot;

use super::{STACK_BYTES, broke_down};
use claw_chat::Error;

/// Size from which an input is large. It is about 60,000 tokens of English.
pub const LARGE_BYTES: usize = 256 << 10;

/// Starts `work` on an input of `bytes` bytes. If the future is dropped before the work starts, the work is skipped.
pub fn spawn<T: Send + 'static, W: FnOnce() -> Result<T, Error> + Send + 'static>(
    bytes: usize,
    work: W,
) -> impl Future<Output = Result<T, Error>> + Send + use<T, W> {
    static SLOW_LANE: LazyLock<Result<ThreadPool, Error>> = LazyLock::new(|| {
        let threads = ThreadPoolBuilder::new().num_threads(2).stack_size(STACK_BYTES);
        threads.start_handler(|_| give_way()).panic_handler(drop).build().map_err(no_thread)
    });
    let (done, outcome) = oneshot::channel();
    let work = move || {
        if !done.is_closed() {
            drop(done.send(work()));
        }
    };
    let started = match bytes {
        ..LARGE_BYTES => start_thread(work),
        _ => SLOW_LANE.as_ref().map(|threads| threads.spawn(work)).map_err(Error::clone),
    };
    async {
        started?;
        outcome.await.unwrap_or_else(|_| Err(broke_down()))
    }
}

pub(super) fn start_thread(work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work).map(drop).map_err(no_thread)
}

fn no_thread(cause: impl std::fmt::Display) -> Error {
    Error::Failed(format!("cannot start a thread: {cause}"))
}

/// Lowers the calling thread's priority, to a tenth of a busy core. Only on Linux does this call leave the other
/// threads alone.
fn give_way() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::setpriority_process(None, 10);
}
