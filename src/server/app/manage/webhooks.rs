//! The webhooks of `config.toml`, and the hook programs of the home.

use std::num::NonZeroU32;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};

use super::tasks::TaskViews;
use super::{Connection, at_field, config, faults_in};
use crate::ApiError;
use crate::app::reply::{Reply, refused, reply};
use crate::state::App;
use claw_assistant::Hooks;
use claw_background::{channel_fault, folder_for};
use claw_home::{WebhookConfig, random_token};
use claw_settings::{Editor, SettingsError, faults, revision};

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum WebhookRequest {
    Save(Draft),
    /// Starts the webhook's goal, as a call without a body would.
    Test {
        id: String,
    },
    Remove {
        id: String,
        revision: String,
    },
}

/// A new webhook, or with a revision, an edited one.
#[derive(Deserialize)]
pub struct Draft {
    id: String,
    revision: Option<String>,
    goal: String,
    agent: Option<String>,
    to: Option<String>,
    per_minute: Option<String>,
    #[serde(default)]
    trusted: bool,
    #[serde(default)]
    renews_key: bool,
}

pub async fn list(State(app): State<App>) -> Reply {
    reply(app, |app| {
        let (home, config, views) = (&app.state.home, config(app)?, TaskViews::new(app)?);
        let (faults, last_runs) = (faults(home, &config), app.state.queue()?.read(|tx| tx.last_runs())?);
        let row = |it: &WebhookConfig| {
            json!({
                "id": it.id, "revision": revision(it), "goal": it.goal, "agent": it.agent, "to": it.to,
                "per_minute": it.per_minute, "trusted": it.trusted, "faults": faults_in(&faults, &format!("webhooks.{}", it.id)),
                "error": it.to.as_ref().and_then(|chat| channel_fault(&config, chat)),
                "latest": app.state.connections.of(Connection::Webhook, &it.id),
                "last_run": last_runs.iter().find(|job| job.spec.webhook.as_ref() == Some(&it.id)).map(|job| views.one(job)),
            })
        };
        let programs = Hooks::of(home, json!({})).programs().into_iter().map(|path| path.display().to_string());
        Ok(json!({"webhooks": Value::from_iter(config.webhooks.iter().map(row)), "hooks": Value::from_iter(programs)}))
    })
    .await
}

pub async fn change(State(app): State<App>, Json(request): Json<WebhookRequest>) -> Reply {
    reply(app, |app| match request {
        WebhookRequest::Save(draft) => Ok(json!({"key": save(app, draft)?})),
        WebhookRequest::Test { id } => {
            let config = config(app)?;
            let webhook = config
                .webhooks
                .iter()
                .find(|it| it.id == id)
                .ok_or(SettingsError::Unknown(format!("the webhook {id}")))?;
            let spec = crate::webhooks::job_spec(webhook.clone(), None);
            let folder = folder_for(&app.state.home, &config, &spec.agents)?;
            Ok(json!({"task": app.state.queue()?.change(|tx| tx.start(&folder, spec))?.id}))
        }
        WebhookRequest::Remove { id, revision } => {
            Editor::open(&app.state.home)?.remove_webhook(&id, Some(&revision))?;
            app.state.connections.forget(Connection::Webhook, &id);
            Ok(json!({}))
        }
    })
    .await
}

/// Saves a webhook. Returns its key if that is new, since it is never shown again.
fn save(
    app: &App,
    Draft { id, revision, goal, agent, to, per_minute, trusted, renews_key }: Draft,
) -> Result<Option<String>, ApiError> {
    let editor = Editor::open(&app.state.home)?;
    let old = config(app)?.webhooks.into_iter().find(|it| it.id == id).unwrap_or_default();
    let per_minute =
        per_minute.map(|calls| calls.trim().parse::<NonZeroU32>().map_err(|_| "give a number of calls, like 30"));
    let key = (renews_key || revision.is_none()).then(random_token).transpose().map_err(refused)?;
    // A webhook that has taken only signed calls, or only a token, goes on doing so.
    let has_neither = old.token.is_none() && old.secret.is_none();
    let renewed = |old: Option<String>| key.clone().filter(|_| has_neither || old.is_some()).or(old);
    let (token, secret, per_minute) =
        (renewed(old.token), renewed(old.secret), per_minute.transpose().map_err(at_field("per_minute"))?);
    editor.save_webhook(
        &WebhookConfig { id, goal, token, secret, agent, to, per_minute, trusted },
        revision.as_deref(),
    )?;
    Ok(key)
}
