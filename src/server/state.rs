//! The state that all requests share.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::api::ResponseStore;
use super::app::AppState;
use super::auth::Auth;
use super::error::ApiError;
use super::metrics::Metrics;
use super::model_resolver::ModelResolver;
use super::pool::{Lease, Pool, Purpose};
use super::rate_limit::Rates;
use claw_chat::Field;
use claw_mcp::McpServer;

/// State shared by all requests.
pub(super) struct Shared {
    pub(super) auth: Auth,
    pub(super) state: AppState,
    pub(super) model_resolver: ModelResolver,
    pub(super) pool: Arc<Pool>,
    /// One permit for each request that may be running or waiting.
    pub(super) request_permits: Arc<Semaphore>,
    pub(super) metrics: Metrics,
    pub(super) responses: ResponseStore,
    pub(super) tools: Option<McpServer>,
    pub(super) rates: Rates,
    pub(super) is_assistant: bool,
    pub(super) stopping: CancellationToken,
}

pub(super) type App = Arc<Shared>;

impl Shared {
    /// Leases the model that the request body names, and loads it if necessary.
    pub async fn lease(&self, body: &Field<'_>, purpose: Purpose) -> Result<Lease, ApiError> {
        self.pool.lease(self.model_resolver.resolve(&body.get("model").text()?)?, Some(purpose)).await
    }
}
