//! The signals that end a command.

pub use claw_util::os::termination;

/// Ctrl-C, or the `termination`.
pub async fn interruption(termination: impl Future<Output = ()>) {
    tokio::select! {
        () = termination => {}
        _ = tokio::signal::ctrl_c() => {}
    }
}

/// Drops `work` at either, so that its commands and scratch folders do not outlive claw.
pub async fn unless_interrupted<T>(work: impl Future<Output = T>) -> anyhow::Result<T> {
    tokio::select! {
        outcome = work => Ok(outcome),
        () = interruption(termination()?) => anyhow::bail!("interrupted"),
    }
}
