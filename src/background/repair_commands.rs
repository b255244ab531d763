//! The commands about repairs that an owner has sent in a chat. They are stored, since the server carries them out later.

use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::QueueTx;
use super::error::Result;
use claw_home::json_column;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RepairCommand {
    /// Looks for failures, or for those behind this task.
    Propose(Option<i64>),
    Decide(i64, Decision),
}

/// A person's decision on a proposed repair.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Approve,
    Reject,
    Rollback,
}

impl QueueTx<'_> {
    pub fn add_repair_command(&self, chat: &str, command: RepairCommand) -> Result<()> {
        let values = params![chat, json!(command).to_string()];
        Ok(self.sql.execute("INSERT INTO repair_requests (chat, command) VALUES (?, ?)", values).map(drop)?)
    }

    /// Returns the oldest command, with its id and its chat.
    pub fn next_repair_command(&self) -> Result<Option<(i64, String, RepairCommand)>> {
        let query = "SELECT id, chat, command FROM repair_requests ORDER BY id LIMIT 1";
        Ok(self.sql.query_row(query, [], |row| Ok((row.get(0)?, row.get(1)?, json_column(row, 2)?))).optional()?)
    }

    pub fn remove_repair_command(&self, id: i64) -> Result<()> {
        Ok(self.sql.execute("DELETE FROM repair_requests WHERE id = ?", [id]).map(drop)?)
    }
}
