//! Keeps slow work off the threads that serve connections.

use super::error::ApiError;

/// Runs slow work on a blocking thread, so that it does not stall the threads that serve connections.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|_| Err(ApiError::internal("the server broke off; try again")))
}
