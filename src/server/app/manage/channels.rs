//! The chat channels, with their users and pairing codes.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{config, deliveries};
use crate::ApiError;
use crate::app::reply::{Reply, refused, reply, reply_later};
use crate::state::App;
use claw_channels::pairing;
use claw_home::ChannelConfig;

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum ChannelRequest {
    Pair,
    CancelPairing,
    Unpair { service: String, user: String },
    Test { service: String },
}

pub async fn list(State(app): State<App>) -> Reply {
    reply(app, |app| {
        let (config, queue, deliveries) = (config(app)?, app.state.queue()?, deliveries::pending(app)?);
        let schedules = queue.read(|tx| tx.schedules().all())?;
        let row = |(service, settings): (&str, &ChannelConfig)| {
            let is_its = |chat: &str| chat.split(':').next() == Some(service);
            let undelivered: Vec<_> = deliveries.iter().filter(|it| is_its(&it.chat)).filter_map(|it| it.error.as_ref()).collect();
            let users = queue.read(|tx| pairing::admitted(tx, service, settings))?;
            let users = users.iter().map(|id| json!({"id": id, "is_listed": settings.allow.contains(id)}));
            let schedules = schedules.iter().filter(|it| it.spec.chat.as_deref().is_some_and(is_its));
            let webhooks = config.webhooks.iter().filter(|it| it.to.as_deref().is_some_and(is_its));
            let used_by = schedules.map(|it| format!("schedule {} ({})", it.id, it.summary_line()));
            Ok::<_, ApiError>(json!({
                "service": service, "is_on": settings.token.is_some(),
                "is_connected": app.state.faults.is_connected(service), "users": Value::from_iter(users),
                "error": app.state.faults.of(service).or(undelivered.last().copied().cloned()), "undelivered": undelivered.len(),
                "used_by": Value::from_iter(used_by.chain(webhooks.map(|it| format!("the webhook {}", it.id)))),
            }))
        };
        let channels: Value = config.channels.all().into_iter().map(row).collect::<Result<_, _>>()?;
        let codes = queue.read(pairing::open_codes)?.into_iter().map(|(code, expires)| json!({"code": code, "expires": expires}));
        Ok(json!({"channels": channels, "codes": Value::from_iter(codes)}))
    })
    .await
}

pub async fn change(State(app): State<App>, Json(request): Json<ChannelRequest>) -> Reply {
    reply_later(app, async |app| {
        let queue = app.state.queue()?;
        Ok(match request {
            ChannelRequest::Pair => json!(queue.change(pairing::new_code)?),
            ChannelRequest::CancelPairing => json!(queue.change(pairing::cancel_codes)?),
            ChannelRequest::Unpair { service, user } => {
                json!(queue.change(|tx| pairing::unpair(tx, &service, &user, &queue.home))?)
            }
            ChannelRequest::Test { service } => {
                json!(claw_channels::test(&queue, &service, None).await.map_err(refused)?)
            }
        })
    })
    .await
}
