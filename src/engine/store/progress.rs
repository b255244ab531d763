//! How a pull reports on its work.

/// Receives a pull's progress. Steps come one after the other, and are measured in bytes.
pub trait Progress: Sync {
    /// Starts a step of `total` bytes, of which `done` are already complete.
    fn begin(&self, step: &str, done: u64, total: u64);
    fn advance(&self, done: u64);
    /// Shows a message on a line of its own.
    fn note(&self, text: &str);
}

/// Shows no progress.
pub struct Quiet;

impl Progress for Quiet {
    fn begin(&self, _: &str, _: u64, _: u64) {}
    fn advance(&self, _: u64) {}
    fn note(&self, _: &str) {}
}
