//! The web app: its page at `/`, and under `/app` the API that the page calls.

mod assets;
mod background;
mod connections;
mod conversations;
mod extensions;
mod live;
mod login;
mod markdown;
mod models;
mod run;
mod settings;
mod view;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use axum::extract::DefaultBodyLimit;
use axum::middleware::{from_fn_with_state, map_response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::Value;

pub use login::login_link;
pub use models::chosen_model;

use super::{ApiError, App, blocking, locked};
use claw_agent::History;
use claw_background::Queue;
use claw_channels::Faults;
use claw_home::Home;

const MAX_BODY_BYTES: usize = 4 << 20;

/// State that the web app keeps between requests.
pub struct AppState {
    pub home: Home,
    pub token: String,
    /// The model chosen on the page. It takes precedence over the one that the server was started with.
    chosen: Mutex<Option<String>>,
    /// The job queue, which is opened on first use.
    queue: Mutex<Option<Queue>>,
    /// True if this server is the one that processes the queue for its home directory.
    pub is_on_duty: AtomicBool,
    pub progress: live::Progress,
    pub faults: Faults,
    pull: Mutex<Option<Arc<models::Pull>>>,
}

type Reply = Result<Json<Value>, ApiError>;

impl AppState {
    pub fn new(home: &Home, token: String) -> Self {
        let (chosen, queue, is_on_duty, progress, faults, pull) = Default::default();
        Self { home: home.clone(), token, chosen, queue, is_on_duty, progress, faults, pull }
    }

    pub fn queue(&self) -> Result<Queue, ApiError> {
        let mut kept = locked(&self.queue);
        let queue = kept.take().map_or_else(|| Queue::of(&self.home), Ok).map_err(ApiError::internal)?;
        Ok(kept.insert(queue).clone())
    }

    fn history(&self) -> Result<History, ApiError> {
        Ok(History(self.queue()?.database))
    }
}

pub fn routes(app: &App) -> Router<App> {
    let api = Router::new()
        .route("/conversations", get(conversations::list).post(conversations::create))
        .route("/conversations/{id}", get(conversations::show).delete(conversations::delete))
        .route("/conversations/{id}/title", post(conversations::rename))
        .route("/conversations/{id}/pin", post(conversations::pin))
        .route("/conversations/{id}/undo", post(conversations::undo))
        .route("/conversations/{id}/redo", post(conversations::redo))
        .route("/conversations/{id}/diff/{turn}", get(conversations::diff))
        .route("/conversations/{id}/export/{form}", get(conversations::export))
        .route("/conversations/{id}/messages", post(run::send))
        .route("/conversations/{id}/live", get(run::watch))
        .route("/conversations/{id}/stop", post(run::stop))
        .route("/approval", post(run::approve))
        .route("/tasks", get(background::tasks).post(background::change_tasks))
        .route("/schedules", get(background::schedules).post(background::change_schedules))
        .route("/channels", get(connections::channels).post(connections::change_channels))
        .route("/agents", get(connections::agents).post(connections::change_agents))
        .route("/webhooks", get(connections::webhooks).post(connections::change_webhooks))
        .route("/providers", get(connections::providers).post(connections::change_providers))
        .route("/attachment", post(conversations::attach))
        .route("/models", get(models::list).post(models::change))
        .route("/settings", get(settings::show).post(settings::set))
        .route("/profile", get(settings::profile).post(settings::save_profile))
        .route("/memory", get(extensions::notes).post(extensions::change_memory))
        .route("/skills", get(extensions::skills).post(extensions::change_skills))
        .route("/mcp", get(extensions::servers).post(extensions::change_servers))
        .route_layer(from_fn_with_state(app.clone(), login::check))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
    let page = Router::new().route("/", get(assets::page)).route("/assets/{name}", get(assets::file));
    page.nest("/app", api).layer(map_response(assets::guarded))
}

/// Computes a JSON reply on a thread that may block on disk I/O.
async fn reply(app: App, work: impl FnOnce(&App) -> Result<Value, ApiError> + Send + 'static) -> Reply {
    blocking(move || work(&app)).await.map(Json)
}

/// Like [`reply`], but for async work.
async fn reply_later(app: App, work: impl AsyncFnOnce(&App) -> Result<Value, ApiError> + Send + 'static) -> Reply {
    reply(app, |app| tokio::runtime::Handle::current().block_on(work(app))).await
}

fn refused(error: impl ToString) -> ApiError {
    ApiError::invalid(error.to_string())
}
