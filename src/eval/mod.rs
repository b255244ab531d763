//! Runs the tasks in `evals/`, and scores them by checking files and matching patterns. No model acts as a judge.

mod audit;
pub mod bfcl;
mod check;
mod entry;
mod score;
mod site;
mod suite;
mod trial;

use std::path::PathBuf;

pub use score::Score;
pub use suite::Task;
pub use trial::{Setup, Trial};

#[derive(Debug, thiserror::Error)]
pub enum EvalError {
    #[error(transparent)]
    Home(#[from] claw_home::HomeError),
    #[error("cannot use {file}: {fault}")]
    Data { file: PathBuf, fault: String },
    #[error("cannot set up a task's folder: {0}; check TMPDIR")]
    Folder(#[from] std::io::Error),
    #[error(transparent)]
    Mcp(#[from] claw_mcp::McpError),
    #[error(transparent)]
    Model(#[from] claw_chat::Error),
}
