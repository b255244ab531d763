//! Where a workspace's journal is kept.

use std::sync::OnceLock;

use claw_home::{Database, Home};

#[derive(Debug)]
pub enum Storage {
    Home(Home, Database),
    /// A temporary folder, for work that must leave no trace in `CLAW_HOME`. It is created on first use.
    Temporary(OnceLock<Result<(Home, Database, tempfile::TempDir), String>>),
    /// Nothing can be recorded, for the given reason.
    Unusable(String),
}
