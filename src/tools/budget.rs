//! Time and size limits for scanning the workspace.

use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

/// Limits on a directory walk. Every walk has them, because people start claw in their home folder.
#[derive(Debug, Clone)]
pub struct Budget {
    /// Maximum number of files and folders to visit.
    pub entries: usize,
    deadline: Instant,
    token: CancellationToken,
}

impl Budget {
    /// Returns a small budget for work that nobody requested or whose result is truncated anyway: listings, hints and
    /// near matches.
    pub fn short() -> Self {
        Self { entries: 20_000, deadline: Instant::now() + Duration::from_secs(2), token: CancellationToken::new() }
    }

    /// Returns a budget that ends after `time`, for work that the user has to wait for before anything else happens.
    pub fn within(time: Duration) -> Self {
        Self { entries: 200_000, deadline: Instant::now() + time, token: CancellationToken::new() }
    }

    /// Returns a large, cancellable budget for a search that the model requested.
    pub fn search(token: CancellationToken) -> Self {
        Self { entries: 500_000, deadline: Instant::now() + Duration::from_secs(15), token }
    }

    pub fn is_over(&self) -> bool {
        self.token.is_cancelled() || Instant::now() >= self.deadline
    }
}
