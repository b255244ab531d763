//! How long a look through the workspace may go on.

use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

/// Bounds on a walk. People start claw in their home folder, so no walk is without them.
#[derive(Debug, Clone)]
pub struct Budget {
    /// How many files and folders may be seen.
    pub entries: usize,
    deadline: Instant,
    token: CancellationToken,
}

impl Budget {
    /// For what nobody asked for, or what is cut short anyway: lists, hints and near matches.
    pub fn short() -> Self {
        Self { entries: 20_000, deadline: Instant::now() + Duration::from_secs(2), token: CancellationToken::new() }
    }

    /// For what a user waits for before anything happens.
    pub fn within(time: Duration) -> Self {
        Self { entries: 200_000, deadline: Instant::now() + time, token: CancellationToken::new() }
    }

    /// For a search that the model asked for.
    pub fn search(token: CancellationToken) -> Self {
        Self { entries: 500_000, deadline: Instant::now() + Duration::from_secs(15), token }
    }

    pub fn is_over(&self) -> bool {
        self.token.is_cancelled() || Instant::now() >= self.deadline
    }
}
