//! Decides how far a context window may grow, and with which settings.

use super::memory_estimate::MemoryEstimate;
use super::{AutoConfig, Tuning};

/// The window that a coding agent's session soon needs. If only a quantised KV cache can hold it, that is taken from
/// the first growth on, since a change of type costs a prefill of the whole conversation.
const SESSION_WINDOW: usize = 32_768;

/// What a context window may grow within.
#[derive(Debug, Clone, Copy)]
pub struct Growth {
    pub estimate: MemoryEstimate,
    /// Memory that the model may use in all.
    pub max_bytes: u64,
    /// Memory that a session's window may take before its KV cache is quantised. It does not depend on what is free at
    /// the moment, since states that were saved with another type cannot be restored.
    pub session_bytes: u64,
    /// True if the KV cache is in a GPU's own memory.
    pub is_on_gpu: bool,
    /// The tunings to choose from. Each needs less memory than the one before, and is slower or less exact.
    pub tunings: [Tuning; 3],
}

impl Growth {
    pub fn max_window(&self) -> usize {
        self.largest_within(u64::MAX)
    }

    pub fn largest_within(&self, max_bytes: u64) -> usize {
        self.estimate.window_within(max_bytes.min(self.max_bytes), self.tunings[2])
    }

    /// Returns the settings for a window of at least `tokens` tokens, or `None` if that takes more than `max_bytes`.
    /// `first` has the settings that the model started with.
    pub fn fit_for(&self, first: AutoConfig, tokens: usize, max_bytes: u64) -> Option<AutoConfig> {
        let largest = |tuning: Tuning| self.estimate.window_within(max_bytes.min(self.max_bytes), tuning);
        let foreseen = SESSION_WINDOW.min(self.estimate.trained_window);
        let suits = |&it: &Tuning| self.estimate.bytes(foreseen, it) <= self.session_bytes && largest(it) >= tokens;
        let tuning = self.tunings.into_iter().find(suits).unwrap_or(self.tunings[2]);
        let window = (tokens + tokens / 4).next_multiple_of(first.window.div_ceil(2)).min(largest(tuning));
        let bytes = first.bytes - self.estimate.bytes(first.window, first.tuning) + self.estimate.bytes(window, tuning);
        (window >= tokens).then_some(AutoConfig { window, tuning, bytes, ..first })
    }
}
