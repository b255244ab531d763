//! The providers of `config.toml`, which are other servers with models.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Connection, at_field, config, faults_in};
use crate::ApiError;
use crate::app::reply::{Reply, refused, reply, reply_later};
use crate::state::App;
use claw_home::{Api, ProviderConfig, keys};
use claw_providers::Provider;
use claw_settings::{Editor, SettingsError, faults, revision, users_of_provider};

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum ProviderRequest {
    Save(Draft),
    /// Lists the provider's models, which also tries its address and its key.
    Test {
        id: String,
    },
    Remove {
        id: String,
        revision: String,
        is_forced: bool,
    },
}

/// A new provider, or with a revision, an edited one.
#[derive(Deserialize)]
pub struct Draft {
    id: String,
    revision: Option<String>,
    url: Option<String>,
    /// The new key. `None` keeps the stored one, and an empty one deletes it.
    key: Option<String>,
    key_env: Option<String>,
    api: Option<Api>,
    ctx: Option<String>,
}

pub async fn list(State(app): State<App>) -> Reply {
    reply(app, |app| {
        let config = config(app)?;
        let faults = faults(&app.state.home, &config);
        let row = |(name, provider): (&String, &ProviderConfig)| {
            json!({
                "id": name, "revision": revision(provider), "url": provider.url.as_deref().map(shown_url),
                "has_key": provider.key.is_some(), "key_env": provider.key_env, "api": provider.api, "ctx": provider.ctx,
                "faults": faults_in(&faults, &format!("providers.{name}")), "used_by": users_of_provider(&config, name),
                "latest": app.state.connections.of(Connection::Provider, name),
            })
        };
        Ok(json!({"providers": Value::from_iter(config.providers.iter().map(row)), "known": Value::from_iter(Provider::known_names())}))
    })
    .await
}

pub async fn change(State(app): State<App>, Json(request): Json<ProviderRequest>) -> Reply {
    reply_later(app, async |app| {
        let id = match request {
            ProviderRequest::Test { id } => return test(app, &id).await,
            ProviderRequest::Save(draft) => save(app, draft)?,
            ProviderRequest::Remove { id, revision, is_forced } => {
                Editor::open(&app.state.home)?.remove_provider(&id, Some(&revision), is_forced).map(|()| id)?
            }
        };
        app.state.connections.forget(Connection::Provider, &id);
        Ok(json!({}))
    })
    .await
}

fn save(app: &App, Draft { id, revision, url, key, key_env, api, ctx }: Draft) -> Result<String, ApiError> {
    let editor = Editor::open(&app.state.home)?;
    let old = config(app)?.providers.remove(&id).unwrap_or_default();
    let ctx = ctx.map(|tokens| tokens.trim().parse().map_err(|_| "give a number of tokens, like 32768")).transpose();
    let provider = ProviderConfig {
        // The page has only seen the address without its secrets.
        url: if url == old.url.as_deref().map(shown_url) { old.url } else { url },
        key: key.or(old.key).filter(|key| !key.is_empty()),
        key_env,
        api,
        ctx: ctx.map_err(at_field("ctx"))?,
        ..ProviderConfig::default()
    };
    if provider.url.as_ref().is_some_and(|url| url.contains(keys::MASK)) {
        return Err(at_field("url")("part of the old address is hidden; type the new one in full"));
    }
    editor.save_provider(&id, &provider, revision.as_deref())?;
    Ok(id)
}

async fn test(app: &App, name: &str) -> Result<Value, ApiError> {
    let provider =
        Provider::named(&config(app)?, name).ok_or_else(|| SettingsError::Unknown(format!("the provider {name}")))?;
    let models = provider.models().await.map_err(|error| error.to_string());
    app.state.connections.note(Connection::Provider, name, models.as_ref().err().map(String::as_str));
    Ok(json!(models.map_err(refused)?))
}

/// Returns an address with its password and keys masked, however short they are.
pub fn shown_url(url: &str) -> String {
    let without_login = regex!("^([^/@]*//)?[^/]*@").replace(url, format!("${{1}}{}@", keys::MASK)).into_owned();
    keys::in_url(url).fold(without_login, |shown, secret| {
        shown
            .replace(&format!("={secret}"), &format!("={}", keys::MASK))
            .replace(&format!("/{secret}"), &format!("/{}", keys::MASK))
    })
}
