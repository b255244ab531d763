//! The parts of an agent that stay the same for the whole conversation.

use jiff::civil::DateTime;

use super::options::Options;
use claw_tools::{Registry, Workspace};

/// An agent's settings, workspace and tools.
pub struct Setup {
    pub options: Options,
    pub workspace: Workspace,
    pub registry: Registry,
    /// Contents of the workspace's AGENTS.md, if any.
    pub instructions: Option<String>,
    /// The time that prompts give as the present. It is fixed, so that the KV cache can reuse them.
    pub started: DateTime,
    /// Size of the model's context window, in tokens.
    pub window: usize,
}
