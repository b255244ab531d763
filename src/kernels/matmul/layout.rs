//! Divides a matrix's rows into panels.

use super::panel::PANEL_VECTORS;

/// Up to this many tokens, memory limits a product's speed.
const SPREAD_TOKENS: usize = 16;

/// The rows of one panel: `count` rows from `first` on, `step` rows apart.
#[derive(Clone, Copy)]
pub struct Panel {
    pub first: usize,
    pub step: usize,
    pub count: usize,
}

/// For a small batch, a panel's rows are spread over the whole matrix, and the next panel has the row after each. Every
/// lane then reads one long run of memory, which the hardware prefetches far better than short rows side by side.
///
/// A large batch has panels of adjacent rows, since it would lose more by scattering its output.
pub struct Layout {
    rows: usize,
    /// Rows in a full panel.
    pub height: usize,
    /// The number of spread panels, which is also their step. The rows after them form panels of adjacent rows.
    spread: usize,
}

impl Layout {
    pub fn new(rows: usize, tokens: usize, lanes: usize) -> Self {
        let height = if tokens == 1 { lanes } else { PANEL_VECTORS * lanes };
        // With an odd step, the lanes fall into different sets of the cache.
        let spread = match rows / height {
            panels @ 1.. if tokens <= SPREAD_TOKENS => (panels - 1) | 1,
            _ => 0,
        };
        Self { rows, height, spread }
    }

    pub fn panels(&self) -> usize {
        self.rows.div_ceil(self.height)
    }

    pub fn panel(&self, index: usize) -> Panel {
        if index < self.spread {
            return Panel { first: index, step: self.spread, count: self.height };
        }
        let first = index * self.height;
        Panel { first, step: 1, count: self.height.min(self.rows - first) }
    }
}
