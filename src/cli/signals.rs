//! Handles the signals that end a command.

pub use claw_util::os::termination;

/// Completes on Ctrl-C or when `termination` completes.
pub async fn interruption(termination: impl Future<Output = ()>) {
    tokio::select! {
        () = termination => {}
        _ = tokio::signal::ctrl_c() => {}
    }
}

/// Runs `work`, or drops it and fails on Ctrl-C or a termination signal. Dropping it ensures that its child processes
/// and scratch folders do not outlive claw.
pub async fn unless_interrupted<T>(work: impl Future<Output = T>) -> anyhow::Result<T> {
    tokio::select! {
        outcome = work => Ok(outcome),
        () = interruption(termination()?) => anyhow::bail!("interrupted"),
    }
}
