//! The agents of `config.toml`.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::json;

use super::{config, faults_in};
use crate::ApiError;
use crate::app::models::try_model;
use crate::app::reply::{Reply, refused, reply, reply_later};
use crate::state::App;
use claw_assistant::AgentPermissions;
use claw_home::AgentConfig;
use claw_settings::{Editor, faults, revision, users_of_agent};

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum AgentRequest {
    /// Adds an agent, or with a revision, replaces it.
    Save {
        entry: Box<AgentConfig>,
        revision: Option<String>,
    },
    Test {
        id: String,
    },
    Remove {
        id: String,
        revision: String,
        is_forced: bool,
    },
}

pub async fn list(State(app): State<App>) -> Reply {
    reply(app, |app| {
        let (config, queue) = (config(app)?, app.state.queue()?);
        let faults = faults(&app.state.home, &config);
        let row = |agent: AgentConfig| {
            let faults = faults_in(&faults, &format!("agents.{}", agent.id));
            let users = users_of_agent(&queue, &config, &agent.id)?;
            Ok(json!({"revision": revision(&agent), "faults": faults, "used_by": users, "entry": agent}))
        };
        AgentPermissions::all(&config).into_iter().map(row).collect()
    })
    .await
}

pub async fn change(State(app): State<App>, Json(request): Json<AgentRequest>) -> Reply {
    reply_later(app, async |app| {
        let home = &app.state.home;
        match request {
            AgentRequest::Save { entry, revision } => Editor::open(home)?.save_agent(&entry, revision.as_deref())?,
            AgentRequest::Remove { id, revision, is_forced } => {
                Editor::open(home)?.remove_agent(&id, Some(&revision), is_forced)?
            }
            AgentRequest::Test { id } => test(app, id).await?,
        }
        Ok(json!({}))
    })
    .await
}

/// Checks an agent's settings, and that its model answers.
async fn test(app: &App, id: String) -> Result<(), ApiError> {
    let config = config(app)?;
    if let Some(fault) = faults(&app.state.home, &config).into_iter().find(|it| it.is_in(&format!("agents.{id}"))) {
        return Err(refused(fault));
    }
    try_model(app, AgentPermissions::of(&config, &[id]).map_err(refused)?.model()).await
}
