//! The web app's routes for channels, agents, webhooks and providers. They never return a stored key.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};

use super::reply::{Reply, refused, reply, reply_later};
use crate::state::App;
use claw_assistant::{AgentPermissions, Hooks};
use claw_channels::{SERVICES, pairing};
use claw_home::{AgentConfig, WebhookConfig, random_token};
use claw_providers::Provider;

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum ChannelRequest {
    Pair,
    Unpair { service: String, user: String },
    Test { service: String },
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum EntryRequest<T> {
    Save { entry: T },
    Remove { id: String },
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum ProviderRequest {
    Add { name: String, url: Option<String>, key: Option<String> },
    Models { name: String },
    Remove { name: String },
}

pub async fn channels(State(app): State<App>) -> Reply {
    reply(app, |app| {
        let (config, queue) = (app.state.home.config().map_err(refused)?, app.state.queue()?);
        let row = |service| {
            let (service, settings) = claw_channels::settings(&config, service).map_err(refused)?;
            let users = queue.read(|tx| pairing::admitted(tx, service, settings))?;
            Ok(json!({"service": service, "is_on": settings.token.is_some(), "users": users, "fault": app.state.faults.of(service)}))
        };
        SERVICES.into_iter().map(row).collect()
    })
    .await
}

pub async fn change_channels(State(app): State<App>, Json(request): Json<ChannelRequest>) -> Reply {
    reply_later(app, async |app| {
        let queue = app.state.queue()?;
        Ok(json!(match request {
            ChannelRequest::Pair => queue.change(pairing::new_code)?,
            ChannelRequest::Unpair { service, user } =>
                queue.change(|it| pairing::unpair(it, &service, &user, &queue.home)).map(|()| user)?,
            ChannelRequest::Test { service } => claw_channels::test(&queue, &service, None).await.map_err(refused)?,
        }))
    })
    .await
}

pub async fn agents(State(app): State<App>) -> Reply {
    reply(app, |app| Ok(json!(AgentPermissions::all(&app.state.home.config().map_err(refused)?)))).await
}

pub async fn change_agents(State(app): State<App>, Json(request): Json<EntryRequest<AgentConfig>>) -> Reply {
    reply(app, |app| {
        let outcome = match request {
            EntryRequest::Save { entry } => app.state.home.set_entry("agents", &entry.id, Some(&entry)),
            EntryRequest::Remove { id } => app.state.home.set_entry("agents", &id, None::<&()>),
        };
        outcome.map(|_| json!({})).map_err(refused)
    })
    .await
}

pub async fn webhooks(State(app): State<App>) -> Reply {
    reply(app, |app| {
        let (home, row) = (&app.state.home, |it: WebhookConfig| json!({"id": it.id, "goal": it.goal, "to": it.to}));
        let programs = Hooks::of(home, json!({})).programs().into_iter().map(|path| path.display().to_string());
        let webhooks = home.config().map_err(refused)?.webhooks.into_iter().map(row);
        Ok(json!({"webhooks": Value::from_iter(webhooks), "hooks": Value::from_iter(programs)}))
    })
    .await
}

/// Saves or removes a webhook. Saving returns the new key, which is never shown again.
pub async fn change_webhooks(State(app): State<App>, Json(request): Json<EntryRequest<WebhookConfig>>) -> Reply {
    reply(app, |app| match request {
        EntryRequest::Save { entry } => {
            let key = Some(random_token().map_err(refused)?);
            let entry = WebhookConfig { token: key.clone(), secret: key.clone(), ..entry };
            claw_background::add_webhook(&app.state.home, &entry).map(|()| json!(key)).map_err(refused)
        }
        EntryRequest::Remove { id } => {
            app.state.home.set_entry("webhooks", &id, None::<&()>).map(|_| json!({})).map_err(refused)
        }
    })
    .await
}

pub async fn providers(State(app): State<App>) -> Reply {
    reply(app, |app| Ok(app.state.home.config().map_err(refused)?.providers.into_keys().collect())).await
}

pub async fn change_providers(State(app): State<App>, Json(request): Json<ProviderRequest>) -> Reply {
    reply_later(app, async move |app| {
        let (ProviderRequest::Add { name, .. } | ProviderRequest::Models { name } | ProviderRequest::Remove { name }) =
            &request;
        if !regex!(r"(?i)^[a-z][a-z0-9_-]{0,40}$").is_match(name) {
            return Err(refused("a provider's name has only letters, digits, - and _"));
        }
        let (home, table) = (&app.state.home, format!("providers.{}", name.to_lowercase()));
        match &request {
            ProviderRequest::Models { .. } => {
                let provider = Provider::named(&home.config().map_err(refused)?, name);
                return Ok(json!(
                    provider.ok_or_else(|| refused("there is no such provider"))?.models().await.map_err(refused)?
                ));
            }
            ProviderRequest::Add { url, key, .. } => {
                let given = [("url", url), ("key", key)]
                    .into_iter()
                    .filter_map(|(key, it)| Some((key.into(), it.clone()?.into())));
                home.set(&table, Some(&toml::Value::Table(given.collect()).to_string()))
            }
            ProviderRequest::Remove { .. } => home.set(&table, None),
        }
        .map(|()| json!({}))
        .map_err(refused)
    })
    .await
}
