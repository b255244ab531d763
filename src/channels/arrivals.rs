//! Stores the messages whose photos or recordings are still to be fetched, and the texts that came after them. A
//! message is thus acknowledged at once, outlasts a restart, and keeps its place in its chat.

use rusqlite::params;
use serde::{Deserialize, Serialize};
use serde_json::json;

use claw_background::{QueueError, QueueTx};
use claw_home::json_column;

/// A message that is not yet a job. This is the storage format, so a field may be added, but never changed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Arrival {
    #[serde(skip)]
    pub id: i64,
    /// The chat's address, as `SERVICE:ID`.
    #[serde(skip)]
    pub chat: String,
    pub user: String,
    pub is_private: bool,
    pub words: String,
    pub media: Vec<Media>,
    /// Id of the Telegram album. Each of its photos comes as a message of its own.
    pub album: Option<String>,
    /// When the last of its media came.
    pub time: i64,
    /// Number of times that fetching it was begun.
    pub tries: u8,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Media {
    pub kind: MediaKind,
    /// What the service needs to find the file: an id or a URL.
    pub source: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MediaKind {
    Image,
    /// A voice note that the sender has spoken, whose words count as typed ones.
    Voice,
    /// Any other audio, in which anyone may speak.
    Recording,
}

impl MediaKind {
    /// Returns the kind of a file of this MIME type, or `None` if claw cannot read it.
    pub fn of(mime_type: &str) -> Option<Self> {
        match mime_type.split_once('/')?.0 {
            "image" => Some(Self::Image),
            "audio" => Some(Self::Recording),
            _ => None,
        }
    }
}

/// Returns the arrivals of a service, oldest first.
pub fn of_service(tx: &QueueTx, service: &str) -> Result<Vec<Arrival>, QueueError> {
    select(tx, "chat LIKE ? || ':%'", service)
}

pub fn of_chat(tx: &QueueTx, chat: &str) -> Result<Vec<Arrival>, QueueError> {
    select(tx, "chat = ?", chat)
}

/// A damaged row is skipped.
fn select(tx: &QueueTx, condition: &str, value: &str) -> Result<Vec<Arrival>, QueueError> {
    let mut query =
        tx.sql.prepare_cached(&format!("SELECT id, chat, arrival FROM arrivals WHERE {condition} ORDER BY id"))?;
    let rows = query.query_map([value], |row| {
        let (id, chat) = (row.get(0)?, row.get(1)?);
        Ok(json_column(row, 2).ok().map(|arrival| Arrival { id, chat, ..arrival }))
    })?;
    Ok(rows.filter_map(Result::transpose).collect::<Result<_, _>>()?)
}

/// Stores an arrival, or adds it to the one that has the earlier photos of its album.
pub fn add(tx: &QueueTx, arrival: Arrival) -> Result<(), QueueError> {
    let is_same_album = |earlier: &Arrival| earlier.album.is_some() && earlier.album == arrival.album;
    if let Some(mut album) = of_chat(tx, &arrival.chat)?.into_iter().find(is_same_album) {
        album.words = format!("{}\n{}", album.words, arrival.words).trim().to_owned();
        album.media.extend(arrival.media);
        return update(tx, &Arrival { time: tx.now, tries: 0, ..album });
    }
    let arrival = Arrival { time: tx.now, ..arrival };
    let values = params![arrival.chat, json!(arrival).to_string()];
    Ok(tx.sql.execute("INSERT INTO arrivals (chat, arrival) VALUES (?, ?)", values).map(drop)?)
}

pub fn update(tx: &QueueTx, arrival: &Arrival) -> Result<(), QueueError> {
    let values = params![json!(arrival).to_string(), arrival.id];
    Ok(tx.sql.execute("UPDATE arrivals SET arrival = ? WHERE id = ?", values).map(drop)?)
}

/// False if the arrival has since been cancelled, or its album has grown.
pub fn is_current(tx: &QueueTx, arrival: &Arrival) -> Result<bool, QueueError> {
    Ok(of_chat(tx, &arrival.chat)?.iter().any(|it| it.id == arrival.id && it.media == arrival.media))
}

pub fn remove(tx: &QueueTx, arrival: &Arrival) -> Result<(), QueueError> {
    Ok(tx.sql.execute("DELETE FROM arrivals WHERE id = ?", [arrival.id]).map(drop)?)
}
