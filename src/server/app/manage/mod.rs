//! The web app's routes for the inbox, tasks, schedules and settings.
//!
//! Each list gives its entries with a revision, and a change names the revision that the page has shown. None of these
//! routes returns a stored key.

mod agents;
mod approvals;
mod channels;
mod connection_states;
mod deliveries;
mod inbox;
mod mcp;
mod memory;
mod paging;
mod proposals;
mod providers;
mod schedules;
mod settings;
mod skills;
mod tasks;
mod webhooks;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::{get, post};
use serde_json::Value;

use super::reply::refused;
use crate::ApiError;
use crate::state::App;
use claw_home::Config;
use claw_settings::{Fault, SettingsError};
pub use connection_states::{Connection, ConnectionStates};

pub fn routes() -> Router<App> {
    Router::new()
        .route("/inbox", get(inbox::show).post(inbox::change))
        .route("/proposals", post(proposals::decide))
        .route("/tasks", get(tasks::list).post(tasks::change))
        .route("/tasks/of/{conversation}", get(tasks::of_conversation))
        .route("/schedules", get(schedules::list).post(schedules::change))
        .route("/agents", get(agents::list).post(agents::change))
        .route("/providers", get(providers::list).post(providers::change))
        .route("/channels", get(channels::list).post(channels::change))
        .route("/webhooks", get(webhooks::list).post(webhooks::change))
        .route("/mcp", get(mcp::list).post(mcp::change))
        .route("/remembered", get(approvals::list).post(approvals::forget))
        .route("/memory", get(memory::list).post(memory::change))
        .route("/skills", get(skills::list).post(skills::change))
        .route("/settings", get(settings::show).post(settings::set))
        .route("/profile", get(settings::profile).post(settings::save_profile))
}

/// Reads the settings. The error's code tells the page that the file itself has to be mended.
pub(super) fn config(app: &App) -> Result<Config, ApiError> {
    let unreadable = |error| ApiError::new(StatusCode::BAD_REQUEST, "invalid_config", format!("{error}"));
    app.state.home.config().map_err(unreadable)
}

/// Returns a function that turns an error into a refusal which the page shows at `field`.
fn at_field<E: ToString>(field: &str) -> impl Fn(E) -> ApiError {
    move |error| refused(error).in_field(field)
}

/// Returns the faults in the setting `key` and below it.
fn faults_in(faults: &[Fault], key: &str) -> Value {
    faults.iter().filter(|fault| fault.is_in(key)).map(|fault| serde_json::json!(fault)).collect()
}

impl From<SettingsError> for ApiError {
    fn from(error: SettingsError) -> Self {
        match error {
            SettingsError::Invalid(Fault { key, message }) => Self::invalid(message).in_field(&key),
            SettingsError::Stale(_) => Self::new(StatusCode::CONFLICT, "stale", error.to_string()),
            SettingsError::InUse { .. } => Self::new(StatusCode::CONFLICT, "in_use", error.to_string()),
            SettingsError::Unknown(_) => Self::new(StatusCode::NOT_FOUND, "not_found", error.to_string()),
            SettingsError::Home(_) => refused(error),
            SettingsError::Queue(error) => error.into(),
        }
    }
}
