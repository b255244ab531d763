//! The assistant's skills.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};

use super::at_field;
use crate::app::reply::{Reply, refused, reply, reply_later};
use crate::state::App;
use claw_assistant::{Skills, skills};

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum SkillRequest {
    Install { source: String },
    Enable { name: String, is_enabled: bool },
    Remove { name: String },
}

pub async fn list(State(app): State<App>) -> Reply {
    reply(app, |app| {
        let Skills { all, faults, .. } = Skills::of(&app.state.home).map_err(refused)?;
        let all =
            all.iter().map(|it| json!({"name": it.name, "description": it.description, "is_enabled": it.is_enabled}));
        Ok(json!({"skills": Value::from_iter(all), "faults": faults}))
    })
    .await
}

pub async fn change(State(app): State<App>, Json(request): Json<SkillRequest>) -> Reply {
    reply_later(app, async |app| {
        let (home, mut skipped) = (&app.state.home, Vec::new());
        match request {
            SkillRequest::Install { source } => {
                let source = claw_home::expanded(source.trim().as_ref()).display().to_string();
                skipped = skills::install(home, &source).await.map_err(at_field("source"))?.skipped;
            }
            SkillRequest::Enable { name, is_enabled } => skills::enable(home, &name, is_enabled).map_err(refused)?,
            SkillRequest::Remove { name } => skills::remove(home, &name).map_err(refused)?,
        }
        Ok(json!({"skipped": Value::from_iter(skipped.iter().map(ToString::to_string))}))
    })
    .await
}
