//! Marker files, which show that a program is running.
//!
//! While a program runs, a locked marker file in `CLAW_HOME` names its turn. After a crash the marker is still there
//! but unlocked, and the next writer takes the second snapshot.

use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::store::Store;
use claw_util::os;

/// The kind of program whose changes are being recorded.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Program {
    /// A command from the model. The sandbox keeps the `read_only` paths from being written.
    Command { read_only: Vec<PathBuf> },
    /// A program that the user configured, and that may itself run claw: an MCP server or an external agent.
    Trusted,
}

/// The state at a program's start, which is stored in its marker file as JSON.
#[derive(Serialize, Deserialize)]
pub struct Start {
    pub program: Program,
    pub time: SystemTime,
    /// Id of the turn's last row in the `changes` table before the program started.
    pub last_row: i64,
}

/// The marker file of a program that is running, or that was running when claw crashed.
pub struct Marker {
    pub path: PathBuf,
    pub turn: i64,
    pub is_live: bool,
    /// The marker's content. It is `None` if claw crashed before writing it, in which case the program never started.
    pub start: Option<Start>,
}

impl Marker {
    pub fn all_in(store: &Store) -> Vec<Self> {
        let marker = |path: PathBuf| {
            let turn = path.file_stem()?.to_str()?.parse().ok()?;
            let start = std::fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
            Some(Self { is_live: os::is_held(&path).ok()?, path, turn, start })
        };
        store.marker_folder().read_dir().into_iter().flatten().flatten().filter_map(|it| marker(it.path())).collect()
    }
}
