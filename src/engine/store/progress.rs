//! How a pull reports on its work.

/// Whoever watches a pull. Steps come one after the other, and are measured in bytes.
pub trait Progress: Sync {
    /// Starts a step, of which `done` bytes were there before.
    fn begin(&self, step: &str, done: u64, total: u64);
    fn advance(&self, done: u64);
    /// Says something that is worth a line of its own.
    fn note(&self, text: &str);
}
