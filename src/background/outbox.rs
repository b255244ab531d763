//! The outbox: messages that are waiting to be sent to a chat. Like jobs, they are stored in the database.

use rusqlite::{Transaction, params};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::error::{Result, refused};
use super::rows::json_rows;
use claw_home::Config;

/// How long an undelivered message is kept. The latest `ALWAYS_KEPT` messages do not expire, even if the clock is
/// wrong.
const LIFE_MILLISECONDS: i64 = 30 * 24 * 3600 * 1000;
const ALWAYS_KEPT: u32 = 100;
/// How long a chat service may take to report that it could not deliver a message.
const REPORT_MILLISECONDS: i64 = 3600 * 1000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OutgoingMessage {
    pub id: i64,
    pub created: i64,
    pub chat: String,
    /// The message's text, in Markdown.
    pub text: String,
    /// Id of the question that the message's buttons answer, and whether there is an "always" button.
    pub approval: Option<(u32, bool)>,
    /// A file to attach, given as a workspace and a path in it.
    pub file: Option<(String, String)>,
    /// Number of the message's parts that have been delivered.
    pub sent: usize,
    pub post: DeliveryState,
    /// Id of the job whose result or question this is.
    pub job: Option<i64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeliveryState {
    #[default]
    Due,
    /// The message's next part is being sent.
    Sending,
    /// Delivery of a part was never confirmed, so it is sent again only if a person asks.
    Doubtful,
    /// The service refused the message for this reason. It is tried again when that chat next sends a message.
    Refused(String),
    /// The message was handed over at this time, to a service that reports failures only later.
    Handed(i64),
}

impl OutgoingMessage {
    pub fn new(chat: &str, text: impl Into<String>) -> Self {
        Self { chat: chat.to_owned(), text: text.into(), ..Self::default() }
    }

    pub fn service(&self) -> &str {
        self.chat.split(':').next().unwrap_or_default()
    }
}

/// Validates a destination that a person gave for results, and returns it in the form that the outbox uses.
pub fn check_chat(given: &str) -> Result<String> {
    let chat = given.trim().to_lowercase().replacen(":+", ":", 1);
    if regex!(r"^(?:(?:telegram|discord|whatsapp)(?::-?[a-z0-9.]+)?|telegram:-?[0-9]+/[1-9][0-9]{0,9})$")
        .is_match(&chat)
    {
        return Ok(chat);
    }
    refused(
        "results go to telegram, discord or whatsapp, or to one chat, such as telegram:1234, or to a topic in it, such \
         as telegram:1234/56",
    )
}

/// Returns the reason that nothing can be sent to `chat`, if its channel is off.
pub fn channel_fault(config: &Config, chat: &str) -> Option<String> {
    let is_its = |service: &str| chat.split(':').next().is_some_and(|name| name.trim().eq_ignore_ascii_case(service));
    let (service, _) = config.channels.all().into_iter().find(|(service, it)| is_its(service) && it.token.is_none())?;
    Some(format!("nothing reaches {service}, which has no token; give it one in the channel's settings"))
}

/// Splits an address such as `telegram:1234/56` into its chat and its topic, if it has one.
pub fn split_topic(address: &str) -> (&str, Option<&str>) {
    address.split_once('/').map_or((address, None), |(chat, topic)| (chat, Some(topic)))
}

/// The outbox within one transaction, with the current time in Unix milliseconds.
pub struct Outbox<'a> {
    pub(super) sql: &'a Transaction<'a>,
    pub(super) now: i64,
}

impl Outbox<'_> {
    /// Adds a message to the outbox, and deletes expired ones.
    pub fn add(&self, message: OutgoingMessage) -> Result<()> {
        let old = "DELETE FROM letters WHERE iif(json_valid(letter), letter ->> '$.post.handed' < ?
            OR letter ->> 'created' < ? AND id NOT IN (SELECT id FROM letters ORDER BY id DESC LIMIT ?), 0)";
        self.sql.execute(old, params![self.now - REPORT_MILLISECONDS, self.now - LIFE_MILLISECONDS, ALWAYS_KEPT])?;
        self.sql.execute("INSERT INTO letters VALUES (NULL, '{}')", [])?;
        self.update(&OutgoingMessage { id: self.sql.last_insert_rowid(), created: self.now, ..message })
    }

    /// Returns the messages that have not been handed to their service yet, oldest first.
    pub fn pending(&self) -> Result<Vec<OutgoingMessage>> {
        Ok(self
            .all_messages()?
            .into_iter()
            .filter(|message| !matches!(message.post, DeliveryState::Handed(_)))
            .collect())
    }

    /// Returns the messages for `chat` that a service has recently accepted and may still fail to deliver.
    pub fn handed_to(&self, chat: &str) -> Result<Vec<OutgoingMessage>> {
        let is_recent = |message: &OutgoingMessage| matches!(message.post, DeliveryState::Handed(time) if time > self.now - REPORT_MILLISECONDS);
        Ok(self.all_messages()?.into_iter().filter(|message| message.chat == chat && is_recent(message)).collect())
    }

    fn all_messages(&self) -> Result<Vec<OutgoingMessage>> {
        json_rows(self.sql, "SELECT letter FROM letters ORDER BY id", [])
    }

    pub fn update(&self, message: &OutgoingMessage) -> Result<()> {
        let values = params![json!(message).to_string(), message.id];
        Ok(self.sql.execute("UPDATE letters SET letter = ? WHERE id = ?", values).map(drop)?)
    }

    pub fn remove(&self, message: &OutgoingMessage) -> Result<()> {
        Ok(self.sql.execute("DELETE FROM letters WHERE id = ?", [message.id]).map(drop)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_telegram_chat_has_topics() {
        assert_eq!(check_chat(" Telegram:-100/7 ").unwrap(), "telegram:-100/7");
        assert_eq!(check_chat("WhatsApp:+447001").unwrap(), "whatsapp:447001");
        for given in ["telegram/7", "telegram:1/", "telegram:1/0", "telegram:1/x", "telegram:1/2/3", "discord:1/2"] {
            assert!(check_chat(given).is_err(), "{given}");
        }
    }
}
