//! The web app's routes for one turn of a conversation, which is named by its key.

use axum::Json;
use axum::extract::{Path, State};
use serde::Deserialize;
use serde_json::json;

use super::conversations::{busy, current, idle, stored};
use super::reply::{Reply, conflict, reply};
use crate::ApiError;
use crate::state::App;
use claw_agent::{Attachment, History};

/// The key of a message that the agent has not received, and that only its job holds.
pub const UNRECEIVED: i64 = 0;

#[derive(Deserialize)]
pub struct Pin {
    is_pinned: bool,
}

pub async fn pin(State(app): State<App>, Path((id, key)): Path<(i64, i64)>, Json(pin): Json<Pin>) -> Reply {
    reply(app, move |app| {
        if !idle(app, id)?.keys.contains(&key) {
            return Err(moved_on());
        }
        app.state.history()?.pin(id, key, pin.is_pinned).map_err(ApiError::internal)?;
        Ok(json!({}))
    })
    .await
}

/// Goes to the branch of this turn.
pub async fn switch(State(app): State<App>, Path((id, key)): Path<(i64, i64)>) -> Reply {
    reply(app, move |app| {
        app.state.queue()?.change(|tx| {
            if tx.current_in(id)?.is_some_and(|job| !job.is_over()) {
                return Ok(Err(busy()));
            }
            Ok(History::switch_branch(tx.sql, id, key)?.then(|| json!({})).ok_or_else(moved_on))
        })?
    })
    .await
}

/// Returns the texts that were attached to the turn's message.
pub async fn attachments(State(app): State<App>, Path((id, key)): Path<(i64, i64)>) -> Reply {
    reply(app, move |app| {
        let input = match key {
            UNRECEIVED => current(app, id)?.ok_or_else(moved_on)?.spec.input,
            _ => stored(app, id)?.goal(key).ok_or_else(moved_on)?.input.clone(),
        };
        let attachments = input.iter().flat_map(|input| Attachment::split(input));
        Ok(attachments.map(|(name, text)| json!({"name": name, "text": text})).collect())
    })
    .await
}

pub fn moved_on() -> ApiError {
    conflict("this conversation has changed in the meantime; look at it, and try again")
}
