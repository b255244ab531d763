//! The `[[agents]]` tables: the named agents, their tools, and what they may do unattended.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::names::any_case;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct AgentConfig {
    pub id: String,
    pub name: Option<String>,
    pub description: Option<String>,
    pub workspace: Option<PathBuf>,
    pub model: Option<String>,
    #[serde(deserialize_with = "any_case")]
    pub tools: ToolProfile,
    /// Names of the tools that the agent may not use. A name may end in `*`.
    pub deny: Vec<String>,
    #[serde(deserialize_with = "any_case")]
    pub approve: AutoApprove,
    /// True if the agent may send search queries and URLs that its model has composed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub web: bool,
    #[serde(alias = "minimal-prompt")]
    pub minimal_prompt: bool,
    #[serde(alias = "max-steps")]
    pub max_steps: Option<NonZeroUsize>,
    /// Ids of the agents that this agent may start.
    pub spawn: Vec<String>,
    pub schedule: Option<AgentSchedule>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AgentSchedule {
    pub when: String,
    pub goal: String,
    pub zone: Option<String>,
    pub to: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolProfile {
    #[default]
    Full,
    Coding,
    Web,
    Minimal,
}

/// The actions that an agent may take without approval.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AutoApprove {
    #[default]
    Nothing,
    Changes,
    /// Both commands and file changes need no approval.
    Commands,
}
