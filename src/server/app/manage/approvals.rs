//! The remembered "always" and "never" answers of every folder.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::json;

use crate::ApiError;
use crate::app::reply::{Reply, reply};
use crate::state::App;
use claw_tools::Approvals;

#[derive(Deserialize)]
pub struct Remembered {
    folder: String,
    subject: String,
}

pub async fn list(State(app): State<App>) -> Reply {
    reply(app, |app| {
        let database = app.state.queue()?.database;
        let of_folder = |folder: String| {
            let answers = Approvals::in_folder(database.clone(), folder.clone()).all().map_err(ApiError::internal)?;
            let answers =
                answers.into_iter().map(|(subject, is_allowed)| json!({"subject": subject, "is_allowed": is_allowed}));
            Ok(json!({"folder": folder, "answers": Vec::from_iter(answers)}))
        };
        Approvals::folders(&database).map_err(ApiError::internal)?.into_iter().map(of_folder).collect()
    })
    .await
}

pub async fn forget(State(app): State<App>, Json(Remembered { folder, subject }): Json<Remembered>) -> Reply {
    reply(app, move |app| {
        Approvals::in_folder(app.state.queue()?.database, folder).forget(&subject).map_err(ApiError::internal)?;
        Ok(json!({}))
    })
    .await
}
