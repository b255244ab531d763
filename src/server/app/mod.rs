//! The web app: its page at `/`, and under `/app` the API that the page calls.

mod assets;
mod attachments;
mod conversations;
mod events;
mod folder;
mod idempotency;
mod live;
mod login;
mod manage;
mod markdown;
mod models;
mod pull;
mod reply;
mod run;
mod state;
mod tables;
mod turns;
mod undo;
mod view;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware::{from_fn_with_state, map_response};
use axum::routing::{get, post};

use super::state::App;
pub use login::login_link;
pub use manage::Connection;
pub use models::chosen_model;
pub use state::AppState;

const MAX_BODY_BYTES: usize = 4 << 20;

pub fn routes(app: &App) -> Router<App> {
    let uploads = DefaultBodyLimit::max(attachments::MAX_BYTES);
    let api = Router::new()
        .route("/events", get(events::stream))
        .route("/conversations", get(conversations::list).merge(post(run::start).layer(uploads)))
        .route("/conversations/{id}", get(conversations::show).post(conversations::set).delete(conversations::delete))
        .route("/conversations/{id}/export/{form}", get(conversations::export))
        .route("/conversations/{id}/messages", post(run::send).layer(uploads))
        .route("/conversations/{id}/changes", get(undo::list))
        .route("/conversations/{id}/turns/{key}/attachments", get(turns::attachments))
        .route("/conversations/{id}/turns/{key}/pin", post(turns::pin))
        .route("/conversations/{id}/turns/{key}/switch", post(turns::switch))
        .route("/conversations/{id}/turns/{key}/diff", get(undo::diff))
        .route("/conversations/{id}/turns/{key}/undo", post(undo::undo))
        .route("/conversations/{id}/turns/{key}/redo", post(undo::redo))
        .route("/conversations/{id}/turns/{key}/tables/{index}", get(tables::csv))
        .route("/model", get(conversations::check_model))
        .route("/attachment", post(attachments::read).layer(uploads))
        .route("/dictation", post(attachments::dictation).layer(uploads))
        .route("/images/{hash}", get(attachments::image))
        .route("/folders", get(folder::usual))
        .route("/folder", get(folder::list))
        .route("/file", get(folder::text))
        .route("/download", get(folder::download))
        .route("/stop", post(run::stop))
        .route("/approval", post(run::approve))
        .route("/models", get(models::list).post(models::change))
        .route("/models/fits", get(models::fits))
        .merge(manage::routes())
        .route_layer(from_fn_with_state(app.clone(), idempotency::once))
        .route_layer(from_fn_with_state(app.clone(), login::check))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
    let page = Router::new().route("/", get(assets::page)).route("/assets/{*name}", get(assets::file));
    page.nest("/app", api).layer(map_response(assets::guarded))
}
