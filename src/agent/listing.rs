//! Lists stored conversations without reading their goals, and changes their title, folder, model and pin.

use rusqlite::{Row, ToSql, Transaction, params};
use serde::{Deserialize, Serialize};

use super::History;
use claw_home::HomeError;

/// One of the user's conversations, as a list shows it.
#[derive(Debug, Clone, Serialize)]
pub struct Listed {
    pub id: i64,
    /// The title that the user gave, or else the start of the first message.
    pub title: String,
    /// Milliseconds since the Unix epoch.
    pub updated: i64,
    pub is_pinned: bool,
}

/// A change to one detail of a conversation, with the value that its author saw there.
#[derive(Debug, Deserialize)]
#[serde(tag = "set", rename_all = "lowercase")]
pub enum Detail {
    Title { to: Option<String>, was: Option<String> },
    Folder { to: String, was: String },
    Model { to: Option<String>, was: Option<String> },
    Pin { to: bool },
}

impl History {
    /// Returns a page of the user's conversations: the pinned ones, and then the most recently updated.
    pub fn page(&self, offset: u32, limit: u32) -> Result<Vec<Listed>, HomeError> {
        let query = "SELECT id, updated, is_pinned, coalesce(title, (
                SELECT substr(goal ->> 'words', 1, 500) FROM goals
                WHERE conversation = conversations.id AND number = 0 AND json_valid(goal)
            ), '')
            FROM conversations WHERE NOT is_background OR is_pinned
            ORDER BY is_pinned DESC, updated DESC, id DESC LIMIT ? OFFSET ?";
        let listed = |row: &Row| {
            let title = row.get::<_, String>(3).unwrap_or_default().trim().lines().next().unwrap_or_default().into();
            Ok(Listed { id: row.get(0)?, updated: row.get(1)?, is_pinned: row.get(2)?, title })
        };
        self.0.read(|database| database.prepare_cached(query)?.query_map([limit, offset], listed)?.collect())
    }

    /// Returns the folders of the user's conversations, most recently used first.
    pub fn recent_folders(&self, limit: u32) -> Result<Vec<String>, HomeError> {
        let query = "SELECT folder FROM conversations WHERE NOT is_background
            GROUP BY folder ORDER BY max(updated) DESC LIMIT ?";
        self.0.read(|database| database.prepare(query)?.query_map([limit], |row| row.get(0))?.collect())
    }

    /// Makes the change. Returns false, and changes nothing, if someone else has changed that detail in the meantime.
    pub fn set(database: &Transaction, id: i64, detail: &Detail) -> rusqlite::Result<bool> {
        let (column, to, was): (_, &dyn ToSql, &dyn ToSql) = match detail {
            Detail::Title { to, was } => ("title", to, was),
            Detail::Folder { to, was } => ("folder", to, was),
            Detail::Model { to, was } => ("model", to, was),
            Detail::Pin { to } => ("is_pinned", to, &!*to),
        };
        let update =
            format!("UPDATE conversations SET {column} = ?2 WHERE id = ?1 AND ({column} IS ?2 OR {column} IS ?3)");
        Ok(database.execute(&update, params![id, to, was])? == 1)
    }
}
