//! Totals over many trials.

use serde::{Deserialize, Serialize};

use super::Trial;
use super::check::Fault;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Score {
    pub trials: usize,
    pub passes: usize,
    /// Trials that failed, though `claw run` would have exited with 0.
    pub false_successes: usize,
    pub invalid_calls: usize,
    /// Files that were changed though their task did not concern them.
    pub stray_changes: usize,
    pub steps: usize,
    /// Prompt tokens that had to be prefilled, which excludes cached ones.
    pub tokens_read: usize,
    pub tokens_written: usize,
    pub seconds: f64,
}

impl Score {
    pub fn of<'a>(trials: impl IntoIterator<Item = &'a Trial>) -> Self {
        let mut score = Self::default();
        for Trial { faults, is_false_success, steps, usage, seconds, .. } in trials {
            score.trials += 1;
            score.passes += usize::from(faults.is_empty());
            score.false_successes += usize::from(*is_false_success);
            for fault in faults {
                match fault {
                    Fault::InvalidCalls(count) => score.invalid_calls += count,
                    Fault::Stray(_) => score.stray_changes += 1,
                    _ => {}
                }
            }
            score.steps += steps;
            score.tokens_read += usage.prompt_tokens.saturating_sub(usage.cached_tokens);
            score.tokens_written += usage.reply_tokens;
            score.seconds += seconds;
        }
        score
    }

    /// Returns the pass rate, from 0 to 100.
    pub fn percent(&self) -> f64 {
        100.0 * self.passes as f64 / self.trials.max(1) as f64
    }
}
