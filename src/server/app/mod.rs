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
mod pull;
mod reply;
mod run;
mod settings;
mod state;
mod view;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware::{from_fn_with_state, map_response};
use axum::routing::{get, post};

use super::state::App;
pub use login::login_link;
pub use models::chosen_model;
pub use state::AppState;

const MAX_BODY_BYTES: usize = 4 << 20;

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
