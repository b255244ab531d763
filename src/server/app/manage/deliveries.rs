//! The state of the messages that have not reached their chat.

use serde::Serialize;

use crate::state::App;
use claw_background::{DeliveryState, OutgoingMessage, QueueError, channel_fault};

const MAX_SHOWN_CHARACTERS: usize = 200;

/// A message in the outbox.
#[derive(Serialize)]
pub struct Delivery {
    id: i64,
    pub chat: String,
    pub job: Option<i64>,
    created: i64,
    text: String,
    /// Why the message has not arrived. It is `None` while the message is simply on its way.
    pub error: Option<String>,
    /// True if claw does not try again by itself.
    is_given_up: bool,
}

/// Returns the messages in the outbox, oldest first.
pub fn pending(app: &App) -> Result<Vec<Delivery>, crate::ApiError> {
    let config = app.state.home.config().ok();
    let delivery = |message: OutgoingMessage| {
        let (error, is_given_up) = match &message.post {
            DeliveryState::Refused(reason) => (Some(reason.clone()), true),
            DeliveryState::Doubtful => (Some("the connection broke, so it may or may not have arrived".into()), true),
            _ => {
                let is_off = config.as_ref().and_then(|config| channel_fault(config, &message.chat));
                (is_off.or_else(|| app.state.faults.of(message.service())), false)
            }
        };
        let text = message.file.map_or(message.text, |(_, path)| path).chars().take(MAX_SHOWN_CHARACTERS).collect();
        Delivery {
            id: message.id,
            chat: message.chat,
            job: message.job,
            created: message.created,
            text,
            error,
            is_given_up,
        }
    };
    Ok(app.state.queue()?.read(|tx| tx.outbox().pending())?.into_iter().map(delivery).collect())
}

/// Has a message that was refused or may be lost sent again, or with `is_wanted` false, never.
pub fn settle(tx: &claw_background::QueueTx, id: i64, is_wanted: bool) -> Result<(), QueueError> {
    let Some(message) = tx.outbox().pending()?.into_iter().find(|message| message.id == id) else { return Ok(()) };
    match message.post {
        _ if !is_wanted => tx.outbox().remove(&message),
        DeliveryState::Refused(_) | DeliveryState::Doubtful => {
            tx.outbox().update(&OutgoingMessage { post: DeliveryState::Due, ..message })
        }
        _ => Ok(()),
    }
}
